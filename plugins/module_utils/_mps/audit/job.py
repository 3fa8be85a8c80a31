"""When the reporter audits the containers."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..adapters import nvml
from ..clock import Clock
from ..config import Config
from ..errors import MpsError
from ..health.checks import GpuCheck, RuntimeCheck
from ..health.jobs import Data, Job, Result, View
from ..health.status_file import not_audited, without_ledger

# An audit is overdue once its last result has this age, and it has had this long to bring a new one.
_MAX_AGE, _PATIENCE = 40.0, 12.0
_RETRY = 2.0


def _audit_containers(config: Config, view: View, known: Data) -> Data:
    # Most ticks have no audit, and need not pay for these imports.
    from . import containers

    return containers.audit(config, view, known)


class Audit(Job):
    """Runs after each look at the GPUs, when the containers or the host's health have changed, and after a failure.

    Beside the audit's own data it keeps `fresh`, when the last result was made, and `owed`, since when it has been
    trying for another.
    """

    key = "audit"

    def __init__(
        self, config: Config, audit: Callable[[Config, View, Data], Data] = _audit_containers, clock: Clock = time
    ) -> None:
        super().__init__(config)
        self._audit, self._clock = audit, clock

    def is_wanted(self, view: View) -> bool:
        known = view.data.get(self.key, {})
        retry = "owed" in known and self._clock.monotonic() >= known.get("retry", 0)
        return bool(view.data.get(GpuCheck.key)) and (
            known.get("inputs") != _inputs(view) or bool(known.get("restart")) or retry
        )

    def starting(self, kept: Data, now: float) -> Data:
        return {"owed": now, "fresh": now, **kept}

    def run(self, view: View) -> Result:
        started = self._clock.monotonic()
        known = view.data.get(self.key, {})
        try:
            data = {**self._look(view, known), "fresh": started}
            data.pop("owed", None)
        except Exception as error:  # noqa: BLE001 (without its inputs noted, the audit would be wanted again at once)
            # What could not be looked at again is not thereby mended, so the findings stay.
            why = str(error) if isinstance(error, MpsError) else repr(error)
            retry = self._clock.monotonic() + _RETRY
            data = {**self.starting(known, started), "restart": None, "problem": not_audited(why), "retry": retry}
        return Result(data={**data, "inputs": _inputs(view), "at": started})

    def _look(self, view: View, known: Data) -> Data:
        if nvml.Inventory(*view.data[GpuCheck.key]["inventory"]).error:
            why = "the driver does not answer"
        elif RuntimeCheck.key in view.data and not view.data[RuntimeCheck.key]:
            why = "Docker does not answer"
        else:
            return self._audit(self.config, view, known)
        # A check pages for that already, so the audit is not overdue. It only has nothing to show.
        return {**without_ledger(known), "restart": None, "problem": not_audited(why)}


def deadline(known: Data) -> float | None:
    """When the audit is overdue unless it succeeds first. None while it owes no result."""
    return max(known["fresh"] + _MAX_AGE, known["owed"] + _PATIENCE) if "owed" in known else None


def _inputs(view: View) -> list[object]:
    return [view.data[GpuCheck.key]["at"], view.data.get(RuntimeCheck.key, {}).get("containers"), view.healthy]
