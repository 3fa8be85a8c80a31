"""Tells whether a container that should run does. Pure rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..adapters.docker_types import Container
from ..deploy.entry import RUNNING_STATES
from .findings import DOWN, UNHEALTHY, Found

_KEEPS_RESTARTING = 2
# The statuses of an end by SIGKILL and by SIGTERM, which are the signals of `docker stop`.
_STOPPED = (137, 143)
# How long a container must stay up for its restarts to be forgotten: twice its last run, within these bounds.
_LEAST_CALM, _MOST_CALM = 15.0, 300.0


class Crashes(NamedTuple):
    """Docker's count of a container's restarts never falls, so `recent` has those that belong together."""

    counted: int = 0
    started_at: float = 0.0
    recent: int = 0
    calm: float = _LEAST_CALM

    def after(self, container: Container, wall: float) -> Crashes:
        # A start by hand resets Docker's count.
        before = self if container.restart_count >= self.counted else Crashes()
        new = container.restart_count - before.counted
        recent, calm = before.recent + new, before.calm
        if new and before.started_at:
            run = (container.started_at - before.started_at) / new
            recent, calm = (recent, max(_LEAST_CALM, 2 * run)) if 2 * run <= _MOST_CALM else (1, _LEAST_CALM)
        if container.status == "running" and wall - container.started_at > calm:
            # The next restart may still turn out to be the second of a slow series.
            recent = min(recent, int(wall - container.started_at <= _MOST_CALM / 2))
        return Crashes(container.restart_count, container.started_at, recent, calm)


def judge(container: Container, state: str | None, crashes: Crashes) -> dict[str, str]:
    """Reasons by kind. `state` is its entry's, and None for a container that a task of the user's has made."""
    logs = f"see docker logs {container.name}"
    if container.running and crashes.recent >= _KEEPS_RESTARTING:
        return {DOWN: f"it keeps exiting, and Docker keeps restarting it; {logs}"}
    if container.status == "paused" and state in {None, *RUNNING_STATES}:
        return {DOWN: f"it is paused; run docker unpause {container.name}"}
    if container.status == "running" and container.health == "unhealthy":
        return {UNHEALTHY: f"its health check fails; {logs}, and the check's output in docker inspect"}
    if container.running or not should_run(container, state):
        return {}
    if container.error or not container.started_at:
        # Docker's error can quote the container's command or variables, and any user may read a finding.
        return {DOWN: f"it could not be started; see the error in docker inspect {container.name}, and deploy again"}
    return {DOWN: f"it has exited with status {container.exit_code}; {logs}, and deploy it again or remove it"}


def should_run(container: Container, state: str | None) -> bool:
    """For one that does not run."""
    if container.auto_remove or container.status == "removing" or state not in {None, *RUNNING_STATES}:
        return False
    if container.error:
        return True
    is_service = container.restart_policy.name in {"always", "unless-stopped"}
    was_stopped = container.exit_code in _STOPPED and not (container.oom_killed or container.is_out_of_retries)
    if state is None and (is_service or was_stopped or not container.started_at):
        # Docker would have restarted a service that nobody stopped, and a stop may be what the user's task wants.
        return False
    return is_service or container.exit_code != 0 or not container.started_at


def serving(containers: Iterable[Container], seen: Iterable[Found]) -> dict[str, bool]:
    """Whether each can take work, by name. `seen` also has what a change excuses, since that takes no work either."""
    ailing = {each.container for each in seen}
    return {
        c.name: c.status == "running" and c.health in {None, "healthy"} and c.name not in ailing for c in containers
    }
