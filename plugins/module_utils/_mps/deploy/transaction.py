"""Changes containers so that there is a way back: the old one is parked, not removed, until the new one has run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import config
from ..adapters import docker
from ..errors import MpsError
from ..ledger import holders
from ..ledger.holders import PARKED, Container
from ..ledger.share import NVIDIA_MPS
from . import booking, deployed, drain, watch
from .step import Step


def pass_gate(steps: Sequence[Step]) -> None:
    """Again, since the plan may be minutes old."""
    starting = [s.name for s in steps if s.after and s.after.mode == NVIDIA_MPS and (s.replace or s.should_run)]
    if starting and (reason := booking.why_not_green(config.require())):
        raise MpsError(f"{', '.join(starting)} left as it was: {reason}")


def make_way(steps: Sequence[Step]) -> dict[str, Any]:
    """Drain and stop the steps' containers, and park those that are to be replaced."""
    pass_gate(steps)
    existing = _by_name()
    warnings = []
    was_running = []
    for step in steps:
        container, parked = existing.get(step.name), existing.get(step.name + PARKED)
        for found in filter(None, (parked, container)):
            warnings += _stop(found, step)
        if parked or (container and container.running):
            was_running.append(step.name)
        if step.replace and container and _outlives_its_stop(container):
            if parked:
                # A killed run left both. The parked one is the last that is known to work.
                docker.remove(container.id)
            else:
                docker.rename(container.id, step.name + PARKED)
    return {"was_running": was_running, "warnings": warnings}


def _outlives_its_stop(container: Container) -> bool:
    details = docker.inspect(container.id)
    return details is not None and not (details.auto_remove and container.running)


def settle(
    steps: Sequence[Step],
    outcome: Mapping[str, Any],
    min_uptime: float,
    keep_alive: Callable[[], None],
) -> None:
    """Watch the new containers. If all are well, drop the parked ones; else put those back and fail.

    `outcome` has docker_container's `errors` and what it has `seen` by name, and names those that it `started` and
    that `was_running`.
    """
    existing = _by_name()
    failures, passed = watch.judge(steps, existing, outcome, min_uptime, keep_alive)
    parked = [(step, existing[step.name + PARKED]) for step in steps if step.name + PARKED in existing]
    if failures and parked:
        raise MpsError("\n".join([*failures, *_put_back(parked, existing, outcome["was_running"])]))
    for step, old in parked:
        # It runs only if Docker restarted it after a deploy was killed.
        _stop(old, step)
        docker.remove(old.id, volumes=not step.flag("keep_volumes", default=True))
    deployed.update(passed)
    if failures:
        raise MpsError("\n".join(failures))


def _put_back(
    parked: Sequence[tuple[Step, Container]], existing: Mapping[str, Container], was_running: Sequence[str]
) -> list[str]:
    # Every new one goes first, since the old ones need their room back.
    notes = []
    for step, _old in parked:
        if new := existing.get(step.name):
            notes += _stop(new, step)
            docker.remove(new.id)
    for step, old in parked:
        try:
            docker.rename(old.id, step.name)
            if step.name in was_running:
                docker.start(old.id)
            notes.append(f"The previous {step.name} was put back.")
        except MpsError as error:
            notes.append(f"The previous {step.name} is kept, but could not be started. {error}")
    return notes


def _by_name() -> dict[str, Container]:
    return {container.name: container for container in holders.containers()}


def _stop(container: Container, step: Step) -> list[str]:
    """As docker_container would, but drained first."""
    timeout = step.options.get("stop_timeout")
    seconds = None if timeout is None else int(float(timeout))
    if not any(step.flag(spelling, default=False) for spelling in ("force_kill", "forcekill")):
        return drain.stop(container, seconds)
    return drain.stop(container, seconds, str(step.options.get("kill_signal") or "KILL"))
