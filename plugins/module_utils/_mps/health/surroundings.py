"""Faults around a daemon that answers root well: closed directories, another /dev/shm, and someone else's daemon."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from .. import capability, paths
from ..adapters import control
from .probe import CUDA_DEFAULT_DIRECTORY
from .status import SEVERAL, finding

FOREIGN_DAEMON = "FOREIGN_DAEMON"
SHM_LOST = (
    f"the shared /dev/shm at {paths.SHM} was unmounted, so new containers would not share the daemon's; "
    "roll out with mps_host_allow_disruption: true"
)


def fault(pipe_directory: str, driver: str | None) -> str | None:
    """Why a new client would fail although a probe passes. An unknown driver counts as one that needs /dev/shm."""
    closed = closed_above(f"{pipe_directory}/control")
    if closed is None and capability.needs_shared_shm(driver):
        if has_lost_shm(pipe_directory):
            return SHM_LOST
        closed = paths.SHM if shm_is_closed() else None
    if closed is None:
        return None
    mode = "1777" if closed == paths.SHM else "o+x"
    return f"{closed} is closed to other users, so their clients fail or run without limits; run chmod {mode} on it"


def closed_above(path: str) -> str | None:
    """The innermost directory on the way to this path that not all may enter, by its name or by where that leads."""
    for name in dict.fromkeys([path, os.path.realpath(path)]):
        parent = name
        while (parent := os.path.dirname(parent)) != "/":
            with suppress(OSError):
                status = os.stat(parent)
                if not (stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IXOTH):
                    return parent
    return None


def has_lost_shm(pipe_directory: str) -> bool:
    """Whether a new container would get another /dev/shm than the daemon's. Only root sees a second mount."""
    return not os.path.ismount(paths.SHM) or shm_device(pipe_directory) not in {None, os.stat(paths.SHM).st_dev}


def shm_device(pipe_directory: str) -> int | None:
    """The file system that is /dev/shm to the daemon, or None if it does not run or only root may know."""
    pid = control.daemon_pid(pipe_directory)
    with suppress(OSError):
        return os.stat(f"/proc/{pid}/root/dev/shm").st_dev if pid else None
    return None


def shm_is_closed() -> bool:
    return os.path.ismount(paths.SHM) and os.stat(paths.SHM).st_mode & stat.S_IRWXO != stat.S_IRWXO


def foreign_daemon(directory: str) -> str | None:
    """Names the daemon that runs on this directory, unless it belongs to our unit."""
    pid = control.daemon_pid(directory)
    if pid is None:
        return None
    try:
        with open(f"/proc/{pid}/cgroup", "rb") as cgroup, open(f"/proc/{pid}/cmdline", "rb") as cmdline:
            if f"/{paths.DAEMON_UNIT}".encode() in cgroup.read():
                return None
            command = cmdline.read().decode(errors="replace").replace("\0", " ").strip()
        return f"pid {pid}, uid {os.stat(f'/proc/{pid}').st_uid}, `{command}`"
    except (FileNotFoundError, ProcessLookupError):
        return None


def findings() -> list[dict[str, str | None]]:
    """Names a daemon on CUDA's default directory. It impairs nothing: our limits hold, and any user can start one."""
    owner = foreign_daemon(CUDA_DEFAULT_DIRECTORY)
    if owner is None:
        return []
    reason = (
        f"another MPS daemon runs on {CUDA_DEFAULT_DIRECTORY}, which the container toolkit gives to every GPU "
        f"container; stop it ({owner})"
    )
    return [finding(SEVERAL, FOREIGN_DAEMON, reason)]
