"""Feeds one sink from the outbox: in order, and at least once."""

from __future__ import annotations

import time
from typing import Any

from ..config import Config
from ..health.jobs import Job, Result, View
from .outbox import Outbox

# Progress is saved when a run ends, so a long backlog goes in short runs.
_RUN_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 20.0
# Slack may disable a webhook that goes on sending after it was told to wait.
_LONGEST_ASKED_PAUSE = 300


class Delivery(Job):
    def __init__(self, config: Config, sink: dict[str, Any], outbox: Outbox) -> None:
        super().__init__(config)
        self.key = f"sink {sink['id']}"
        self._sink = sink
        self._outbox = outbox

    def is_wanted(self, view: View) -> bool:
        wait = view.data.get(self.key, {}).get("retry", 0.0) - time.monotonic()
        return not 0 < wait <= _LONGEST_ASKED_PAUSE and self._outbox.peek(self._sink["id"]) is not None

    def run(self, view: View) -> Result:
        # Imported only when there is something to send.
        from . import sinks

        key = self._sink["id"]
        deadline = time.monotonic() + _RUN_SECONDS
        while time.monotonic() < deadline and (waiting := self._outbox.peek(key)):
            number, event = waiting
            failure = sinks.send(self._sink, event)
            if failure and not failure.for_good:
                self._outbox.failed(key, failure.reason)
                pause = min(view.data.get(self.key, {}).get("pause", _FIRST_PAUSE / 2) * 2, _LONGEST_PAUSE)
                wait = max(pause, min(failure.retry_after, _LONGEST_ASKED_PAUSE))
                return Result(data={"pause": pause, "retry": time.monotonic() + wait})
            self._outbox.done(key, number, failure and failure.reason)
        return Result(data={})
