"""Takes over the changes whose owner has died: finishes those that had passed, and undoes the others."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..errors import MpsError
from ..ledger.holders import NEXT, PARKED
from ..locks import NameLocks
from . import record, settle, watch
from .record import Member, Record
from .system import System


class Recovered(NamedTuple):
    """What became of one change. `error` says why it is still open."""

    names: list[str]
    passed: bool
    error: str | None = None

    def describe(self, name: str) -> str:
        return f"{name}: an interrupted change was {'finished' if self.passed else 'undone'}"

    def complaint(self) -> str:
        end = "finished" if self.passed else "undone"
        return f"An interrupted change of {', '.join(self.names)} could not be {end} yet: {self.error}"


def open_changes(system: System) -> list[list[str]]:
    """The names of each change that is under way or was left half-way."""
    names = system.docker.names() if system.docker.is_installed() else []
    # After the names, since a record is written before its containers are made.
    recorded = [each.names for each in record.load_all(system.root)]
    known = {name for names in recorded for name in names}
    parked = sorted({name.removesuffix(PARKED) for name in names if name.endswith(PARKED)} - known)
    unused = sorted({name.removesuffix(NEXT) for name in names if name.endswith(NEXT)} - known - set(parked))
    return [*recorded, *([parked] if parked else []), *([name] for name in unused)]


def take_over(system: System, held: NameLocks) -> Iterator[Recovered]:
    """Settles each open change whose names are free, and keeps those names."""
    for names in open_changes(system):
        # Its owner may have ended it a moment ago.
        if held.take(names) or names not in open_changes(system):
            continue
        change = next((each for each in record.load_all(system.root) if each.names == names), None)
        try:
            change = change or _reconstruct(system, names)
            if change.passed:
                settle.finish(system, change)
            else:
                settle.undo(system, change)
            if left := [name + NEXT for name in names if system.named(name + NEXT)]:
                raise MpsError(f"Docker does not remove {', '.join(left)}")
        except (MpsError, OSError) as error:
            yield Recovered(names, bool(change and change.passed), str(error))
        else:
            yield Recovered(names, change.passed)


def _reconstruct(system: System, names: Collection[str]) -> Record:
    """The record for containers that have none, since release 0.1.0 wrote none. They may be a swap, so it is one.

    That release parked only the last good container, and dropped it once the new one had stayed up.
    """
    members = []
    passed = True
    for name in names:
        parked = system.named(name + PARKED)
        new = system.named(name) if parked else None
        member = Member.of(name, parked)._replace(started_at=0.0, new=new.id if new else None)
        members.append(member._replace(was_running=True, parks=True, touched=True) if parked else member)
        passed &= new is not None and watch.has_stayed_up(new, system.clock.time())
    change = Record(members, passed)
    change.save(system.root)
    return change
