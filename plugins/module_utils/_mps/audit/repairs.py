"""Brings containers back under their limits once the daemon is healthy. Only those with a Docker restart policy."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence

from .. import paths
from ..deploy import deployed, lifecycle, restarts
from ..deploy.system import System
from ..errors import MpsError
from ..ledger.holders import Container, base_name
from .findings import ESCAPED, SERVER_LOST

MAX_RESTARTS = 3

_HOUR = 3600
# Our mounts, the device nodes, and the names in the CDI specification that the toolkit writes anew at each boot.
_LATE_AT_BOOT = (paths.RUN, "/dev/nvidia", "nvidia.com/gpu")
_CURABLE = (ESCAPED, SERVER_LOST)


class Restarts:
    """Picks one container at a time. The finding announces the restart, and the next audit carries it out."""

    def __init__(self, history: Mapping[str, list[float]], now: float) -> None:
        recent = {name: [then for then in times if now - then < _HOUR] for name, times in history.items()}
        self.history = {name: times for name, times in recent.items() if times}
        self._now = now
        self._chosen: str | None = None

    def choose(self, found: Sequence[tuple[Container, Mapping[str, str]]]) -> list[str] | None:
        for container, kinds in found:
            if self._is_spent(container) or not any(kind in _CURABLE for kind in kinds):
                continue
            if _has_restart_policy(container) and container.status == "running":
                self._chosen = container.name
                self.history.setdefault(container.name, []).append(self._now)
                return [container.id, str(container.started_at)]
        return None

    def remark(self, container: Container, kind: str) -> str:
        if kind in _CURABLE and container.name == self._chosen:
            return f" (restarting it now, {len(self.history[container.name])} of {MAX_RESTARTS} in an hour)"
        if kind in _CURABLE and self._is_spent(container):
            return f" ({MAX_RESTARTS} restarts within an hour did not help)"
        return ""

    def _is_spent(self, container: Container) -> bool:
        return len(self.history.get(container.name, [])) >= MAX_RESTARTS


def restart(chosen: Sequence[str]) -> None:
    container_id, started_at = chosen
    system = System()
    container = system.inspect(container_id)
    # Someone may have stopped or restarted it since.
    if container and container.running and str(container.started_at) == started_at:
        try:
            restarts.start_anew(system, container)
        except lifecycle.GateClosedError as error:
            sys.stdout.write(f"Did not restart {container.name}: {error}\n")


def revive(containers: Sequence[Container]) -> None:
    """Docker tries once to start a container whose mount or device is missing, and then gives up."""
    for container in containers:
        if container.running or not container.share or base_name(container.name) != container.name:
            continue
        if not _has_restart_policy(container) or deployed.is_meant_to_rest(container.name):
            continue
        if any(name in container.error for name in _LATE_AT_BOOT):
            try:
                if restarts.start_anew(System(), container):
                    sys.stdout.write(f"Started {container.name}, which could not start without the MPS daemon.\n")
            except MpsError as error:
                sys.stdout.write(f"Could not start {container.name}. {error}\n")


def _has_restart_policy(container: Container) -> bool:
    return container.restart_policy.name != "no"
