"""Locks between processes. The kernel drops them when their holder dies."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from . import paths, storage
from .errors import MpsError

_WAIT = 300


def acquire(descriptor: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        else:
            return True


@contextmanager
def locked(path: str, flags: int, rivals: str) -> Iterator[None]:
    descriptor = os.open(path, flags, 0o600)
    try:
        if not acquire(descriptor, _WAIT):
            raise MpsError(f"Another {rivals} has been at work on this host for {_WAIT}s. Try again.")
        yield
    finally:
        os.close(descriptor)


def host_lock() -> AbstractContextManager[None]:
    """Held while anyone promises GPU memory or changes the daemon."""
    storage.make_directory(paths.RUN)
    return locked(paths.HOST_LOCK, os.O_RDWR | os.O_CREAT, "rollout or deploy")
