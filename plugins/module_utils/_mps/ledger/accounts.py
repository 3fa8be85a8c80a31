"""What is promised on each GPU, and what is left. Pure rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from ..adapters.nvml import Gpu, GpuProcess
from .share import DEDICATED, IDLE, NVIDIA_MPS, Share


class Holding(NamedTuple):
    """A share, and the container or the deploy that holds it."""

    holder: str
    share: Share
    container_id: str | None = None


class Lease(NamedTuple):
    """`replaces` holds the containers that the new one inherits from, which therefore do not fulfil the lease.

    `counts_on` names the entries whose room the same plan gives away.
    """

    share: Share
    owner: str
    expires: float
    user: str | None
    replaces: list[str]
    counts_on: list[str]


class Usage(NamedTuple):
    gpu: str
    process: GpuProcess
    container_id: str | None
    is_mps_server: bool


class Account(NamedTuple):
    """One GPU. `outsiders` are the processes on it that no holding pays for."""

    gpu: Gpu
    holdings: list[Holding]
    outsiders: list[Usage]

    @property
    def mode(self) -> str:
        modes = {holding.share.mode for holding in self.holdings}
        return next((mode for mode in (DEDICATED, NVIDIA_MPS) if mode in modes), IDLE)

    @property
    def outside_mib(self) -> int:
        return sum(usage.process.used_mib for usage in self.outsiders)

    @property
    def free_mib(self) -> int:
        if self.mode == DEDICATED:
            return 0
        return (self.gpu.total_mib or 0) - sum(holding.share.booked_mib for holding in self.holdings) - self.outside_mib

    @property
    def clients(self) -> int:
        outside = sum(usage.process.is_mps_client for usage in self.outsiders)
        return outside + sum(holding.share.processes for holding in self.holdings)

    @property
    def is_unused(self) -> bool:
        """The MPS server keeps a small context on every GPU, and so does a display server. That is no use of it."""
        return not self.holdings and all(usage.is_mps_server or usage.process.only_draws for usage in self.outsiders)


def outsiders(usage: Iterable[Usage], holdings: Iterable[Holding]) -> list[Usage]:
    paid = {(holding.container_id, gpu) for holding in holdings if holding.container_id for gpu in holding.share.gpus}
    return [use for use in usage if (use.container_id, use.gpu) not in paid]


def accounts(gpus: Iterable[Gpu], holdings: Sequence[Holding], outside: Sequence[Usage]) -> list[Account]:
    return [
        Account(gpu, [h for h in holdings if gpu.uuid in h.share.gpus], [use for use in outside if use.gpu == gpu.uuid])
        for gpu in gpus
    ]


def leased(leases: Iterable[Lease], existing: Iterable[Share]) -> list[Holding]:
    """A lease ends in one container of its name, so it holds only what it needs beyond a share of that name."""
    known = list(existing)
    held = []
    for lease in leases:
        if rest := beyond(lease.share, known):
            held.append(Holding(f"{rest.name} (being deployed)", rest))
        known.append(lease.share)
    return held


def beyond(share: Share, known: Iterable[Share]) -> Share | None:
    """What a share needs on top of those of its name, where only one of them can be in use."""
    twins = [s for s in known if (s.name, s.mode) == (share.name, share.mode) and set(share.gpus) <= set(s.gpus)]
    if not twins:
        return share
    if any(twin.covers(share) for twin in twins):
        return None
    mib = max(0, share.booked_mib - max(twin.booked_mib for twin in twins))
    processes = max(1, share.processes - max(twin.processes for twin in twins))
    return share._replace(memory_mib=-(-mib // processes), processes=processes)


def describe(account: Account, served: Collection[str], usage: Sequence[Usage]) -> dict[str, Any]:
    """One entry of `gpus`, in ECS's words where it has them."""
    gpu = account.gpu
    total = gpu.total_mib or 0

    def used(holding: Holding) -> int:
        own = (use for use in usage if use.gpu == gpu.uuid and use.container_id == holding.container_id)
        return sum(use.process.used_mib for use in own) if holding.container_id else 0

    containers = [
        {
            "name": holding.holder,
            "memoryInMiB": total if holding.share.mode == DEDICATED else holding.share.booked_mib,
            "usedMemoryInMiB": used(holding),
        }
        for holding in account.holdings
    ]
    return {
        "gpuId": gpu.uuid,
        "index": gpu.number,
        "name": gpu.name,
        "shared": gpu.uuid in served,
        "sharingMode": account.mode,
        "totalMemoryInMiB": total,
        "remainingMemoryInMiB": max(0, account.free_mib),
        "promisedMemoryInMiB": total
        if account.mode == DEDICATED
        else sum(h.share.booked_mib for h in account.holdings),
        "usedMemoryInMiB": sum(process.used_mib for process in gpu.processes),
        "containerCount": len(containers),
        "containers": containers,
    }
