"""Looks inside a daemon that answers, for faults that would hit its next client."""

from __future__ import annotations

from typing import NamedTuple

from .. import paths
from ..adapters import control
from ..config import Daemon

_FULL = 100


class Inspection(NamedTuple):
    fault: str | None
    servers: list[int]
    clients: list[control.Client]


def inspect(daemon: Daemon, timeout: float) -> Inspection:
    defaults, servers = control.overview(daemon.pipe_directory, len(daemon.gpus), timeout)
    fault = changed_default(defaults)
    if not servers:
        return Inspection(fault, [], [])
    faulted, clients = control.server_states(daemon.pipe_directory, servers, timeout)
    if faulted:
        fault = (
            f"mps server {faulted[0]} is in FAULT and refuses new clients; "
            f"restart the containers attached to it, or {paths.DAEMON_UNIT}"
        )
    return Inspection(fault, servers, clients)


def changed_default(defaults: control.Defaults) -> str | None:
    """The reason to give if any default is not the daemon's own."""
    changes = [f"active thread percentage {defaults.percentage:g}"] if defaults.percentage != _FULL else []
    changes += [f"client priority {defaults.priority}"] if defaults.priority else []
    changes += [f"memory limit {limit} on device {device}" for device, limit in defaults.memory_limits.items()]
    if not changes:
        return None
    return (
        f"mps control daemon's defaults were changed ({', '.join(changes)}), which limits later clients; "
        f"set them back, or restart {paths.DAEMON_UNIT}"
    )
