"""The plan for containers that the user starts with a docker_container task or Docker Compose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import MpsError
from ..ledger.holders import Container
from ..ledger.share import GROUP_LABEL
from . import booking, limits, ordering
from .entry import Entry, read_env_file

_NOTHING: limits.Settings = {
    "env": {},
    "mounts": [],
    "device_requests": [],
    "devices": [],
    "labels": {},
    "security_opts": [],
}


def plan(entries: Sequence[Entry], leasing: booking.Leasing, pynvml_directory: str | None) -> dict[str, Any]:
    """`containers` comes in the order in which to apply them."""
    on_gpu = [entry for entry in entries if entry.needs_gpu]
    order = [entry.name for entry in entries]
    settings = {}
    if on_gpu:
        host = booking.examine(on_gpu, pynvml_directory)
        shared = any(entry.mps for entry in on_gpu)
        reason = booking.why_closed(host, check_mode=leasing.check_mode) if shared else None
        if reason := reason or booking.why_no_gpu(host):
            raise MpsError(f"{', '.join(entry.name for entry in on_gpu)} cannot be planned: {reason}")
        planned = booking.plan(on_gpu, host, leasing, lambda listed: {e.name: _heir_to(e, listed) for e in entries})
        settings = planned.settings
        moves = [
            ordering.Move(n, planned.held[n], planned.shares.get(n), e.state == "absent")
            for n, e in zip(order, entries)
        ]
        order = [name for group in ordering.groups(moves, planned.others, planned.capacity) for name in group]

    containers = {}
    for entry in sorted(entries, key=lambda entry: order.index(entry.name)):
        ours = settings.get(entry.name)
        merged = limits.sealed(limits.merge(entry.options, ours), read_env_file(entry)) if ours else entry.options
        containers[entry.name] = {key: merged.get(key) or empty for key, empty in _NOTHING.items()}
        containers[entry.name]["compose"] = (
            limits.compose(ours, containers[entry.name]["security_opts"]) if ours else {}
        )
    return {"containers": containers, "compose": {"services": {name: containers[name]["compose"] for name in settings}}}


def _heir_to(entry: Entry, listed: Sequence[Container]) -> list[Container]:
    """The container of that name, or else one that an earlier plan labelled with it, as Compose's are."""
    named = [container for container in listed if container.name == entry.name]
    labelled = [c for c in listed if c.share and c.share.name == entry.name and GROUP_LABEL not in c.labels]
    return [container for container in (named or labelled)[:1] if booking.gives_up(entry, container)]
