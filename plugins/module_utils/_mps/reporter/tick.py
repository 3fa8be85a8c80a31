"""One tick of the reporter: runs what is due, publishes each result at once, and leaves the rest to the timer."""

from __future__ import annotations

import os
import queue
import sys
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from .. import config, documents, paths
from ..audit.job import Audit
from ..clock import Clock
from ..errors import MpsError
from ..health import checks, signals, status_file
from ..health.check_states import BOOT_GRACE, TIMER_PERIOD, CheckStates
from ..health.jobs import Job, Result, View
from ..health.status import INSUFFICIENT_DATA, Verdict
from ..notify.delivery import Delivery
from ..notify.outbox import Outbox
from ..notify.sink_test import SinkTest
from .publisher import Publisher
from .takeover import Takeover

_TIMER_SLACK = 0.5
# Jobs that hang can overlap for ever. The timer starts the next tick as soon as this one has left.
_MAX_LIFE = 60.0
_TRIGGER_POLL = 0.1


class Work(NamedTuple):
    """What a tick runs, and where its events go. A chore is a job that is no check."""

    checks: Sequence[Job]
    chores: Sequence[Job]
    outbox: Outbox


def tick() -> None:
    # First, so that a tick that cannot start does not keep its waker waiting.
    triggered = signals.take_trigger()
    try:
        current = config.require()
        Tick(current, _work_for(current, config.load_secrets()), triggered=triggered).run()
    except BaseException:
        # Neither vouch for the last OK, nor let damaged state stop the next tick too.
        status_file.withdraw()
        raise


def _work_for(current: config.Config, secrets: config.Secrets) -> Work:
    outbox = Outbox.read()
    for loss in outbox.serve(secrets.sinks, tentative=signals.rollout_is_open()):
        sys.stdout.write(f"{loss}\n")
    audits = [] if current.maintenance else [Audit(current)]
    deliveries = [Delivery(current, sink, outbox) for sink in secrets.sinks]
    chores = [Takeover(current), *audits, *deliveries, SinkTest(current, secrets.sinks)]
    return Work(checks.registered(current, secrets.checks), chores, outbox)


class Tick:
    """Goes on from what the last tick stored in the status file under `root`."""

    def __init__(
        self, current: config.Config, work: Work, root: str = "", clock: Clock = time, *, triggered: bool = False
    ) -> None:
        self._begun = clock.monotonic()
        self._config, self._root, self._clock = current, root, clock
        self._checks, self._chores = work.checks, work.chores
        # State that is there but unreadable is no fresh boot, and earns no second grace.
        memory = documents.STATUS_FILE.under(root).recall().get("memory") or {
            "board": {"born": -BOOT_GRACE} if os.path.exists(root + paths.STATUS_FILE) else {},
            "data": {},
            "triggered": 0.0,
        }
        self._check_states = CheckStates(current, self._checks, memory["board"], self._begun)
        keys = {job.key for job in [*self._checks, *self._chores]}
        self._data = {key: data for key, data in memory["data"].items() if key in keys}
        self._triggered = self._begun if triggered else min(memory["triggered"], self._begun)
        self._publisher = Publisher(current, self._check_states, work.outbox, root)
        self._running: dict[Job, float] = {}
        self._finished: queue.SimpleQueue[tuple[Job, float, Result]] = queue.SimpleQueue()

    def run(self) -> None:
        # What falls due before the next tick runs now, which keeps the checks in step with the timer.
        early = TIMER_PERIOD - _TIMER_SLACK if self._config.interval >= TIMER_PERIOD else 0.0
        self._start_what_is_due(early)
        while not self._may_leave():
            self._collect()
            self._note_overdue_checks()
            # Before the next probe starts, since those of a wedged daemon can follow each other without a gap.
            if self._has_lived_out():
                return
            if signals.take_trigger(self._root):
                self._triggered = self._clock.monotonic()
            self._start_what_is_due(0.0)

    def _view(self) -> View:
        return View(dict(self._data), self._check_states.is_healthy())

    def _due(self, check: Job, early: float = 0.0) -> float:
        state = self._check_states.states[check.key]
        if self._check_states.keeps_its_time(check):
            return state.due
        return 0.0 if state.started < self._triggered else state.due - early

    def _start_what_is_due(self, early: float) -> None:
        now, view = self._clock.monotonic(), self._view()
        due = [check for check in self._checks if self._due(check, early) <= now]
        for job in [*due, *(chore for chore in self._chores if chore.is_wanted(view))]:
            if job not in self._running:
                self._running[job] = now
                if kept := job.starting(self._data.get(job.key, {}), now):
                    self._data[job.key] = kept
                threading.Thread(target=self._run_job, args=(job, self._view(), now), daemon=True).start()

    def _run_job(self, job: Job, view: View, started: float) -> None:
        try:
            result = job.run(view)
        except MpsError as error:
            result = Result(Verdict(INSUFFICIENT_DATA, str(error)))
        except Exception as error:  # noqa: BLE001 (a job that breaks must not take the others with it)
            result = Result(Verdict(INSUFFICIENT_DATA, f"the {job.key} check broke: {error!r}"), {})
        self._finished.put((job, started, result))

    def _collect(self) -> None:
        """Waits a moment for a job to end, and publishes its result."""
        next_due = min((self._due(check) for check in self._checks if check not in self._running), default=float("inf"))
        try:
            wait = max(0, min(_TRIGGER_POLL, next_due - self._clock.monotonic()))
            job, started, result = self._finished.get(timeout=wait)
        except queue.Empty:
            return
        del self._running[job]
        self._record(job, started, result)

    def _note_overdue_checks(self) -> None:
        """Gives a check that hangs in spite of its timeouts a verdict, so that events and metrics tell of it too."""
        for job, started in self._running.items():
            if job.type and self._clock.monotonic() >= self._check_states.states[job.key].expires:
                self._record(job, started, Result(Verdict(INSUFFICIENT_DATA, f"the {job.key} check does not finish")))

    def _record(self, job: Job, started: float, result: Result) -> None:
        now, wall = self._clock.monotonic(), self._clock.time()
        if result.data is not None:
            self._data[job.key] = result.data
        planned = signals.is_quiet(self._root)
        if job.type:
            self._check_states.record(job, result, (started, now, wall), planned=planned)
        memory = {"board": self._check_states.stored(), "data": self._data, "triggered": self._triggered}
        self._publisher.publish(memory, now, wall, planned=planned)

    def _has_lived_out(self) -> bool:
        """Whether to leave although jobs run. A probe may end first, and so may a check that began in time."""
        now, end = self._clock.monotonic(), self._begun + _MAX_LIFE
        return now > end and not any(
            job.key == checks.DaemonCheck.key or (job.type and started < end and now < started + job.timeout + 1)
            for job, started in self._running.items()
        )

    def _may_leave(self) -> bool:
        next_tick = max(self._clock.monotonic(), self._begun + TIMER_PERIOD - _TIMER_SLACK)
        return not self._running and all(self._due(check) > next_tick for check in self._checks)
