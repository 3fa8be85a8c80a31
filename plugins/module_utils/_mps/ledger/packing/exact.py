"""A branch and bound, which finds the best layout or proves that there is none. Pure rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate

from .layout import NOWHERE, Cost, Layout, Piece, Room


class BranchAndBound:
    """Starts with everything at home, and evicts only from a GPU that is overfull, so no move is tried in vain."""

    def __init__(self, pieces: Sequence[Piece], rooms: Sequence[Room]) -> None:
        self.pieces, self.rooms = pieces, rooms
        self.best: Layout | None = None
        self.best_cost: Cost | None = None
        self.floor: Cost | None = None
        # GPUs that no piece tells apart are interchangeable while they are equally full.
        self.kinds = [
            hash((room.served, *((gpu in piece.allowed, gpu in piece.homes) for piece in pieces)))
            for gpu, room in enumerate(rooms)
        ]
        self._restart(0)

    def solve(self, steps: int) -> bool:
        """Searches, and returns whether `best` is proven: the optimum, or None because nothing fits."""
        forced = len({self.pieces[index].name for index in self.moved})
        movable = len({piece.name for piece in self.pieces if piece.homes})
        # Depth first with no limit on moves would reshuffle the host before it tried the second single move.
        for limit in sorted({min(forced + extra, movable) for extra in (0, 1, 2, 3, 5, movable)}):
            self._restart(limit)
            self.floor = self.floor or self._bound()
            # An explicit stack, since a host may hold more containers than Python allows frames.
            stack = [self._branches()]
            for _step in range(steps // (len(self.rooms) + 8)):
                if next(stack[-1], False):
                    stack.append(self._branches())
                    continue
                stack.pop()
                if not stack:
                    break
            if self.best or limit == movable:
                return not stack
        return False

    def _restart(self, limit: int) -> None:
        self.limit = limit
        self.layout = Layout(self.pieces, self.rooms)
        self.fixed = Layout(self.pieces, self.rooms)  # The pieces that may no longer be evicted.
        self.moved: list[int] = []
        for index, piece in enumerate(self.pieces):
            if piece.homes and set(piece.homes).isdisjoint(piece.allowed):
                self.moved.append(index)
            elif len(piece.homes) == 1:
                self.layout.put(index, piece.homes[0])

    def _bound(self) -> Cost | None:
        """What any completion of the layout costs at least, or None when there is none."""
        layout = self.layout
        cost = layout.cost(self.moved)
        waiting = [self.pieces[index] for index in layout.waiting()]
        wholes = sum(piece.whole for piece in waiting)
        shared = [gpu for gpu, taken in enumerate(self.fixed.wholes) if not taken]
        unused = [gpu for gpu in shared if self.rooms[gpu].idle and not layout.on[gpu]]
        takeable = [gpu for gpu in shared if self.rooms[gpu].dedicable and not self.fixed.on[gpu]]
        if wholes > len(takeable):
            return None
        opened = 0
        for free, size, needed in (
            (layout.mib, self.fixed.mib, sum(piece.mib for piece in waiting)),
            (layout.clients, self.fixed.clients, sum(piece.clients for piece in waiting)),
        ):
            lost = sum(sorted(size[gpu] for gpu in takeable)[:wholes])
            spare = sum(free[gpu] for gpu in shared) - needed - lost
            if spare < 0:
                return None
            kept = sum(total <= spare for total in accumulate(sorted(free[gpu] for gpu in unused)))
            opened = max(opened, len(unused) - kept)
        opened = max(opened, wholes - sum(gpu not in unused for gpu in takeable))
        served = max(wholes - sum(not self.rooms[gpu].served for gpu in takeable), 0)
        return Cost(cost[0], cost[1], cost.idle_used + opened, cost.served_given_whole + served)

    def _branches(self) -> Iterator[bool]:
        """Make each possible next decision in turn, and yield while it stands."""
        bound = self._bound()
        if bound is None or bound.moved_demands > self.limit or (self.best_cost and bound >= self.best_cost):
            return
        overfull = next(filter(self.layout.overfull, range(len(self.rooms))), None)
        if overfull is not None:
            yield from self._evictions(overfull)
        elif self.layout.complete():
            self.best, self.best_cost = self.layout.copy(), bound
        else:
            yield from self._arrivals(self.layout.where.index(NOWHERE))

    def _evictions(self, gpu: int) -> Iterator[bool]:
        tried: dict[tuple[object, ...], int] = {}
        residents = sorted(self.layout.on[gpu] - self.fixed.on[gpu])
        # The smallest piece that makes enough room is the easiest to house elsewhere.
        excess = -self.layout.mib[gpu]
        residents.sort(key=lambda index: (self.pieces[index].mib < excess, abs(self.pieces[index].mib - excess)))
        for index in residents:
            if tried.setdefault(self.pieces[index][1:], index) == index:
                self.layout.put(index, NOWHERE)
                self.moved.append(index)
                yield True
                self.moved.pop()
                self.layout.put(index, gpu)
            # Every layout without this piece here has now been seen.
            self.fixed.put(index, gpu)
            if self.fixed.overfull(gpu):
                break
        for index in residents:
            self.fixed.put(index, NOWHERE)

    def _arrivals(self, index: int) -> Iterator[bool]:
        layout, piece = self.layout, self.pieces[index]
        evicted = index in self.moved
        may_evict = self.limit > len({self.pieces[other].name for other in self.moved}) or any(layout.wholes)
        tried: dict[tuple[object, ...], int] = {}
        for gpu in layout.ranked(piece):
            if not (self.fixed if may_evict else layout).fits(piece, gpu) or (evicted and gpu in piece.homes):
                continue
            state = (self.kinds[gpu], layout.mib[gpu], layout.clients[gpu], self.rooms[gpu].idle, not layout.on[gpu])
            if tried.setdefault(state, gpu) != gpu:
                continue
            strays = bool(piece.homes) and gpu not in piece.homes and not evicted
            self.moved += [index] * strays
            layout.put(index, gpu)
            self.fixed.put(index, gpu)
            yield True
            self.fixed.put(index, NOWHERE)
            layout.put(index, NOWHERE)
            if strays:
                self.moved.pop()
