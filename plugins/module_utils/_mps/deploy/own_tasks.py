"""The plan for containers that the user starts with a docker_container task or Docker Compose."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ..errors import MpsError
from ..ledger.holders import Container
from ..ledger.share import DIGEST_LABEL, GROUP_LABEL, Share
from . import booking, limits, ordering
from .booking import Leasing
from .entry import Entry, read_env_file
from .system import Setup, System

_NOTHING: limits.Settings = {
    "env": {},
    "mounts": [],
    "device_requests": [],
    "devices": [],
    "labels": {},
    "security_opts": [],
}


def plan(
    system: System, entries: Sequence[Entry], leasing: Leasing, *, allow_disruption: bool = False
) -> dict[str, Any]:
    """`containers` comes in the order in which to apply them."""
    order = [entry.name for entry in entries]
    settings, additions = {}, {}
    setup = booking.examine(system, entries) if any(entry.needs_gpu for entry in entries) else None
    if setup:
        _pass_gate(system, setup, [entry for entry in entries if entry.needs_gpu], check_mode=leasing.check_mode)
        with system.host_lock() if leasing.owner else nullcontext():
            ledger = booking.Ledger.read(system)
            own = {entry.name: _heir_to(entry, ledger.containers) for entry in entries}

            def has_changed(entry: Entry, _share: Share, ours: limits.Settings) -> bool:
                return bool(own[entry.name][0].labels.get(DIGEST_LABEL) != _merged(entry, ours)["labels"][DIGEST_LABEL])

            wish = booking.Wish(entries, own, has_changed, allow_disruption, "allow_disruption")
            booked = booking.book(system, setup, ledger, wish, leasing)
        settings = booked.settings
        additions = {e.name: _additions(e, booked, own[e.name]) for e in entries if e.name in booked.additions}
        moves = [
            ordering.Move(e.name, booked.held[e.name], booked.shares.get(e.name), e.state == "absent") for e in entries
        ]
        order = [name for group in ordering.groups(moves, booked.others, booked.capacity) for name in group]

    containers = {}
    for entry in sorted(entries, key=lambda entry: order.index(entry.name)):
        ours = settings.get(entry.name)
        added = additions.get(entry.name, {})
        merged = limits.merge(_merged(entry, ours), added) if ours else entry.options
        containers[entry.name] = {key: merged.get(key) or empty for key, empty in _NOTHING.items()}
        containers[entry.name]["compose"] = (
            limits.compose(limits.merge(ours, added), containers[entry.name]["security_opts"]) if ours else {}
        )
    return {"containers": containers, "compose": {"services": {name: containers[name]["compose"] for name in settings}}}


def _pass_gate(system: System, setup: Setup, on_gpu: Sequence[Entry], *, check_mode: bool) -> None:
    reason = system.why_no_mps(setup, check_mode=check_mode) if any(entry.mps for entry in on_gpu) else None
    if reason := reason or system.why_no_gpu(setup):
        raise MpsError(f"{', '.join(entry.name for entry in on_gpu)} cannot be planned: {reason}")


def _merged(entry: Entry, ours: limits.Settings) -> dict[str, Any]:
    return limits.sealed(limits.merge(entry.options, ours), read_env_file(entry))


def _additions(entry: Entry, booked: booking.Booked, heirs: Sequence[Container]) -> limits.Settings:
    """All of them only where the user's task will make a new container anyway. Compose's bear no digest."""
    added, seal = booked.additions[entry.name], _merged(entry, booked.settings[entry.name])["labels"][DIGEST_LABEL]
    for old in heirs:
        if old.share == booked.shares[entry.name] and old.labels.get(DIGEST_LABEL, seal) == seal:
            return limits.kept(added, old.labels, old.access.env)
    return added


def _heir_to(entry: Entry, listed: Sequence[Container]) -> list[Container]:
    """The container of that name, or else one that an earlier plan labelled with it, as Compose's are."""
    named = [container for container in listed if container.name == entry.name]
    labelled = [c for c in listed if c.share and c.share.name == entry.name and GROUP_LABEL not in c.labels]
    return [container for container in (named or labelled)[:1] if booking.gives_up(entry, container)]
