"""The proof's part in a rollout."""

from __future__ import annotations

from ..config import Config
from ..errors import MpsError
from ..health import proofs
from ..health.proofs import NO_ROOM
from ..health.status import IMPAIRED, OK
from ..proof import gpus


def due(wanted: Config) -> list[str]:
    return gpus.due(wanted, retry=True)


def actions(wanted: Config) -> list[str]:
    count = len(due(wanted))
    return [f"prove the memory cap on {count} GPU(s)"] if count else []


def prove(current: Config, chosen: list[str]) -> list[str]:
    """Proves these GPUs, and raises unless each shared GPU has passed or has no room. Returns what to tell."""
    tried = gpus.prove(current, chosen)
    full = [
        f"the memory cap is not proven on {gpu}, since {proof.reason}"
        for gpu, proof in tried.items()
        if proof.outcome == NO_ROOM
    ]
    verdict = proofs.verdict(proofs.load(current))
    problems = gpus.not_run(tried)
    if verdict.status == IMPAIRED or (verdict.status != OK and not problems):
        problems.insert(0, f"The host is not healthy: {'; '.join([str(verdict.reason), *full])}.")
    if problems:
        raise MpsError(" ".join(problems))
    return full
