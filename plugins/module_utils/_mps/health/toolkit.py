"""Whether Docker can give a container a GPU. It looks for the container toolkit's hook once, as it starts."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from .. import documents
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
_NO_DRIVER = "could not select device driver"


def unmet() -> list[str]:
    """The unmet condition, if any, with how to meet it. A host without Docker needs no toolkit."""
    return [MISSING] if docker.is_installed() and not _is_installed() else []


def follow() -> str | None:
    """The fault of a running Docker."""
    return judge(_docker_started(), installed=_is_installed())


def judge(started: int | None, *, installed: bool, root: str = "") -> str | None:
    """Notes whether this start of Docker had the hook, in a document that outlasts failed checks and maintenance."""
    document = documents.ENGINE.under(root)
    known = document.recall()
    had_it = known.get("had_hook") if started is not None and known.get("started") == started else installed
    if known.get("started") != started:
        # A full /run is no fault of Docker's.
        with suppress(OSError):
            document.save({"started": started, "had_hook": had_it})
    return MISSING if not installed else None if had_it else TOO_LATE


def with_remedy(error: str) -> str:
    """Docker's error at a container's start, with the remedy if it says that Docker has found no hook."""
    if _NO_DRIVER not in error:
        return error
    return f"{error.rstrip('.')}. Docker looks for {HOOK} only as it starts, so restart Docker once that is installed"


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
