"""The reporter as the next owner: it settles what a killed deploy has left, and starts the containers that we owe."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from .. import paths
from ..adapters import docker
from ..errors import MpsError
from ..health import proofs
from ..health.checks import RuntimeCheck
from ..health.jobs import Job, Result, View

_PAUSE = 2.0


class Takeover(Job):
    key = "takeover"

    def is_wanted(self, view: View) -> bool:
        known = view.data.get(self.key, {})
        if 0 <= time.monotonic() - known.get("at", -_PAUSE) < _PAUSE:
            return False
        is_owed = os.path.exists(paths.SUSPENDED) and view.healthy and not self.config.maintenance
        has_records = os.path.isdir(paths.CHANGES) and bool(os.listdir(paths.CHANGES))
        return is_owed or has_records or bool(known.get("said")) or known.get("containers") != _containers(view)

    def run(self, view: View) -> Result:
        try:
            lines = self._take_over(may_resume=view.healthy and not self.config.maintenance)
        except (MpsError, OSError) as error:
            lines = [f"Open changes could not be looked at: {error}"]
        # Under systemd this is the journal. A failure that lasts is said once.
        said = view.data.get(self.key, {}).get("said", [])
        sys.stdout.write("".join(f"{line}\n" for line in lines if line not in said))
        return Result(data={"at": time.monotonic(), "containers": _containers(view), "said": lines})

    def _take_over(self, *, may_resume: bool) -> list[str]:
        if not docker.is_running():
            return []
        # Most ticks have no such work, and need not pay for these imports.
        from ..deploy import recovery, suspended
        from ..deploy.system import System
        from ..locks import BusyError, host_lock

        system = System()
        lines: list[str] = []
        with system.name_locks() as held:
            for change in recovery.take_over(system, held):
                lines += [change.complaint()] if change.error else map(change.describe, change.names)
        if may_resume and suspended.ids():
            # A rollout holds the proof's lock while it wants them stopped, and a proof may be using their room.
            with suppress(BusyError), host_lock(wait=0):
                if not proofs.is_under_way():
                    lines += suspended.resume(system, retry=True)
        return lines


def _containers(view: View) -> object:
    """A container that was parked without a record shows only in Docker's list."""
    return view.data.get(RuntimeCheck.key, {}).get("containers")
