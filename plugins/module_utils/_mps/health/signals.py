"""How the daemon's unit, rollouts and deploys speak to the reporter."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .. import documents, paths, storage
from ..adapters import systemd
from ..errors import MpsError
from . import status_file

_WAKE_PATIENCE = 1.0
_AUDIT_PATIENCE = 2.0
# A rollout that is killed silences the host for no longer than this.
_QUIET_SECONDS = 120


def wake() -> bool:
    """Have every check run now, if there is a reporter. The timer remains, so a failure here is no error."""
    if not os.path.exists(paths.TIMER_ENABLED):
        return False
    deadline = time.monotonic() + _WAKE_PATIENCE
    with suppress(OSError, MpsError):
        storage.write(paths.TRIGGER, b"")
        # systemd drops a start while a tick runs. That tick takes the trigger, unless it was already on its way out.
        while os.path.exists(paths.TRIGGER) and time.monotonic() < deadline:
            systemd.systemctl("start", "--no-block", paths.REPORTER_UNIT, timeout=_WAKE_PATIENCE)
            time.sleep(0.05)
    return True


def refresh_ledger() -> None:
    """Wake the reporter, and give it a moment, so that the task after a deploy sees its containers."""
    asked = time.monotonic()
    if wake():
        while status_file.load().get("audited", 0) < asked and time.monotonic() < asked + _AUDIT_PATIENCE:
            time.sleep(0.02)


def take_trigger(root: str = "") -> bool:
    """Whether someone has asked for a round of checks since the last call."""
    try:
        os.unlink(root + paths.TRIGGER)
    except FileNotFoundError:
        return False
    return True


@contextmanager
def quiet(marker: storage.Document = documents.QUIET) -> Iterator[None]:
    """Marks the block as planned work, which pages nobody: meanwhile a new failure reads INITIALIZING."""
    marker.save({"until": time.monotonic() + _QUIET_SECONDS})
    try:
        yield
    finally:
        storage.discard(marker.path)


def rollout_is_open() -> bool:
    """Whether a rollout is changing the host, or was killed while it did. Unlike its quiet, this does not expire."""
    return os.path.exists(paths.QUIET)


def is_quiet(root: str = "", marker: storage.Document = documents.QUIET) -> bool:
    with suppress(MpsError, TypeError):
        return bool(0 < marker.under(root).recall().get("until", 0) - time.monotonic() <= _QUIET_SECONDS)
    return False
