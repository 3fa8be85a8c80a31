"""Watches containers until each has stayed up and is healthy, or one has failed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import MpsError
from ..ledger.holders import Container
from . import redaction
from .system import System

# How long a container must run before Docker itself counts its start as a success.
MIN_UPTIME = 10.0

_POLL = 0.1
_POLL_PER_CONTAINER = 0.01
_LOG_LINES = 20
_LOG_CHARACTERS = 4000
_CHECK_CHARACTERS = 300


class Watch(NamedTuple):
    """`container` is as it was when the watch began. A job is watched to its end.

    Unless it `must_stay_up`, a container may also end with status 0. `patience` bounds the wait for its health check.
    """

    container: Container
    min_uptime: float = 0.0
    must_stay_up: bool = False
    is_job: bool = False
    patience: float | None = None


class FailedError(MpsError):
    """`faults` says, by name, what is wrong with each container that failed. `logs` has a paragraph for each."""

    def __init__(self, faults: dict[str, str], logs: list[str]) -> None:
        super().__init__("; ".join(f"{name} {fault}" for name, fault in faults.items()))
        self.faults = faults
        self.logs = logs


def until_well(system: System, watches: Sequence[Watch]) -> None:
    """The watches overlap, and the first failure ends them all."""
    began, wall = system.clock.monotonic(), system.clock.time()
    while watches:
        waited = system.clock.monotonic() - began
        seen = [(watch, system.inspect(watch.container.id)) for watch in watches]
        faults = {
            watch.container.name: fault
            for watch, now in seen
            if (fault := _fault(watch, now, waited) if now else _fault_of_removed(system, watch))
        }
        if faults:
            tails = (_logs(system, now) for watch, now in seen if now and watch.container.name in faults)
            raise FailedError(faults, list(filter(None, tails)))
        # The wall clock is read once, since it may step while we wait.
        if not any(now and _is_undecided(w, now, max(0, wall - w.container.started_at) + waited) for w, now in seen):
            return
        system.clock.sleep(max(_POLL, _POLL_PER_CONTAINER * len(watches)))


def has_stayed_up(container: Container, wall: float) -> bool:
    """Whether one look is enough to pass it."""
    watch = Watch(container, MIN_UPTIME, must_stay_up=True)
    return not _fault(watch, container, 0) and not _is_undecided(watch, container, wall - container.started_at)


def _fault(watch: Watch, now: Container, waited: float) -> str | None:
    if now.status == "restarting" or now.restart_count > watch.container.restart_count:
        return "keeps exiting"
    if not now.running:
        return _exit(watch, now.exit_code)
    if now.health == "unhealthy" and now.status == "running" and not watch.is_job:
        said = " ".join(redaction.hide(now.health_output, now.access.env.items()).split())[:_CHECK_CHARACTERS]
        return "failed its health check" + (f', which said "{said}"' if said else "")
    if now.health == "starting" and watch.patience and waited > watch.patience:
        return f"did not become healthy within its healthy_wait_timeout of {watch.patience:g}s"
    return None


def _fault_of_removed(system: System, watch: Watch) -> str | None:
    status = system.docker.last_exit_code(watch.container.id) if watch.container.auto_remove else None
    return "was removed" if status is None else _exit(watch, status)


def _exit(watch: Watch, status: int) -> str | None:
    if status or watch.must_stay_up:
        return f"{'ended' if watch.is_job else 'exited at once'} with status {status}"
    return None


def _is_undecided(watch: Watch, now: Container, uptime: float) -> bool:
    # One that Docker has had to restart may be between two crashes.
    needed = max(watch.min_uptime, MIN_UPTIME if now.restart_count else 0)
    return now.status == "running" and (watch.is_job or uptime < needed or now.health == "starting")


def _logs(system: System, container: Container) -> str:
    try:
        tail = system.docker.log_tail(container, _LOG_LINES)
    except MpsError:
        # Some log drivers cannot be read back.
        return ""
    tail = redaction.hide(tail, container.access.env.items()).strip()[-_LOG_CHARACTERS:]
    return f"The last log lines of {container.name}:\n{tail}" if tail else ""
