"""What is promised on each GPU, and what is left. Pure rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..adapters.nvml import Gpu, GpuProcess
from .share import DEDICATED, IDLE, NVIDIA_MPS, Share

# NVML charges a client some hundred MiB that its cap does not count. The MPS server takes about 30 MiB of each GPU.
# Both are from others' reports.
MARGIN_MIB = 256
SERVER_MIB = 64
# What a desktop may draw with on a GPU that is given whole.
DISPLAY_MIB = 1024


class Holding(NamedTuple):
    """A share, and the container or the deploy that holds it."""

    holder: str
    share: Share
    container_id: str | None = None


class Lease(NamedTuple):
    """`replaces` holds the containers that the new one inherits from, which therefore do not fulfil the lease.

    `counts_on` names the entries whose room the same plan gives away. `only_names` marks the lease of an entry
    without a share, for the GPUs that it names by itself.
    """

    share: Share
    owner: str
    expires: float
    user: str | None
    replaces: list[str]
    counts_on: list[str]
    only_names: bool = False


class Usage(NamedTuple):
    gpu: str
    process: GpuProcess
    container_id: str | None
    is_mps_server: bool
    name: str = ""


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
    def drawn_mib(self) -> int:
        return sum(usage.process.used_mib for usage in self.outsiders if usage.process.only_draws)

    @property
    def booked_mib(self) -> int:
        return sum(holding.share.booked_mib for holding in self.holdings)

    @property
    def free_mib(self) -> int:
        if self.mode == DEDICATED:
            return 0
        return (self.gpu.total_mib or 0) - self.booked_mib - self.outside_mib

    def room_mib(self, processes: int) -> int:
        """What can still be promised to so many more MPS clients together. Negative on a GPU that is too full."""
        server = sum(usage.process.used_mib for usage in self.outsiders if usage.is_mps_server)
        promised = sum(holding.share.processes for holding in self.holdings)
        return self.free_mib - (promised + processes) * MARGIN_MIB - max(0, SERVER_MIB - server)

    @property
    def clients(self) -> int:
        outside = sum(usage.process.is_mps_client for usage in self.outsiders)
        return outside + sum(holding.share.processes for holding in self.holdings)

    @property
    def is_unused(self) -> bool:
        """The MPS server keeps a small context on every GPU, and so does a display server. That is no use of it."""
        computes = not all(usage.is_mps_server or usage.process.only_draws for usage in self.outsiders)
        return not (self.holdings or computes or self.drawn_mib > DISPLAY_MIB)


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


def describe(
    account: Account, served: Collection[str], usage: Sequence[Usage], names: Mapping[str, str], hard: Collection[str]
) -> dict[str, Any]:
    """One entry of `gpus`, in ECS's words where it has them. `names` and `hard` go by the containers' ids."""
    gpu = account.gpu
    total = gpu.total_mib or 0
    free = max(0, account.free_mib)
    remaining = max(0, account.room_mib(1)) if gpu.uuid in served else free
    here = [use for use in usage if use.gpu == gpu.uuid]
    used: dict[str, int] = {}
    for use in here:
        if use.container_id:
            used[use.container_id] = used.get(use.container_id, 0) + use.process.used_mib

    def cap(holding: Holding) -> str | None:
        if holding.share.mode != NVIDIA_MPS or holding.container_id is None:
            return None
        return "hard" if holding.container_id in hard else "cooperative"

    containers = [
        {
            "name": holding.holder,
            # One that took the whole GPU beside others' shares does not hold those too.
            "memoryInMiB": holding.share.booked_mib or max(0, total - account.booked_mib),
            "usedMemoryInMiB": used.get(holding.container_id or "", 0),
            "cap": cap(holding),
        }
        for holding in account.holdings
    ]
    processes = [
        {
            "pid": use.process.pid,
            "name": use.name or "?",
            # Another engine's container has only its id.
            "container": use.container_id and names.get(use.container_id, use.container_id[:12]),
            "usedMemoryInMiB": use.process.used_mib,
        }
        for use in here
    ]
    return {
        "gpuId": gpu.uuid,
        "index": gpu.number,
        "name": gpu.name,
        "shared": gpu.uuid in served,
        "sharingMode": account.mode,
        "totalMemoryInMiB": total,
        "remainingMemoryInMiB": remaining,
        "marginMemoryInMiB": free - remaining,
        "promisedMemoryInMiB": total if account.mode == DEDICATED else account.booked_mib,
        "usedMemoryInMiB": sum(process.used_mib for process in gpu.processes),
        "containerCount": len(containers),
        "containers": containers,
        "processes": processes,
    }
