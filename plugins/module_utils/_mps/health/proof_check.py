"""Makes the record of the proof part of the host's status."""

from __future__ import annotations

from typing import Any

from . import proofs
from .jobs import Data, Job, Result, View
from .status import ACCELERATED_COMPUTE


class ProofCheck(Job):
    key = "proof"
    type = ACCELERATED_COMPUTE
    reads_a_record = True

    def run(self, view: View) -> Result:  # noqa: ARG002
        # In this order, since a proof is recorded before its lock is given up.
        under_way = proofs.is_under_way()
        found = proofs.load(self.config)
        return Result(
            proofs.verdict(found, under_way=under_way), {"gpus": found, "unneeded": proofs.why_not_needed(self.config)}
        )


def with_proofs(gpus: list[dict[str, Any]], data: Data) -> list[dict[str, Any]]:
    """The entries of `gpus`, each with its proof from what the check last kept."""
    if not data:
        return gpus
    found = {gpu: proofs.Proof(*fields) for gpu, fields in data["gpus"].items()}
    return [{**gpu, **proofs.describe(found.get(gpu["gpuId"]), data["unneeded"])} for gpu in gpus]
