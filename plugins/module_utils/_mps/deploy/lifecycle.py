"""Starts and stops one container. Every start of an MPS container asks the gate, and every stop drains first."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ..adapters.docker import NotFoundError
from ..adapters.docker_types import RestartPolicy
from ..errors import MpsError
from ..health import toolkit
from ..ledger.holders import Container
from . import redaction
from .system import System


class GateClosedError(MpsError):
    """The text is the gate's reason."""


class Stopping(NamedTuple):
    """How to stop a container. By default with its own grace period and stop signal."""

    seconds: int | None = None
    signal: str | None = None


BY_DEFAULT = Stopping()


def pass_gate(system: System) -> None:
    if reason := system.why_closed():
        raise GateClosedError(reason)


def start(system: System, container: Container) -> None:
    _admit(system, container)
    with _hiding(container):
        system.docker.start(container.id)


def stop(system: System, container: Container, how: Stopping = BY_DEFAULT) -> list[str]:
    """Returns a warning for each client that could not be drained."""
    warnings = _drain(system, container)
    with suppress(NotFoundError):
        system.docker.stop(container.id, how.seconds, how.signal)
    return warnings


def restart(system: System, container: Container, how: Stopping = BY_DEFAULT) -> list[str]:
    """Starts it anew, whether it runs or not. Returns the warnings of the drain."""
    if container.running:
        _admit(system, container)
    if container.running and container.auto_remove:
        # A stop would remove it.
        warnings = _drain(system, container)
        with _hiding(container):
            system.docker.restart(container.id, how.seconds)
        return warnings
    warnings = stop(system, container, how) if container.running else []
    start(system, container)
    return warnings


def set_aside(system: System, container: Container, name: str) -> None:
    """Takes a stopped container's name, and its restart policy, with which a boot would start it beside another."""
    # Docker neither starts nor updates a container that it has tried to remove.
    if container.restart_policy != RestartPolicy() and container.status not in {"dead", "removing"}:
        system.docker.set_restart_policy(container.id, RestartPolicy())
    system.docker.rename(container.id, name)


def _admit(system: System, container: Container) -> None:
    """An MPS container needs an open gate, and a GPU that has not failed its proof."""
    if container.share and container.is_mps:
        if reason := system.closed_gpus().get(container.share.gpus[0]):
            raise GateClosedError(reason)
        pass_gate(system)


def _drain(system: System, container: Container) -> list[str]:
    return system.drain(container) if container.is_mps and container.running else []


@contextmanager
def _hiding(container: Container) -> Iterator[None]:
    """The runtime's errors can quote the container's variables."""
    try:
        yield
    except MpsError as error:
        raise MpsError(toolkit.with_remedy(redaction.hide(str(error), container.access.env.items()))) from None
