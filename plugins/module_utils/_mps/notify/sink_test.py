"""Sends a test event from inside the reporter, since a shell has other credentials, proxies and rights."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

from .. import paths, storage
from ..config import Config
from ..errors import MpsError
from ..health import signals, status_file
from ..health.jobs import Job, Result, View
from . import events

_REQUEST = f"{paths.RUN}/trial"
_PATIENCE = 45


def request() -> list[dict[str, Any]]:
    """Has the reporter send a test event, and returns each sink's `name` and `error`."""
    asked = time.monotonic()
    storage.write(_REQUEST, b"")
    try:
        signals.wake()
        while time.monotonic() < asked + _PATIENCE:
            outcome = status_file.load().get(SinkTest.key, {})
            if outcome.get("at", 0) >= asked:
                return list(outcome["results"])
            time.sleep(0.1)
    finally:
        storage.discard(_REQUEST)
    raise MpsError(f"The test did not end within {_PATIENCE}s. Look at systemctl status {paths.REPORTER_UNIT}.")


class SinkTest(Job):
    """Sends the test event to every sink. It goes past the outbox: it waits behind no other, and is sent once."""

    # The name under which the status file stores the results.
    key = "trial"

    def __init__(self, config: Config, sinks: Sequence[dict[str, Any]]) -> None:
        super().__init__(config)
        self._sinks = sinks

    def is_wanted(self, view: View) -> bool:  # noqa: ARG002
        return bool(self._sinks) and os.path.exists(_REQUEST)

    def run(self, view: View) -> Result:  # noqa: ARG002
        try:
            return Result(data={"results": self._send(), "at": time.monotonic()})
        finally:
            storage.discard(_REQUEST)

    def _send(self) -> list[dict[str, Any]]:
        from concurrent.futures import ThreadPoolExecutor

        from . import sinks

        status = status_file.health_now(status_file.load())
        event = events.as_test(events.build(status, self.config.instance_id, time.time()))
        with ThreadPoolExecutor(len(self._sinks)) as pool:
            failures = pool.map(lambda sink: sinks.send(sink, event), self._sinks)
        return [{"name": s["name"], "error": failure and failure.reason} for s, failure in zip(self._sinks, failures)]
