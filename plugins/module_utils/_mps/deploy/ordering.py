"""Orders a deploy so that no GPU is overcommitted on the way, or after going back a step. Pure rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..ledger.accounts import Holding
from ..ledger.share import Share
from .allocation import Capacity


class Move(NamedTuple):
    """`old` is all that the name holds now. `needs` has every name that must go before it, however far removed.

    `follows` names those whose namespace its container is in, and which it must therefore change together with.
    """

    name: str
    old: Sequence[Share]
    new: Share | None
    removes: bool = False
    needs: Collection[str] = ()
    follows: Collection[str] = ()

    @property
    def needs_room(self) -> bool:
        return self.new is not None and not any(old.covers(self.new) for old in self.old)

    @property
    def frees_room(self) -> bool:
        return any(self.new is None or not self.new.covers(old) for old in self.old)


def groups(moves: Sequence[Move], others: Sequence[Holding], capacity: Capacity | None) -> list[list[str]]:
    """Removals first, then the list's order, but for what a move needs and what frees its room.

    The moves of one group stand or fall together: a container with those in its namespaces, or a swap of rooms.
    """
    waiting = _after_their_needs(sorted(moves, key=lambda move: not move.removes))
    held = {move.name: move.old for move in moves}

    def fits(group: Sequence[Move]) -> bool:
        if capacity is None or not any(move.needs_room for move in group):
            return True
        after = {**held, **_shares(group)}
        return all(
            capacity.fits(move.new, [*others, *(Holding(n, s) for n in after if n != move.name for s in after[n])])
            for move in group
            if move.new and move.needs_room
        )

    ordered = []
    while waiting:
        freeing = [move for move in waiting if move.frees_room]
        candidates = (_with_companions([move], waiting) for move in [waiting[0], *freeing])
        group = next(filter(fits, candidates), None) or _with_companions(freeing or waiting[:1], waiting)
        ordered.append([move.name for move in group])
        held.update(_shares(group))
        waiting = [move for move in waiting if move.name not in ordered[-1]]
    return ordered


def _shares(moves: Iterable[Move]) -> dict[str, Sequence[Share]]:
    return {move.name: [move.new] if move.new else [] for move in moves}


def _after_their_needs(moves: Sequence[Move]) -> list[Move]:
    """A move that another one needs is brought forward. It needs fewer itself, since `needs` is transitive."""
    position = {move.name: number for number, move in enumerate(moves)}
    ordered: dict[str, Move] = {}
    for move in moves:
        needed = [moves[position[name]] for name in move.needs if name in position and name not in ordered]
        for each in [*sorted(needed, key=lambda need: (len(need.needs), position[need.name])), move]:
            ordered.setdefault(each.name, each)
    return list(ordered.values())


def _with_companions(moves: Sequence[Move], waiting: Sequence[Move]) -> list[Move]:
    """These, with those that follow them and those that any of them needs, in the order of `waiting`."""
    names = {move.name for move in moves}
    while True:
        needed = {name for move in waiting if move.name in names for name in move.needs}
        group = [m for m in waiting if m.name in names or m.name in needed or not names.isdisjoint(m.follows)]
        if len(group) == len(names):
            return group
        names = {move.name for move in group}
