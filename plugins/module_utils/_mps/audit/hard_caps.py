"""Makes each MPS container's share the hard limit of its cgroup, where the driver can.

A new container toolkit does so before the container starts. With an older one the limit is missing after each start.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import capability, paths
from ..adapters import memory_limits, process_table
from ..adapters.memory_limits import Limit
from ..adapters.nvml import Inventory
from ..errors import MpsError
from ..ledger.holders import Container

_RETRY_SECONDS = 600
# The driver counts in pages of this size.
_PAGE_MIB = 2


class HardCaps(NamedTuple):
    """`hard` has the ids of those whose limit was read back. `failed` says when each other start was last tried."""

    hard: Sequence[str] = ()
    failed: Mapping[str, float] = {}
    problem: str | None = None


def enforce(running: Sequence[Container], inventory: Inventory, failed: Mapping[str, float]) -> HardCaps:
    if not capability.has_hard_caps(inventory.driver):
        return HardCaps()
    present = {gpu.uuid for gpu in inventory.gpus}
    wanted = {c.id: limit for c in running if (limit := _limit(c)) and limit.gpu in present}
    starts = {container.id: f"{container.id} {container.started_at}" for container in running}
    now = time.monotonic()
    failed = {start: then for start, then in failed.items() if now - then < _RETRY_SECONDS}
    try:
        missing = _missing(wanted)
        if due := [limit for key, limit in missing.items() if starts[key] not in failed]:
            memory_limits.write(due)
            missing = _missing(missing)
        why = "see journalctl -t mps-health"
    except (MpsError, OSError) as error:
        missing, why = wanted, str(error)
    # One that has stopped meanwhile has no cgroup left.
    names = ", ".join(c.name for c in running if c.id in missing and _limit(c))
    return HardCaps(
        [key for key in wanted if key not in missing],
        {starts[key]: failed.get(starts[key], now) for key in missing},
        f"the driver holds no hard limit for {names}, so only the cooperative cap applies; {why}" if names else None,
    )


def _limit(container: Container) -> Limit | None:
    # Its first process may have moved into a cgroup below the container's own.
    above, found, rest = process_table.cgroup_of(container.pid).partition(container.id)
    if not found or container.share is None:
        return None
    cgroup = paths.CGROUPS + above + found + rest.partition("/")[0]
    return Limit(container.share.gpus[0], cgroup, container.share.booked_mib)


def _missing(wanted: Mapping[str, Limit]) -> dict[str, Limit]:
    found = memory_limits.read(list(wanted.values())) if wanted else []
    pairs = zip(wanted.items(), found)
    return {key: limit for (key, limit), mib in pairs if mib is None or abs(mib - limit.mib) >= _PAGE_MIB}
