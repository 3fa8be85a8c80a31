"""Pieces on GPUs, and the greedy way to put them there. Pure rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

NOWHERE = -1


class Room(NamedTuple):
    """A GPU, after everything that is not being placed is subtracted."""

    gpu: str
    free_mib: int  # May be negative.
    free_clients: int
    shareable: bool
    dedicable: bool  # May be given whole, provided no MPS demand is put on it.
    served: bool  # By the daemon. Whole-GPU demands prefer the others.
    idle: bool


class Piece(NamedTuple):
    """The part of a demand that goes on one GPU. GPUs are indexes into the rooms."""

    name: str
    whole: bool
    mib: int
    clients: int
    allowed: tuple[int, ...]
    homes: tuple[int, ...]  # Anywhere else is a move, unless there are none.


class Cost(NamedTuple):
    moved_demands: int
    moved_pieces: int
    idle_used: int
    served_given_whole: int


class Layout:
    """Where each piece is, and what that leaves on each GPU. A GPU may be overfull."""

    def __init__(self, pieces: Sequence[Piece], rooms: Sequence[Room]) -> None:
        self.pieces, self.rooms = pieces, rooms
        self.where = [NOWHERE] * len(pieces)
        self.on: list[set[int]] = [set() for _room in rooms]
        self.mib = [max(room.free_mib, 0) * room.shareable for room in rooms]
        self.clients = [max(room.free_clients, 0) * room.shareable for room in rooms]
        self.wholes = [0] * len(rooms)

    def put(self, index: int, gpu: int) -> None:
        piece = self.pieces[index]
        for side, sign in ((self.where[index], -1), (gpu, 1)):
            if side != NOWHERE:
                self.on[side] ^= {index}
                self.mib[side] -= sign * piece.mib
                self.clients[side] -= sign * piece.clients
                self.wholes[side] += sign * piece.whole
        self.where[index] = gpu

    def copy(self) -> Layout:
        twin = Layout(self.pieces, self.rooms)
        twin.where, twin.mib, twin.clients, twin.wholes = self.where[:], self.mib[:], self.clients[:], self.wholes[:]
        twin.on = [set(indexes) for indexes in self.on]
        return twin

    def complete(self) -> bool:
        return NOWHERE not in self.where

    def waiting(self) -> list[int]:
        return [index for index, gpu in enumerate(self.where) if gpu == NOWHERE]

    def strays(self) -> list[int]:
        return [i for i, piece in enumerate(self.pieces) if piece.homes and self.where[i] not in piece.homes]

    def overfull(self, gpu: int) -> bool:
        return self.mib[gpu] < 0 or self.clients[gpu] < 0 or (self.wholes[gpu] > 0 and len(self.on[gpu]) > 1)

    def fits(self, piece: Piece, gpu: int) -> bool:
        if gpu not in piece.allowed or self.wholes[gpu]:
            return False
        return not self.on[gpu] if piece.whole else piece.mib <= self.mib[gpu] and piece.clients <= self.clients[gpu]

    def ranked(self, piece: Piece) -> list[int]:
        """The piece's GPUs, the most promising first: no harm to others, no move, no idle GPU used, the best fit."""

        def rank(gpu: int) -> tuple[bool, bool, bool, bool, int]:
            room, fits = self.rooms[gpu], self.fits(piece, gpu)
            opens = room.idle and not self.on[gpu]
            snug = self.mib[gpu] if piece.whole or (fits and not opens) else -self.mib[gpu]
            return not fits, gpu not in piece.homes, opens, piece.whole and room.served, snug

        return sorted(piece.allowed, key=rank)

    def settle(self, index: int, gpus: Iterable[int]) -> None:
        """Put the piece on the first of these GPUs that has room for it, if any."""
        self.put(index, next((gpu for gpu in gpus if self.fits(self.pieces[index], gpu)), self.where[index]))

    def cost(self, moved: Sequence[int]) -> Cost:
        return Cost(
            len({self.pieces[index].name for index in moved}),
            len(moved),
            sum(room.idle for room, indexes in zip(self.rooms, self.on) if indexes),
            sum(room.served for room, wholes in zip(self.rooms, self.wholes) if wholes),
        )


def greedy(pieces: Sequence[Piece], rooms: Sequence[Room]) -> Layout:
    """Keep what can stay, then place whatever still fits. A demand gets all of its GPUs or none."""

    def attempt(order: Sequence[int]) -> Layout:
        layout = Layout(pieces, rooms)
        for index in small_first:
            layout.settle(index, pieces[index].homes)
        demands: dict[str, list[int]] = {}
        for index in sorted(order, key=lambda index: not pieces[index].homes):
            demands.setdefault(pieces[index].name, []).append(index)
        # A demand that fails may give up GPUs, which an earlier failure can use the second time round.
        for indexes in [*demands.values()] * 2:
            for index in indexes:
                if layout.where[index] == NOWHERE:
                    layout.settle(index, layout.ranked(pieces[index]))
            if any(layout.where[index] == NOWHERE for index in indexes):
                for index in indexes:
                    layout.put(index, NOWHERE)
        return layout

    small_first = sorted(range(len(pieces)), key=lambda i: (pieces[i].whole, pieces[i].mib, pieces[i].clients))
    return min(attempt(range(len(pieces))), attempt(small_first), key=lambda layout: len(layout.waiting()))
