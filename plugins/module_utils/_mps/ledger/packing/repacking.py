"""A seeded local search, for a host that is too large and too full for the exact one. Pure rules."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence

from .layout import NOWHERE, Cost, Layout

_POLISH_STEPS = 300_000
_GATHER_ODDS = 0.7
_SETBACK_ODDS = 0.02  # Of accepting a worse packing while none fits, to get out of a dead end.


def repack(layout: Layout, floor: Cost | None, steps: int) -> Layout:
    """Empty a few GPUs and refill them, over and over, keeping each result that is no worse."""
    pieces, rooms = layout.pieces, layout.rooms
    dice = random.Random(0)  # noqa: S311 - for variety, not for secrets.
    clients = sum(piece.clients for piece in pieces)
    # What a client is worth in memory. Counting clients is slow, so it is done only where they are scarce.
    scarce = clients > 0.75 * sum(Layout(pieces, rooms).clients)
    per_client = max(sum(piece.mib for piece in pieces) // clients, 1) if scarce else 0
    per_gpu = max(room.free_mib for room in rooms)
    weights = [max(per_gpu * piece.whole + piece.mib + per_client * piece.clients, 1) for piece in pieces]

    def score(layout: Layout) -> tuple[int, Cost | None]:
        left = sum(weights[index] for index in layout.waiting())
        return left, None if left else layout.cost(layout.strays())

    held = score(layout)
    while steps > 0 and held != (0, floor):
        trial = layout.copy()
        steps -= _refill(trial, dice, per_client) + len(pieces) // 4 + 30
        result = score(trial)
        if result <= held or (not layout.complete() and dice.random() < _SETBACK_ODDS):
            layout, held = trial, result
        if layout.complete():
            steps = min(steps, _POLISH_STEPS)
    return layout


def _refill(layout: Layout, dice: random.Random, per_client: int) -> int:
    """Repack a few GPUs at random, and return the steps that it took."""
    pieces = layout.pieces
    gpus = dice.sample(range(len(layout.rooms)), min(dice.choice((1, 2, 2, 3, 3, 4)), len(layout.rooms)))
    if not layout.complete():
        # The gaps must be gathered on one GPU before what is left over can go in.
        gpus += [gpu for gpu, gap in enumerate(layout.mib) if gap and gpu not in gpus and dice.random() < _GATHER_ODDS]
    loyalty, noise = dice.choice((0, 0.5, 0.9, 1)), dice.choice((0.2, 1, 10))
    for index in sorted(index for gpu in gpus for index in layout.on[gpu]):
        if layout.where[index] not in pieces[index].homes or dice.random() >= loyalty:
            layout.put(index, NOWHERE)
    steps = 0
    for position, gpu in enumerate(gpus):
        waiting = [index for index in layout.waiting() if layout.fits(pieces[index], gpu)]
        # Large pieces tend to go first, because small ones are what fills the last gaps.
        waiting.sort(key=lambda i: (gpu not in pieces[i].homes, -pieces[i].mib * math.exp(noise * dice.random())))
        wholes = [index for index in waiting if pieces[index].whole]
        if wholes and dice.random() * (len(gpus) - position) < len(wholes):
            layout.put(wholes[0], gpu)
            continue
        for index in waiting:
            if pieces[index].allowed == (gpu,):
                layout.settle(index, [gpu])
        waiting = [index for index in waiting if layout.where[index] == NOWHERE and not pieces[index].whole]
        sizes = [(pieces[index].mib, pieces[index].clients if per_client else 0) for index in waiting]
        clients = layout.clients[gpu] if per_client else 0
        steps += 10 + len(sizes) * (3 + (clients + 1) * (layout.mib[gpu] + 5000) // 20_000)
        for chosen in _fullest(sizes, layout.mib[gpu], clients, per_client):
            layout.settle(waiting[chosen], [gpu])
    for index in layout.strays():
        layout.settle(index, pieces[index].homes)
    return steps


def _fullest(sizes: Sequence[tuple[int, int]], mib: int, clients: int, per_client: int) -> Iterator[int]:
    """The positions of the (memory, clients) pairs that leave the least of both, preferring early ones."""
    # Bit m of tables[n][c] says that the last n sizes can leave exactly c clients and m of the memory free.
    tables = [[0] * clients + [1 << mib]]
    for size, count in reversed(sizes):
        tables.append([skip | take >> size for skip, take in zip(tables[-1], tables[-1][count:] + [0] * count)])
    ends = [((bits & -bits).bit_length() - 1, spare) for spare, bits in enumerate(tables.pop()) if bits]
    gap, spare = min(ends, key=lambda end: end[0] + per_client * end[1])
    for position, (size, count) in enumerate(sizes):
        rest = tables.pop()
        if spare + count <= clients and rest[spare + count] >> (gap + size) & 1:
            gap, spare = gap + size, spare + count
            yield position
