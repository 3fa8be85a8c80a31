"""Locks between processes. The kernel drops them when their holder dies."""

from __future__ import annotations

import fcntl
import os
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from . import paths, storage
from .clock import Clock
from .errors import MpsError

_WAIT = 300
# A deploy holds its names through its watch, and a model can take long to load.
_NAME_WAIT = 3600
_FLOCK = "hhqqi4x"


class BusyError(MpsError):
    """Someone else had the lock for the whole wait."""


def acquire(descriptor: int, seconds: float, clock: Clock = time) -> bool:
    deadline = clock.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if clock.monotonic() >= deadline:
                return False
            clock.sleep(0.01)
        else:
            return True


def is_held(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not acquire(file.fileno(), 0)
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: str, flags: int, rivals: str, wait: float = _WAIT, clock: Clock = time) -> Iterator[None]:
    descriptor = os.open(path, flags, 0o600)
    try:
        if not acquire(descriptor, wait, clock):
            raise BusyError(f"Another {rivals} has been at work on this host for {wait:g}s. Try again.")
        yield
    finally:
        os.close(descriptor)


def host_lock(root: str = "", clock: Clock = time, wait: float = _WAIT) -> AbstractContextManager[None]:
    """Held while anyone promises GPU memory or changes the daemon."""
    storage.make_directory(root + paths.RUN)
    return locked(root + paths.HOST_LOCK, os.O_RDWR | os.O_CREAT, "rollout or deploy", wait, clock)


class NameLocks:
    """A lock for each name, as one byte of one file. Leaving the `with` block frees all that this object holds."""

    def __init__(self, root: str, clock: Clock) -> None:
        self._path = root + paths.NAME_LOCKS
        self._clock = clock
        self._held: set[str] = set()

    def __enter__(self) -> NameLocks:
        storage.make_directory(os.path.dirname(self._path))
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        return self

    def __exit__(self, *_exception: object) -> None:
        os.close(self._descriptor)

    def take(self, names: Iterable[str]) -> str | None:
        """Takes all of these or none. Returns one that someone else holds, if there is one."""
        before = set(self._held)
        for name in sorted(set(names) - before):
            try:
                _lock_byte(self._descriptor, fcntl.F_OFD_SETLK, fcntl.F_WRLCK, name)
            except BlockingIOError:
                self.keep_only(before)
                return name
            self._held.add(name)
        return None

    def wait_for(self, names: Iterable[str]) -> None:
        """Takes these. It holds none while it waits, so that two callers cannot wait for each other."""
        wanted, deadline = list(names), self._clock.monotonic() + _NAME_WAIT
        while busy := self.take(wanted):
            self.keep_only(())
            if self._clock.monotonic() > deadline:
                raise BusyError(f"Another deploy has been changing {busy} for {_NAME_WAIT}s. Try again.")
            self._clock.sleep(0.05)

    def keep_only(self, names: Iterable[str]) -> None:
        for name in self._held.difference(names):
            _lock_byte(self._descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, name)
            self._held.remove(name)

    def is_taken(self, name: str) -> bool:
        """Whether anyone holds the name. This needs no `with` block, and writes nothing."""
        try:
            with open(self._path, "rb") as file:
                return _lock_byte(file.fileno(), fcntl.F_OFD_GETLK, fcntl.F_WRLCK, name) != fcntl.F_UNLCK
        except FileNotFoundError:
            return False


def _lock_byte(descriptor: int, command: int, kind: int, name: str) -> int:
    # A tick that only probes has no use for this import.
    import hashlib

    offset = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7], "big")
    answer = fcntl.fcntl(descriptor, command, struct.pack(_FLOCK, kind, os.SEEK_SET, offset, 1, 0))
    return int(struct.unpack(_FLOCK, answer)[0])
