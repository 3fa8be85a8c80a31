"""The events in order, and how far each sink has got. One copy outlasts a full disk, and the other a reboot."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import documents, paths, storage
from ..errors import MpsError
from . import events
from .events import Event

MAX_WAITING = 1000
_RECENT = 100


class Outbox:
    """Numbers the events, and keeps each sink's `next`: the first that it has yet to get. Threads may share it."""

    def __init__(self, document: storage.Content, root: str, *, changed: bool) -> None:
        self._root = root
        self._lock = threading.RLock()
        self._events: list[Event] = list(document["events"])
        self._first = int(document["first"])
        self._sinks: dict[str, dict[str, Any]] = dict(document["sinks"])
        self._retired: dict[str, dict[str, Any]] = dict(document.get("retired", {}))
        self._disk_error: str | None = document.get("disk_error")
        self._damaged = bool(document.get("damaged"))
        self._changed = changed or bool(self._disk_error)
        # Whatever is amiss in a stored document must show now, while there is another copy to turn to.
        self.summary()
        for event in self._events:
            events.as_sentences(event)
            dict.fromkeys((event["time"], check["type"], check["status"]) for check in event["detail"]["healthChecks"])
        if not all(place["type"] and place["next"] in range(self._first, self._end + 1) for place in self._places()):
            raise ValueError("a sink's place lies outside the events")

    @classmethod
    def read(cls, root: str = "") -> Outbox:
        """Opens the newer copy, or the other if that one is damaged."""
        for copy in (documents.LIVE_OUTBOX, documents.OUTBOX):
            with suppress(MpsError, OSError, KeyError, TypeError, ValueError, AttributeError):
                return cls(copy.under(root).load() or {}, root, changed=copy != documents.LIVE_OUTBOX)
        damaged = os.path.exists(root + paths.OUTBOX)
        return cls({"events": [], "first": 0, "sinks": {}, "damaged": damaged}, root, changed=False)

    def serve(self, sinks: Sequence[dict[str, Any]], *, tentative: bool = False) -> list[str]:
        """Gives each sink its place, and returns a sentence for each removed sink whose events are given up.

        A new sink starts at the end, or takes over from one of its type that is gone, as when a URL is corrected.
        While the list is `tentative`, a sink that is gone keeps its place too, since the rollout may go back.
        """
        stored, retired = self._sinks, self._retired
        known = {**retired, **stored}
        gone = {key: place for key, place in known.items() if all(sink["id"] != key for sink in sinks)}
        self._sinks = {}
        for sink in sinks:
            place = known.get(sink["id"])
            if place is None:
                forerunners = {
                    key: {**old, "has_heir": True} for key, old in gone.items() if old["type"] == sink["type"]
                }
                gone.update(forerunners)
                start = min((old["next"] for old in forerunners.values()), default=self._end)
                place = {"type": sink["type"], "next": start, "dropped": 0, "error": None}
            self._sinks[sink["id"]] = {**place, "name": sink["name"], "has_heir": False}
        self._retired = gone if tentative else {}
        self._changed |= (self._sinks, self._retired) != (stored, retired)
        return [
            f"Dropped {self._end - place['next']} event(s) that waited for sink {place['name']}, which was removed."
            for place in gone.values()
            if not tentative and not place.get("has_heir") and place["next"] < self._end
        ]

    def _places(self) -> list[dict[str, Any]]:
        return [*self._sinks.values(), *self._retired.values()]

    @property
    def _end(self) -> int:
        return self._first + len(self._events)

    def recent(self) -> list[Event]:
        return self._events[-_RECENT:]

    def latest(self) -> Event | None:
        return self._events[-1] if self._events else None

    def add(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
            self._damaged &= len(self._events) == 1
            for place in self._places():
                if (overflow := self._end - MAX_WAITING - place["next"]) > 0:
                    place.update(next=place["next"] + overflow, dropped=place["dropped"] + overflow)
                    place["loss"] = f"its outbox was full at {MAX_WAITING} events, so the oldest were dropped"
            self._trim()

    def peek(self, sink: str) -> tuple[int, Event] | None:
        with self._lock:
            number = self._sinks[sink]["next"]
            return (number, self._events[number - self._first]) if number < self._end else None

    def done(self, sink: str, number: int, rejection: str | None = None) -> None:
        """Moves the sink past this event, which it has taken, or has refused for good."""
        with self._lock:
            place = self._sinks[sink]
            place.update(next=max(place["next"], number + 1), error=None)
            if rejection:
                place.update(dropped=place["dropped"] + 1, loss=f"it refused an event for good: {rejection}")
            self._trim()

    def failed(self, sink: str, error: str) -> None:
        with self._lock:
            self._changed |= self._sinks[sink]["error"] != error
            self._sinks[sink]["error"] = error

    def summary(self) -> list[dict[str, Any]]:
        with self._lock:
            return [
                {
                    "name": place["name"],
                    "waiting": self._end - place["next"],
                    "dropped": int(place["dropped"]),
                    "error": place["error"],
                    "loss": place.get("loss"),
                }
                for place in self._sinks.values()
            ]

    def problems(self) -> list[str | None]:
        return [self._disk_error, "the outbox was damaged, so earlier events are lost" if self._damaged else None]

    def persist(self) -> None:
        with self._lock:
            if not self._changed:
                return
            self._changed = False
            document = {
                "events": self._events,
                "first": self._first,
                "sinks": self._sinks,
                "retired": self._retired,
                "damaged": self._damaged,
            }
            try:
                documents.OUTBOX.under(self._root).save(document)
                self._disk_error = None
            except OSError as error:
                self._disk_error = f"{paths.OUTBOX} cannot be written ({error.strerror}), so a reboot would lose events"
            try:
                documents.LIVE_OUTBOX.under(self._root).save({**document, "disk_error": self._disk_error})
            except OSError:
                with suppress(OSError):
                    storage.discard(self._root + paths.LIVE_OUTBOX)

    def _trim(self) -> None:
        keep_from = max(self._first, min([self._end - _RECENT, *(place["next"] for place in self._places())]))
        del self._events[: keep_from - self._first]
        self._first = keep_from
        self._changed = True
