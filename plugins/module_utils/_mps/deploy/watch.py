"""Watches the containers that a deploy has started, and says which have failed."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..adapters import docker, docker_types
from ..errors import MpsError
from ..ledger.holders import Container
from . import deployed
from .step import Step

_POLL = 0.1
_PROGRAM = ("image", "entrypoint", "command")
_LOG_LINES = 20
_LOG_CHARACTERS = 4000


def judge(
    steps: Sequence[Step],
    existing: Mapping[str, Container],
    outcome: Mapping[str, Any],
    min_uptime: float,
    keep_alive: Callable[[], None],
) -> tuple[list[str], dict[str, dict[str, str] | None]]:
    """A sentence for each failure, and the record of each container that passed."""
    failures = []
    passed: dict[str, dict[str, str] | None] = {}
    proven = set()
    for step in steps:
        container, seen = existing.get(step.name), outcome["seen"].get(step.name)
        if step.name in outcome["errors"]:
            details = docker.inspect(container.id) if container else None
            failures.append(f"{step.name}: {outcome['errors'][step.name]}{_logs(details)}")
        elif not seen and step.name in outcome["seen"] and _must_stay_up(step, outcome):
            # With auto_remove, a container can be gone before docker_container has looked at it.
            failures.append(f"{step.name} exited at once.")
        elif not seen:
            passed[step.name] = None
        elif container and container.id != seen[0]:
            failures.append(f"{step.name} was replaced by someone else meanwhile. Deploy again.")
        else:
            # A further copy of a program that has just stayed up gets one look, unless it replaces a container.
            program = str([step.options.get(key) for key in _PROGRAM])
            is_copy = program in proven and not (step.replace or step.leftover)
            details, fault = _Watch(step, outcome, 0 if is_copy else min_uptime).until_decided(seen[0], keep_alive)
            if step.name in outcome["started"]:
                proven.add(program)
            if fault:
                failures.append(f"{step.name} {fault}.{_logs(details)}")
            elif details:
                spec = step.spec if deployed.witness_of(details) == seen else ""
                passed[step.name] = deployed.record(spec, step.options["state"], details)
    return failures, passed


class _Watch:
    """Judges one container. Only a replacement waits for its health check, since only it has something to lose."""

    def __init__(self, step: Step, outcome: Mapping[str, Any], min_uptime: float) -> None:
        self._step = step
        self._fresh = step.name in outcome["started"]
        self._replaces = step.replace or step.leftover
        self._must_stay_up = _must_stay_up(step, outcome)
        self._min_uptime = min_uptime

    def until_decided(
        self, container: str, keep_alive: Callable[[], None]
    ) -> tuple[docker_types.Container | None, str | None]:
        # The wall clock may step back while we wait.
        latest = time.monotonic() + self._min_uptime
        while (details := docker.inspect(container)) and self._step.should_run:
            if fault := self._fault(details):
                return details, fault
            young = self._fresh and time.monotonic() < latest and time.time() - details.started_at < self._min_uptime
            undecided = self._replaces and details.health == "starting"
            if details.status != "running" or not (young or undecided):
                break
            keep_alive()
            time.sleep(_POLL)
        return details, "exited at once" if details is None and self._must_stay_up else None

    def _fault(self, details: docker_types.Container) -> str | None:
        if details.status == "restarting" or (self._fresh and details.restart_count):
            return "keeps exiting"
        if not details.running and (details.exit_code or self._must_stay_up):
            return f"exited at once with status {details.exit_code}"
        if details.health == "unhealthy" and details.running and self._fresh:
            return "failed its health check"
        return None


def _must_stay_up(step: Step, outcome: Mapping[str, Any]) -> bool:
    return step.should_run and step.flag("detach", default=True) and step.name in outcome["was_running"]


def _logs(details: docker_types.Container | None) -> str:
    try:
        tail = docker.log_tail(details, _LOG_LINES).strip()[-_LOG_CHARACTERS:] if details else ""
    except MpsError:
        # Some log drivers cannot be read back.
        tail = ""
    return f" Its last log lines:\n{tail}" if tail else ""
