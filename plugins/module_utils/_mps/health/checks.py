"""The health checks. Checks of one type are reported as one, by the worst of them."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .. import capability, locks, paths
from ..adapters import control, docker, nvml, process
from ..config import Config
from ..errors import MpsError
from . import inspection, probe, stability, surroundings, toolkit
from .jobs import Data, Job, Result, View
from .proof_check import ProofCheck
from .status import (
    ACCELERATED_COMPUTE,
    CONTAINER_RUNTIME,
    IMPAIRED,
    INITIALIZING,
    INSUFFICIENT_DATA,
    OK,
    STALE_INTERVALS,
    Verdict,
)
from .status_file import MAINTENANCE

DRIVER_STARTING = "the NVIDIA driver is slow to answer, as when it starts without persistence mode"

_QUICK_NVML = 10.0


def registered(config: Config, site_checks: Sequence[dict[str, Any]]) -> list[Job]:
    if config.maintenance:
        return [MaintenanceCheck(config)]
    runtime = [RuntimeCheck(config)] if docker.is_installed() else []
    return [
        DaemonCheck(config),
        GpuCheck(config),
        ProofCheck(config),
        *runtime,
        *(SiteCheck(config, check) for check in site_checks),
    ]


def driver_in(data: Mapping[str, Data]) -> str | None:
    """The driver's version, as the check of the GPUs last read it."""
    fields = data.get(GpuCheck.key, {}).get("inventory")
    return nvml.Inventory(*fields).driver if fields else None


class DaemonCheck(Job):
    key = "daemon"
    type = ACCELERATED_COMPUTE

    def run(self, view: View) -> Result:
        started = time.monotonic()
        known = view.data.get(self.key, {})
        pipes = probe.Pipes.rolled_out(self.config.daemon.pipe_directory)
        verdict = probe.probe(pipes, self.config.thresholds.timeout)
        data: Data = {
            "latency": time.monotonic() - started,
            "log": stability.follow_log(known.get("log", {}), started),
            "attached": {pid: s for pid, s in known.get("attached", {}).items() if os.path.exists(f"/proc/{pid}")},
            "findings": surroundings.findings(),
        }
        fault = None
        if verdict.status == OK:
            try:
                inside = self._inspect(data)
                fault = surroundings.fault(pipes.daemon, driver_in(view.data)) or inside
            except control.ControlError as error:
                verdict = probe.verdict_for(error, pipes)
                # The probe has passed, and so would the gate's.
                fault = verdict.reason if verdict.status == IMPAIRED else None
        if verdict.status == INITIALIZING:
            # A start is no quiet period, or servers that die slowly would be starting for ever.
            data["log"]["last"] = started
            fault = stability.SERVERS_DIE if stability.servers_keep_dying(data["log"]) else None
        if stability.is_crash_loop(stability.crashes(), started) and not capability.missing_binaries():
            fault = stability.CRASH_LOOP
        if fault:
            return Result(Verdict(IMPAIRED, fault), data, deep=True)
        if verdict.status == INSUFFICIENT_DATA:
            # Contention is no failure, but it cannot stand in for an answer for ever.
            data["busy_since"] = known.get("busy_since", started)
            if started - data["busy_since"] < (STALE_INTERVALS - 2) * self.config.interval:
                return Result(None, data)
        return Result(verdict, data)

    def _inspect(self, data: Data) -> str | None:
        inside = inspection.inspect(self.config.daemon, self.config.thresholds.timeout)
        data["clients"] = len(inside.clients)
        data["attached"].update({str(client.pid): client.server for client in inside.clients})
        return inside.fault or (stability.SERVERS_DIE if stability.servers_keep_dying(data["log"]) else None)


class GpuCheck(Job):
    key = "gpus"
    type = ACCELERATED_COMPUTE
    intervals = 6
    timeout = nvml.TIMEOUT

    def run(self, view: View) -> Result:
        daemon, known, started = self.config.daemon, view.data.get(self.key, {}), time.monotonic()
        # A driver that was quick and now is silent may hang, or may only be cold. Meanwhile the host is not OK.
        inventory = nvml.read(timeout=_QUICK_NVML if known.get("quick") else self.timeout)
        if inventory.timed_out and known.get("quick"):
            return Result(Verdict(INITIALIZING, DRIVER_STARTING), {**known, "quick": False})
        faults = capability.unmet(inventory, daemon.gpus, capability.missing_binaries())
        not_exclusive = [
            f"{capability.describe(gpu)} is not in exclusive mode; restart {paths.DAEMON_UNIT} to set it"
            for gpu in inventory.gpus
            if daemon.exclusive_mode and gpu.uuid in daemon.gpus and gpu.compute_mode != nvml.EXCLUSIVE_PROCESS
        ]
        if not_exclusive and not faults and locks.is_held(paths.GPU_MODES_LOCK):
            # The daemon's unit is still waiting for the driver to take the mode.
            verdict = Verdict(INITIALIZING, DRIVER_STARTING)
        else:
            faults += not_exclusive
            verdict = Verdict(IMPAIRED, "; ".join(faults)) if faults else Verdict(OK)
        now = time.monotonic()
        data = {"inventory": inventory, "at": now, "quick": not faults and now - started < _QUICK_NVML / 2}
        return Result(verdict, data, deep=True, certain=inventory.timed_out)


class RuntimeCheck(Job):
    key = "runtime"
    type = CONTAINER_RUNTIME
    timeout = 10.0

    def run(self, view: View) -> Result:  # noqa: ARG002
        try:
            if (state := docker.unit_state(self.timeout)) != "active":
                return Result(Verdict(IMPAIRED, f"{docker.UNIT} is {state}; see systemctl status {docker.UNIT}"), {})
            checksum = docker.listing_checksum(self.timeout)
        except MpsError as error:
            return Result(Verdict(IMPAIRED, str(error)), {})
        fault = toolkit.follow()
        verdict = Verdict(IMPAIRED, fault) if fault else Verdict(OK)
        return Result(verdict, {"containers": checksum}, deep=True)


class SiteCheck(Job):
    """A command in Nagios's manner. Its warning leaves the host OK, with the reason."""

    timeout = 10.0

    def __init__(self, config: Config, check: dict[str, Any]) -> None:
        super().__init__(config)
        self.key = self.type = check["type"]
        self._argv = check["argv"]

    def run(self, view: View) -> Result:  # noqa: ARG002
        try:
            finished = process.run(self._argv, self.timeout)
        except OSError as error:
            return Result(Verdict(INSUFFICIENT_DATA, f"the check's program cannot be run ({error.strerror})"))
        if finished.status == 0:
            return Result(Verdict(OK))
        reason = finished.output.strip().partition("\n")[0] or f"the check exited with status {finished.status}"
        return Result(Verdict({1: OK, 2: IMPAIRED}.get(finished.status, INSUFFICIENT_DATA), reason))


class MaintenanceCheck(Job):
    """Stands in for all others, which would page, and would hold the driver open while it is being replaced."""

    key = "maintenance"
    type = ACCELERATED_COMPUTE

    def run(self, view: View) -> Result:  # noqa: ARG002
        return Result(Verdict(INITIALIZING, MAINTENANCE))
