"""A container's share of the GPUs, and the labels that record it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import MpsError

IDLE = "IDLE"
NVIDIA_MPS = "NVIDIA_MPS"
DEDICATED = "DEDICATED"

PREFIX = "gpushare.mps."
GROUP_LABEL = f"{PREFIX}group"
DIGEST_LABEL = f"{PREFIX}digest"
_FORMAT = "1"


def digest(*parts: object) -> str:
    # The audit has no use for this import.
    import hashlib

    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Share(NamedTuple):
    """`name` is the entry's, which the container need not bear. A DEDICATED share has no memory or processes."""

    name: str
    mode: str
    gpus: tuple[str, ...]
    memory_mib: int = 0
    processes: int = 0

    @property
    def booked_mib(self) -> int:
        return self.memory_mib * self.processes

    def covers(self, other: Share) -> bool:
        """Whether the other share needs no room that this one lacks."""
        same_place = self.mode == other.mode and set(other.gpus) <= set(self.gpus)
        return same_place and other.booked_mib <= self.booked_mib and other.processes <= self.processes

    def labels(self) -> dict[str, str]:
        fields = {"format": _FORMAT, "name": self.name, "mode": self.mode, "gpus": ",".join(self.gpus)}
        if self.mode == NVIDIA_MPS:
            fields.update({"memory-mib": str(self.memory_mib), "processes": str(self.processes)})
        return {PREFIX + key: value for key, value in fields.items()}

    @classmethod
    def from_labels(cls, container: str, labels: Mapping[str, str]) -> Share | None:
        """None for a container that is not ours."""
        fields = {key[len(PREFIX) :]: value for key, value in labels.items() if key.startswith(PREFIX)}
        if "format" not in fields:
            return None
        try:
            if fields["format"] == _FORMAT and fields["mode"] in {NVIDIA_MPS, DEDICATED}:
                sizes = [int(fields[key]) for key in ("memory-mib", "processes") if fields["mode"] == NVIDIA_MPS]
                return cls(fields["name"], fields["mode"], tuple(fields["gpus"].split(",")), *sizes)
        except (KeyError, ValueError):
            pass
        raise MpsError(
            f"Container {container} has {PREFIX}* labels that this release cannot read, so its share is unknown. "
            "Upgrade gpushare.mps, or remove the container."
        )
