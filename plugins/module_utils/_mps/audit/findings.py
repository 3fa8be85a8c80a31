"""Compares what the GPUs' processes do with what was promised. Pure rules.

A reason holds no figure that moves, since every change of it is an event.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from .. import capability
from ..adapters.nvml import Inventory
from ..health.status import SEVERAL, tidy
from ..ledger.accounts import DISPLAY_MIB, MARGIN_MIB, Account, Usage
from ..ledger.share import DEDICATED, NVIDIA_MPS, Share

DOWN = "DOWN"
ESCAPED = "ESCAPED"
INTRUDER = "INTRUDER"
MISCONFIGURED = "MISCONFIGURED"
OVERCOMMITTED = "OVERCOMMITTED"
OVERRUN = "OVERRUN"
SERVER_LOST = "SERVER_LOST"
UNHEALTHY = "UNHEALTHY"

CUT_OFF = "a directory that it mounts was deleted or replaced, so its next CUDA process would miss MPS; restart it"

# For each process. The margin is an estimate, and must not page anyone where it is somewhat low.
_TOLERANCE_MIB = 2 * MARGIN_MIB
# A display server of this size is never blamed on a shared GPU, which release 0.1.0 could fill to the last MiB.
_SMALL_DISPLAY_MIB = 512
# More would push the remedy out of a reason.
_NAMED_HOLDERS = 8

Key = tuple[str, str, Optional[str]]


class Found(NamedTuple):
    container: str
    kind: str
    reason: str

    @property
    def key(self) -> Key:
        """The same in each look that has this finding. Only their reasons tell those without a container apart."""
        return self.container, self.kind, tidy(self.reason) if self.container == SEVERAL else None


class Attachments(NamedTuple):
    """`now` and `servers` are the daemon's word, or None if it gives none. `ever` has the server of each live pid."""

    now: Collection[int] | None
    servers: Collection[int] | None
    ever: Mapping[int, int]


def judge(share: Share, usage: Sequence[Usage], pids: Collection[int], attached: Attachments) -> dict[str, str]:
    """Reasons by kind, for one container: its use of the GPUs, and its pids that have ever been clients."""
    found = {}
    strangers = [
        use.process
        for use in usage
        if not (use.process.only_draws or use.process.pid in attached.ever or use.process.pid in (attached.now or ()))
    ]
    if any(not process.is_mps_client for process in strangers):
        found[ESCAPED] = "it uses the GPU outside MPS, so no limit applies; restart it while the daemon is healthy"
    if attached.now is not None and attached.servers is not None:
        orphaned = any(attached.ever[pid] not in attached.servers and pid not in attached.now for pid in pids)
        if orphaned or any(process.is_mps_client for process in strangers):
            found[SERVER_LOST] = "its MPS server is gone, so its CUDA calls fail; restart it"
    if sum(use.process.used_mib for use in usage) > share.booked_mib + share.processes * _TOLERANCE_MIB:
        found[OVERRUN] = (
            f"its processes together use more than its share of {share.booked_mib} MiB; "
            "raise mps.processes or mps.memory"
        )
    return found


def misplaced(share: Share, usage: Sequence[Usage], inventory: Inventory, served: Collection[str]) -> list[str]:
    """Why a container is not on the GPUs of its share, or these can no longer carry it."""
    gpus = {gpu.uuid: capability.describe(gpu) for gpu in inventory.gpus}
    move = "deploy again, which moves it"
    unserved = [uuid for uuid in share.gpus if uuid in gpus and uuid not in served and share.mode == NVIDIA_MPS]
    strayed = sorted({use.gpu for use in usage} - set(share.gpus))
    return [
        *(f"its GPU {uuid} is gone; {move}" for uuid in share.gpus if uuid not in gpus),
        *(f"it is on {gpus[uuid]}, which the MPS daemon does not serve; {move}" for uuid in unserved),
        *(f"it uses {gpus[uuid]}, which is outside its share; deploy again, which replaces it" for uuid in strayed),
    ]


def intruders(account: Account, claimants: Collection[str], names: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The container and the reason for each outsider that takes what was promised on one GPU.

    `account` holds our shares alone. `claimants` are the ids of the other running containers that name this GPU, and
    `names` has every container's name by its id.
    """
    if not account.holdings:
        return
    promised = f"{capability.describe(account.gpu)}, which is promised to {_holders(account)}"
    for key in claimants:
        yield names[key], f"it has no share, but was given {promised}; remove it, or make it an entry with mps or gpus"
    outsiders: dict[tuple[str, str], list[Usage]] = {}
    for use in account.outsiders:
        if not use.is_mps_server and use.container_id not in claimants:
            # The host's processes go by name, since a script may run one after another.
            name = names.get(use.container_id or "")
            outsiders.setdefault((name, "it") if name else (SEVERAL, f"the process {use.name or '?'}"), []).append(use)
    sizes = {who: sum(use.process.used_mib for use in uses) for who, uses in outsiders.items()}
    whole = account.mode == DEDICATED
    excess = account.drawn_mib - DISPLAY_MIB if whole else -account.room_mib(0)
    # The largest first, and no more than explain the excess, so that a display server is not blamed for a job.
    for (container, subject), mib in sorted(sizes.items(), key=lambda item: -item[1]):
        computes = not all(use.process.only_draws for use in outsiders[container, subject])
        if not (whole and computes):
            if excess <= 0 or not (whole or computes or mib > _SMALL_DISPLAY_MIB):
                continue
            excess -= mib
        yield container, f"{subject} has no share, but takes memory on {promised}; stop it"


def overcommitted(account: Account) -> str | None:
    """No plan leads here, but a copy of a planned container does, as when a Compose service is scaled."""
    if account.mode == DEDICATED and len(account.holdings) > 1:
        what = "was promised whole, but is shared by"
    elif account.gpu.total_mib and account.booked_mib > account.gpu.total_mib:
        what = f"has {account.booked_mib - account.gpu.total_mib} MiB less than was promised to"
    else:
        return None
    remedy = "remove one, and plan each under a name of its own"
    return f"{capability.describe(account.gpu)} {what} {_holders(account)}; {remedy}"


def _holders(account: Account) -> str:
    names = [holding.holder for holding in account.holdings]
    more = f" and {len(names) - _NAMED_HOLDERS} more" if len(names) > _NAMED_HOLDERS else ""
    return ", ".join(names[:_NAMED_HOLDERS]) + more
