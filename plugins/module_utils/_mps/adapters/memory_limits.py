"""Reads and sets the driver's hard limit on a cgroup's GPU memory. NVML can hang, so a child process calls it."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import MpsError
from . import memory_limits_child, nvml, process


class Limit(NamedTuple):
    """`cgroup` is the whole path of its directory."""

    gpu: str
    cgroup: str
    mib: int


def read(limits: Sequence[Limit]) -> list[int | None]:
    """The MiB in force in the place of each, or None where NVML does not tell. Any user may ask."""
    finished = process.run(_command("read", limits), nvml.TIMEOUT)
    try:
        found: list[int | None] = json.loads(finished.output.rpartition("\n")[2])
    except ValueError:
        raise MpsError("NVML crashed") from None
    return found


def write(limits: Sequence[Limit]) -> None:
    """Only `read` tells whether it worked. NVML's errors go to the journal.

    The driver asks for a privilege that the reporter's sandbox lacks, so systemd runs this one call outside it.
    """
    properties = ("Type=oneshot", f"TimeoutStartSec={nvml.TIMEOUT:g}", "SyslogIdentifier=mps-health")
    quiet = ("SyslogLevel=notice", "LogLevelMax=notice")
    unit = ["systemd-run", "--quiet", "--collect", *(f"--property={p}" for p in (*properties, *quiet))]
    process.run([*unit, *_command("write", limits)], 2 * nvml.TIMEOUT)


def _command(action: str, limits: Sequence[Limit]) -> list[str]:
    words = [str(field) for limit in limits for field in limit]
    return [sys.executable, "-ISB", os.path.abspath(memory_limits_child.__file__), action, *words]
