"""Turns a check's verdicts into its status, by the failure and success thresholds. Pure rules."""

from __future__ import annotations

from typing import NamedTuple

from ..config import Thresholds
from .status import IMPAIRED, INITIALIZING, OK, Verdict, tidy


class Tracker(NamedTuple):
    """The status of one check, and the streak that may be about to change it."""

    status: str = INITIALIZING
    reason: str | None = None
    failures: int = 0
    successes: int = 0

    def observe(self, verdict: Verdict, thresholds: Thresholds, *, quiet: bool = False) -> Tracker:
        """Counts one verdict. While quiet, as at boot or in a planned restart, a new failure reads INITIALIZING."""
        if verdict.status == OK:
            counted = self._replace(failures=0, successes=self.successes + 1)
            confirmed = counted.successes >= thresholds.success_threshold
        elif verdict.status == IMPAIRED:
            counted = self._replace(failures=self.failures + 1, successes=0)
            confirmed = counted.failures >= thresholds.failure_threshold
        else:
            counted, confirmed = self._replace(successes=0), True
        if self.status == verdict.status or (confirmed and (verdict.status == OK or not quiet)):
            return counted._replace(status=verdict.status, reason=tidy(verdict.reason))
        if confirmed:
            return counted._replace(status=INITIALIZING, reason=tidy(verdict.reason))
        return counted

    def is_unconfirmed(self, thresholds: Thresholds) -> bool:
        return (self.status != IMPAIRED and 0 < self.failures < thresholds.failure_threshold) or (
            self.status != OK and self.successes > 0
        )
