"""When the reporter audits the containers."""

from __future__ import annotations

import time

from ..errors import MpsError
from ..health.checks import GpuCheck, RuntimeCheck
from ..health.jobs import Data, Job, Result, View
from ..health.status import SEVERAL, finding

UNAUDITED = "UNAUDITED"

_PATIENCE = 50


class Audit(Job):
    """Runs after each look at the GPUs, and when the containers or the host's health have changed."""

    key = "audit"

    def is_wanted(self, view: View) -> bool:
        known = view.data.get(self.key, {})
        return bool(view.data.get(GpuCheck.key)) and (
            known.get("inputs") != _inputs(view) or bool(known.get("restart"))
        )

    def run(self, view: View) -> Result:
        started = time.monotonic()
        known = view.data.get(self.key, {})
        # Most ticks have no audit, and need not pay for these imports.
        from . import containers

        try:
            data = containers.audit(self.config, view, known)
        except Exception as error:  # noqa: BLE001 (without its inputs noted, the audit would be wanted again at once)
            data = failed(known, str(error) if isinstance(error, MpsError) else repr(error), started)
        return Result(data={**data, "inputs": _inputs(view), "at": started})


def failed(known: Data, why: str, now: float) -> Data:
    """What could not be looked at again is not thereby mended, and a lasting blindness must alert as a fault would."""
    problem = f"the containers were not audited: {why}"
    since = known.get("failing_since", now)
    findings = [found for found in known.get("findings", []) if found["kind"] != UNAUDITED]
    if now - since >= _PATIENCE:
        findings.append(finding(SEVERAL, UNAUDITED, problem))
    return {**known, "restart": None, "problem": problem, "failing_since": since, "findings": findings}


def _inputs(view: View) -> list[object]:
    return [view.data[GpuCheck.key]["at"], view.data.get(RuntimeCheck.key, {}).get("containers"), view.healthy]
