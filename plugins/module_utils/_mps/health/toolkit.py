"""Whether Docker can give a container a GPU. It looks for the container toolkit's hook once, as it starts."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..adapters import docker, process

HOOK = "nvidia-container-runtime-hook"
MISSING = (
    f"Docker cannot give a container a GPU, since {HOOK} is not installed; "
    f"install the NVIDIA container toolkit (nvidia-container-toolkit), then restart {docker.UNIT}"
)
TOO_LATE = f"Docker cannot give a container a GPU, since it started before {HOOK} was installed; restart {docker.UNIT}"

# From this release on, Docker also serves a request for GPUs through CDI, which needs only the other hook.
_FIRST_WITH_CDI = (29, 2)
_CDI_HOOK = "nvidia-cdi-hook"
_PID_FILE = "/var/run/docker.pid"
_TIMEOUT = 10.0


def unmet() -> list[str]:
    """The unmet condition, if any, with how to meet it. A host without Docker needs no toolkit."""
    return [MISSING] if docker.is_installed() and not _is_installed() else []


def follow(known: Sequence[Any] | None) -> tuple[str | None, list[Any]]:
    """The fault of a running Docker, and what to pass as `known` next time: its start, and whether it had the hook."""
    started, installed = _docker_started(), _is_installed()
    had_it = known[1] if known and started is not None and known[0] == started else installed
    return MISSING if not installed else None if had_it else TOO_LATE, [started, had_it]


def _is_installed() -> bool:
    if process.find(HOOK):
        return True
    if not (process.find(_CDI_HOOK) and (engine := process.find("dockerd"))):
        return False
    version = re.search(r"(\d+)\.(\d+)", process.run([engine, "--version"], _TIMEOUT).output)
    return version is not None and (int(version[1]), int(version[2])) >= _FIRST_WITH_CDI


def _docker_started() -> int | None:
    with suppress(OSError):
        return os.stat(_PID_FILE).st_mtime_ns
    return None
