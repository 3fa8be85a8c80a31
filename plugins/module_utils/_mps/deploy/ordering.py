"""Orders a deploy so that no GPU is overcommitted on the way, or after going back a step. Pure rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..ledger.accounts import Holding
from ..ledger.share import Share
from .allocation import Capacity


class Move(NamedTuple):
    """`old` is all that the name holds now. `unfinished` says that a killed deploy left a parked container."""

    name: str
    old: Sequence[Share]
    new: Share | None
    removes: bool = False
    unfinished: bool = False

    @property
    def needs_room(self) -> bool:
        return self.new is not None and not any(old.covers(self.new) for old in self.old)

    @property
    def frees_room(self) -> bool:
        return any(old != self.new for old in self.old) and not self.needs_room


def groups(moves: Sequence[Move], others: Sequence[Holding], capacity: Capacity | None) -> list[list[str]]:
    """Removals and shrinks first, then the user's order. Containers that wait for each other's room go together.

    No new container joins such a group, since going back would need its room.
    """
    waiting = sorted(moves, key=lambda move: (not move.removes, not move.frees_room))
    held = {move.name: move.old for move in moves}

    def can_go(move: Move) -> bool:
        # A killed swap may have given a parked container's room to its partner, so they go back only together.
        if move.unfinished and move.old and move.new:
            return False
        if capacity is None or move.new is None or not move.needs_room:
            return True
        rest = [Holding(name, share) for name, shares in held.items() if name != move.name for share in shares]
        return capacity.fits(move.new, [*others, *rest])

    ordered = []
    while waiting:
        first = next(filter(can_go, waiting), None)
        group = [first] if first else [move for move in waiting if move.old] or waiting
        ordered.append([move.name for move in group])
        held.update({move.name: [move.new] if move.new else [] for move in group})
        waiting = [move for move in waiting if move not in group]
    return ordered
