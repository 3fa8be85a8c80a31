"""Tells whether a running container's limits are in force. Pure rules."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .. import capability
from ..ledger.accounts import Account, Usage
from ..ledger.share import DEDICATED, Share

ESCAPED = "ESCAPED"
OVERCOMMITTED = "OVERCOMMITTED"
OVERRUN = "OVERRUN"
SERVER_LOST = "SERVER_LOST"

CUT_OFF = "the directory that it mounts was deleted, so its next CUDA process would have no limits; restart it"


class Attachments(NamedTuple):
    """`now` and `servers` are the daemon's word, or None if it gives none. `ever` has the server of each live pid."""

    now: Collection[int] | None
    servers: Collection[int] | None
    ever: Mapping[int, int]


def judge(share: Share, usage: Sequence[Usage], pids: Collection[int], attached: Attachments) -> dict[str, str]:
    """Reasons by kind, for one container: its use of the GPUs, and its pids that have ever been clients.

    A reason holds no figure that moves, since every change of it is an event.
    """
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
    if sum(use.process.used_mib for use in usage) > share.booked_mib:
        found[OVERRUN] = (
            f"its processes together use more than its share of {share.booked_mib} MiB; "
            "raise mps.processes or mps.memory"
        )
    return found


def overcommitted(account: Account) -> str | None:
    """No plan leads here, but a copy of a planned container does, as when a Compose service is scaled."""
    if account.mode == DEDICATED and len(account.holdings) > 1:
        what = "was promised whole, but is shared by"
    elif account.gpu.total_mib and account.free_mib < 0:
        what = f"has {-account.free_mib} MiB less than was promised to"
    else:
        return None
    names = ", ".join(holding.holder for holding in account.holdings)
    return f"{capability.describe(account.gpu)} {what} {names}; remove one, and plan each under a name of its own"
