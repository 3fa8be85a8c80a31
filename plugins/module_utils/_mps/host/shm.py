"""The tmpfs that is /dev/shm to the daemon and, before driver 580, to its containers."""

from __future__ import annotations

import os

from .. import paths, storage
from ..adapters import process
from ..errors import MpsError
from . import pipes

_TIMEOUT = 5.0


def size_mib() -> int | None:
    if not os.path.ismount(paths.SHM):
        return None
    usage = os.statvfs(paths.SHM)
    return usage.f_blocks * usage.f_frsize >> 20


def provide(mib: int) -> None:
    """Mounts the tmpfs, or resizes it in place, since a new one would cut running containers off from the daemon."""
    if size_mib() is None:
        storage.make_directory(paths.SHM)
        _run("mount", "-t", "tmpfs", "-o", f"size={mib}m,mode=1777,nosuid,nodev,noexec", "gpushare-mps", paths.SHM)
        pipes.allow_containers(paths.SHM)
    elif size_mib() != mib:
        _run("mount", "-o", f"remount,size={mib}m", paths.SHM)
    os.chmod(paths.SHM, 0o1777)  # noqa: S103


def remove() -> None:
    if size_mib() is not None:
        _run("umount", "--lazy", paths.SHM)


def as_dev_shm(argv: list[str]) -> list[str]:
    """The command that runs argv with this as its /dev/shm, under the same pid."""
    script = 'mount --bind "$0" /dev/shm && exec "$@"'
    return ["unshare", "--mount", "--propagation=slave", "sh", "-c", script, paths.SHM, *argv]


def _run(*argv: str) -> None:
    finished = process.run(argv, _TIMEOUT)
    if finished.status != 0:
        raise MpsError(f"The shared /dev/shm at {paths.SHM} could not be changed: {' '.join(finished.output.split())}")
