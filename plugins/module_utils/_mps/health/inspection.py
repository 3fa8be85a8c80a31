"""Looks inside a daemon that answers, for faults that would hit its next client."""

from __future__ import annotations

import re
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
    limits = [f"get_default_device_pinned_mem_limit {device}" for device in range(len(daemon.gpus))]
    first = control.ask(daemon.pipe_directory, ["get_server_list", "get_default_client_priority", *limits], timeout)
    listed, priority, *memory = first.lines
    servers = control.parse_pids(listed)
    fault = changed_default(first.default_percentage, priority, memory)
    if not servers:
        return Inspection(fault, [], [])
    ps, *states = control.ask(
        daemon.pipe_directory, ["ps", *(f"get_server_status {s}" for s in servers)], timeout
    ).lines
    if faulted := [server for server, state in zip(servers, states) if state == ["FAULT"]]:
        fault = (
            f"mps server {faulted[0]} is in FAULT and refuses new clients; "
            f"restart the containers attached to it, or {paths.DAEMON_UNIT}"
        )
    return Inspection(fault, servers, control.parse_ps(ps))


def changed_default(percentage: float, priority: list[str], memory: list[list[str]]) -> str | None:
    """A driver that does not know a question says so in words, which count as no change."""
    changes = [f"active thread percentage {percentage:g}"] if percentage != _FULL else []
    changes += [f"client priority {line}" for line in priority if re.fullmatch(r"[1-9]\d*", line)]
    changes += [
        f"memory limit {line} on device {device}"
        for device, lines in enumerate(memory)
        for line in lines
        if re.fullmatch(r"[1-9]\d* ?[A-Za-z]{0,3}", line)
    ]
    if not changes:
        return None
    return (
        f"mps control daemon's defaults were changed ({', '.join(changes)}), which limits later clients; "
        f"set them back, or restart {paths.DAEMON_UNIT}"
    )
