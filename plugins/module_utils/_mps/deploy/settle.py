"""The two ends of a change: finishing it, and undoing it. Each works from the record alone, and may be repeated."""

from __future__ import annotations

from contextlib import suppress

from ..errors import MpsError
from ..ledger.holders import NEXT, PARKED
from . import deployed, lifecycle, namespaces, suspended
from .record import Member, Record
from .system import System


def finish(system: System, record: Record) -> None:
    """Removes the parked containers. After an error the record stays, and the next owner goes on."""
    _move_notes(system, record)
    for member in record.members:
        if member.parks and (old := system.inspect(member.old)):
            if old.running:
                lifecycle.stop(system, old, member.stopping)
            system.docker.remove(old.id, volumes=not member.keep_volumes)
    record.discard(system.root)


def undo(system: System, record: Record) -> dict[str, str]:
    """Removes the new containers and puts the old ones back. Returns a sentence for each that had been touched.

    After an error the record stays, and the next owner goes on.
    """
    # Every new one goes first, since the old ones need their room, ports and volumes back.
    for member in reversed(record.members):
        _remove_new(system, member, stands_alone=not any(other.parks for other in record.members))
    told = {}
    errors = []
    for member in record.members:
        try:
            if member.touched:
                told[member.name] = _put_back(system, member)
            elif member.parks and (unused_copy := system.named(member.name + PARKED)):
                system.docker.remove(unused_copy.id)
        except MpsError as error:
            errors.append(f"{member.name}: {error}")
    if errors:
        raise MpsError("; ".join(errors))
    _move_notes(system, record)
    record.discard(system.root)
    return told


def _move_notes(system: System, record: Record) -> None:
    """Points each note at the container that has taken its container's place, or the audit would lose sight of it.

    The record does not have the entry of a new container, so that gets no spec, and the next deploy compares it.
    """
    notes = deployed.load(system.root)
    moved = {}
    for member in record.members:
        heir = member.new if record.passed else member.old
        noted = notes.get(member.name, {}).get("id")
        if heir and noted and noted != heir and noted in {member.old, member.original}:
            moved[member.name] = {**notes[member.name], "id": heir, **({"spec": ""} if record.passed else {})}
    if moved:
        deployed.update(system, moved)


def _remove_new(system: System, member: Member, *, stands_alone: bool) -> None:
    """One that has started stays if it replaces nothing and is in nobody's way, so that it can be looked into."""
    new = system.inspect(member.new) or system.named(member.name + NEXT)
    if new is None:
        return
    is_all_there_is = member.old and not system.inspect(member.old)
    if new.started_at and new.name == member.name and (stands_alone or is_all_there_is):
        return
    if new.running:
        # The removal kills what could not be stopped.
        with suppress(MpsError):
            lifecycle.stop(system, new, member.stopping)
    try:
        system.docker.remove(new.id, volumes=not member.keep_volumes)
    except MpsError:
        # The old one need not wait for that, as long as this one cannot run.
        if (left := system.inspect(new.id)) and left.running:
            raise
        if left and left.name != member.name + NEXT:
            lifecycle.set_aside(system, left, member.name + NEXT)


def _put_back(system: System, member: Member) -> str:
    previous = f"The previous {member.name}" if member.parks else member.name
    if original := system.inspect(member.original):
        lifecycle.stop(system, original, member.stopping)
        system.docker.remove(original.id)
    old = system.inspect(member.old)
    if old is None:
        return f"{previous} is gone, so it could not be put back."
    if old.name != member.name:
        if system.named(member.name):
            raise MpsError(f"someone else's container has taken its name; remove that, or {old.name}")
        system.docker.rename(old.id, member.name)
    if old.restart_policy != member.restart_policy and old.status != "dead":
        system.docker.set_restart_policy(old.id, member.restart_policy)
    # One that still runs from before may have lost its MPS clients, or be about to stop.
    is_sound = old.running and old.started_at != member.started_at
    if not member.was_running or (is_sound and not namespaces.is_stranded(old, system.containers())):
        return f"{previous} was put back."
    try:
        lifecycle.restart(system, old, member.stopping)
    except MpsError as error:
        if (now := system.inspect(old.id)) and now.running:
            return f"{previous} runs on, but could not be restarted: {error}"
        suspended.add(system, [old.id])
        return f"{previous} is kept but not running, and the reporter starts it when it can: {error}"
    return f"{previous} was put back."
