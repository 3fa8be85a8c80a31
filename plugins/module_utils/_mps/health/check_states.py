"""Each check's state across ticks: its status, its streak and when it runs next. Pure rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..config import Config
from .jobs import Job, Result
from .status import (
    ACCELERATED_COMPUTE,
    IMPAIRED,
    INITIALIZING,
    INSUFFICIENT_DATA,
    OK,
    STALE_INTERVALS,
    WORST_FIRST,
    Verdict,
    tidy,
)
from .status_file import timestamp
from .thresholds import Tracker

BOOT_GRACE = 60
# The period of mps-health.timer. It is fixed, since a change to a unit needs a daemon-reload.
TIMER_PERIOD = 5.0


class CheckState(NamedTuple):
    """One check's state. Times are monotonic, but for `updated`. `fault` is the last deep failure since a success."""

    tracker: Tracker = Tracker()
    started: float = 0.0
    due: float = 0.0
    expires: float = 0.0
    updated: float = 0.0
    fault: str | None = None


class CheckStates:
    def __init__(self, config: Config, checks: Sequence[Job], stored: dict[str, Any], now: float) -> None:
        """`stored` is what `stored()` gave in the last tick. Only the first tick of a boot has none."""
        self._config = config
        self._checks = checks
        self._born = min(now, stored.get("born", now))
        self._changes = stored.get("changes", {})
        self.states = {}
        for check in checks:
            tracker, *rest = stored.get("standings", {}).get(check.key, CheckState())
            state = CheckState(Tracker(*tracker), *rest)
            if not state.started <= now < state.expires:
                # After a gap, the last OK says nothing about now.
                kept = state.tracker if state.tracker.status == IMPAIRED else Tracker()
                state = CheckState(kept, expires=now + self._lifetime(check), fault=state.fault)
            self.states[check.key] = state

    def stored(self) -> dict[str, Any]:
        return {"born": self._born, "changes": self._changes, "standings": self.states}

    def record(self, check: Job, result: Result, times: tuple[float, float, float], *, planned: bool) -> None:
        """Takes in a run's result and plans the next. `times` are its start, its end and the wall clock at its end."""
        started, now, wall = times
        config = self._config
        state = self.states[check.key]._replace(started=started)
        # A long interval must not prolong a boot or a planned restart, which hide a failure.
        brief = min(config.interval, TIMER_PERIOD)
        if result.verdict:
            # The next failure must still fall within the grace, or the grace would outlast its 60 s.
            booting = now + brief + (now - started) < self._born + BOOT_GRACE
            quiet = planned or (booting and state.tracker.status == INITIALIZING)
            thresholds = config.thresholds._replace(failure_threshold=1) if result.certain else config.thresholds
            observed = state.tracker.observe(result.verdict, thresholds, quiet=quiet)
            state = state._replace(
                tracker=_as_recorded(result.verdict) if check.reads_a_record else observed,
                expires=now + self._lifetime(check),
                updated=wall,
                fault=_fault(state.fault, result.verdict, deep=result.deep),
            )
        # A check that can no longer tell would otherwise stay at the pace of retries for ever.
        cannot_tell = result.verdict and result.verdict.status == INSUFFICIENT_DATA
        if state.tracker.is_unconfirmed(config.thresholds) and not cannot_tell:
            pause = config.thresholds.retry_delay
        elif state.tracker.status == INITIALIZING:
            pause = brief
        else:
            pause = config.interval * (check.intervals if state.tracker.status == OK else 1)
        self.states[check.key] = state._replace(due=started + pause)

    def keeps_its_time(self, check: Job) -> bool:
        """Whether the check must not run early. That would let one bounce supply all the failures of a streak."""
        tracker = self.states[check.key].tracker
        return tracker.failures > 0 and tracker.is_unconfirmed(self._config.thresholds)

    def is_healthy(self) -> bool:
        return self._pass(check for check in self._checks if check.type == ACCELERATED_COMPUTE)

    def all_pass(self) -> bool:
        """Whether the host is OK, or would be but for the record of the proof."""
        return self._pass(self._checks)

    def _pass(self, checks: Iterable[Job]) -> bool:
        trackers = (self.states[check.key].tracker for check in checks if not check.reads_a_record)
        return all(tracker.status == OK and not tracker.failures for tracker in trackers)

    def by_type(self) -> dict[str, list[CheckState]]:
        grouped: dict[str, list[CheckState]] = {}
        for check in self._checks:
            grouped.setdefault(str(check.type), []).append(self.states[check.key])
        return grouped

    def details(self, wall: float) -> list[dict[str, str]]:
        details = []
        for kind, states in self.by_type().items():
            tracker = min((s.tracker for s in states), key=lambda t: (WORST_FIRST.index(t.status), not t.reason))
            if self._changes.get(kind, [None])[0] != tracker.status:
                self._changes[kind] = [tracker.status, timestamp(wall)]
            details.append(
                {
                    "type": kind,
                    "status": tracker.status,
                    **({"statusReason": tracker.reason} if tracker.reason else {}),
                    "lastUpdated": timestamp(max(state.updated for state in states) or wall),
                    "lastStatusChange": self._changes[kind][1],
                }
            )
        return details

    def _lifetime(self, check: Job) -> float:
        config = self._config
        longest_gap = max(config.interval * check.intervals, config.thresholds.retry_delay)
        # A tick that has lived out its time cuts short what it started last, and the next tick repeats that.
        longest_run = 2 * check.timeout or config.thresholds.timeout
        return max(STALE_INTERVALS * config.interval, longest_gap + longest_run + 1)


def _as_recorded(verdict: Verdict) -> Tracker:
    return Tracker(verdict.status, tidy(verdict.reason))


def _fault(held: str | None, verdict: Verdict, *, deep: bool) -> str | None:
    """The deep fault that holds after this verdict. A run that fails before it can look inside has not seen it go."""
    if verdict.status == OK:
        return None
    return tidy(verdict.reason) if deep and verdict.status == IMPAIRED else held
