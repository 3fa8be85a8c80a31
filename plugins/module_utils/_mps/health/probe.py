"""One probe of the control daemon, along the path that CUDA clients take."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from .. import paths
from ..adapters import control
from ..clock import Clock
from . import server_start
from .status import IMPAIRED, INSUFFICIENT_DATA, OK, Verdict, tidy

CUDA_DEFAULT_DIRECTORY = "/tmp/nvidia-mps"  # noqa: S108
_CUDA_DEFAULT_LOGS = "/var/log/nvidia-mps"


class Control(Protocol):
    """The part of adapters.control that a probe uses."""

    def ping(self, directory: str, timeout: float, since: float | None = None) -> list[str]: ...


class Pipes(NamedTuple):
    """Where the daemon listens, where its clients look for it, and its log."""

    daemon: str
    clients: str
    log: str = os.devnull

    @classmethod
    def rolled_out(cls, pipe_directory: str) -> Pipes:
        return cls(pipe_directory, paths.CLIENTS, paths.DAEMON_LOG)

    @classmethod
    def by_hand(cls, pipe_directory: str | None) -> Pipes:
        directory = pipe_directory or os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or CUDA_DEFAULT_DIRECTORY
        logs = os.environ.get("CUDA_MPS_LOG_DIRECTORY") or _CUDA_DEFAULT_LOGS
        return cls(directory, directory, f"{logs}/control.log")


def probe(pipes: Pipes, timeout: float, daemon: Control = control, clock: Clock = time) -> Verdict:
    """Asks the daemon once. It is INSUFFICIENT_DATA while others keep it busy, INITIALIZING while a server starts."""
    try:
        stray = _ask_as_client(pipes, timeout, daemon, clock)
    except control.ControlError as error:
        return verdict_for(error, pipes)
    if stray:
        return Verdict(IMPAIRED, tidy(f'mps control daemon probe failed (exit 0, output "{" ".join(stray)}")'))
    return Verdict(OK) if stray is not None and _is_one_socket(pipes) else _unreachable(pipes)


def verdict_for(error: control.ControlError, pipes: Pipes) -> Verdict:
    if isinstance(error, (control.SilentError, control.BusyError)) and (waiting := server_start.verdict(pipes.log)):
        return waiting
    status = INSUFFICIENT_DATA if isinstance(error, control.BusyError) else IMPAIRED
    return Verdict(status, tidy(f"mps control daemon probe {error}"))


def _ask_as_client(pipes: Pipes, timeout: float, daemon: Control, clock: Clock) -> list[str] | None:
    """What the daemon says besides its answer, or None if it runs but clients cannot reach it."""
    started = clock.monotonic()
    with suppress(control.AbsentError):
        return daemon.ping(pipes.clients, timeout)
    # Root has a socket of its own. An answer there tells a dead daemon from one that clients cannot reach.
    daemon.ping(pipes.daemon, timeout, started)
    # A daemon that is starting answers a moment before its unit opens it to clients.
    while not os.path.isdir(pipes.clients) and clock.monotonic() < started + timeout / 2:
        clock.sleep(0.02)
    with suppress(control.AbsentError):
        return daemon.ping(pipes.clients, timeout, started)
    return None


def _is_one_socket(pipes: Pipes) -> bool:
    """Whether the clients' name and the daemon's own, which its servers use, lead to one socket that all may use."""
    try:
        own, clients = os.stat(f"{pipes.daemon}/control"), os.stat(f"{pipes.clients}/control")
        directory = os.stat(pipes.clients)
    except OSError:
        return False
    # Root connects whatever the modes, but a container's other users do not.
    open_to_all = pipes.daemon == pipes.clients or bool(own.st_mode & stat.S_IWOTH and directory.st_mode & stat.S_IXOTH)
    return stat.S_ISSOCK(own.st_mode) and os.path.samestat(own, clients) and open_to_all


def _unreachable(pipes: Pipes) -> Verdict:
    return Verdict(
        IMPAIRED,
        f"mps control daemon answers, but the clients' socket {pipes.clients}/control is gone or stale, "
        f"so new clients would run without limits; restart the daemon ({paths.DAEMON_UNIT})",
    )
