"""Which GPU each container gets.

This is bin packing, so two bounded searches share the work. A branch and bound is exact, and settles most hosts at
once. Where it runs out of steps, as on a large and nearly full host, repacking a few GPUs at a time takes over.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .packing.exact import BranchAndBound
from .packing.layout import NOWHERE, Piece, Room, greedy
from .packing.repacking import repack


class Demand(NamedTuple):
    """What a container asks for: `whole` GPUs, or else `mib` and `clients` in total on one GPU, perhaps `pinned`."""

    name: str
    mib: int = 0
    clients: int = 0
    whole: int = 0
    pinned: str | None = None
    current: tuple[str, ...] = ()


class Placement(NamedTuple):
    gpus: dict[str, tuple[str, ...]]
    unplaced: tuple[str, ...]
    exhaustive: bool  # False when the search gave up at its bound, so a fit may exist.


class Effort(NamedTuple):
    """The bound of each search. Steps and not seconds, so that a slow host plans the same as a fast one."""

    exact: int
    repacking: int


USUAL_EFFORT = Effort(exact=100_000, repacking=2_500_000)


def place(demands: Sequence[Demand], rooms: Sequence[Room], effort: Effort = USUAL_EFFORT) -> Placement:
    """Fit every demand; among fits move the fewest, then leave the most GPUs idle, then spare the served ones.

    Without a full fit, demands keep their current GPUs where they can, and the others get what is left.
    """
    # Leaving out what no packing could hold keeps it from taking others down with it.
    split = [_split(demand, rooms) for demand in demands]
    pieces = [piece for parts in split if len(parts[0].allowed) >= len(parts) for piece in parts]
    pieces.sort(key=lambda piece: (not piece.whole, len(piece.allowed) > 1, -piece.mib, -piece.clients))

    # Sizes tend to be round. Dropping the remainder that none can use lets a sum prove that they do not fit.
    unit = math.gcd(*(piece.mib for piece in pieces)) or 1
    pieces = [piece._replace(mib=piece.mib // unit) for piece in pieces]
    rooms = [room._replace(free_mib=room.free_mib // unit) for room in rooms]

    search = BranchAndBound(pieces, rooms)
    settled = search.solve(effort.exact)
    layout = search.best if settled else repack(search.best or greedy(pieces, rooms), search.floor, effort.repacking)
    if layout is None or not layout.complete():
        layout = greedy(pieces, rooms)

    given: dict[str, tuple[str, ...]] = {}
    for gpu, piece in sorted(zip(layout.where, pieces)):
        if gpu != NOWHERE:
            given[piece.name] = (*given.get(piece.name, ()), rooms[gpu].gpu)
    return Placement(
        gpus={demand.name: given[demand.name] for demand in demands if demand.name in given},
        unplaced=tuple(demand.name for demand in demands if demand.name not in given),
        exhaustive=settled or layout.complete() or len(pieces) < sum(map(len, split)),
    )


def _split(demand: Demand, rooms: Sequence[Room]) -> list[Piece]:
    def suits(room: Room) -> bool:
        if demand.whole:
            return room.dedicable
        roomy = demand.mib <= room.free_mib and demand.clients <= room.free_clients
        return roomy and room.shareable and demand.pinned in (None, room.gpu)

    allowed = tuple(gpu for gpu, room in enumerate(rooms) if suits(room))
    homes = tuple(gpu for gpu, room in enumerate(rooms) if room.gpu in demand.current)
    if not demand.whole:
        return [Piece(demand.name, False, demand.mib, demand.clients, allowed, homes)]
    shrinks = demand.whole < len(homes)
    count = min(demand.whole, len(rooms) + 1)
    return [Piece(demand.name, True, 0, 0, allowed, homes if shrinks else homes[n : n + 1]) for n in range(count)]
