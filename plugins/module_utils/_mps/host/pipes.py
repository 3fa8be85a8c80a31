"""The daemon's pipe directory, and the part of it that containers may see."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from .. import paths, storage
from ..errors import MpsError
from ..health.surroundings import closed_above, foreign_daemon
from . import files

# Not control_privileged, through which a container's root could stop the daemon.
_FOR_CLIENTS = ("control", "log")
_CLIENTS = os.path.basename(paths.CLIENTS)
_OWN_NAME = re.compile(rf"(control|log)(\.link)?|control_(lock|privileged)|nvidia-cuda-mps.*|{_CLIENTS}")
_SELINUX_CONTEXT = b"system_u:object_r:container_file_t:s0"


def refuse_unfit(directory: str, *, in_use: bool) -> None:
    """Raises if the daemon cannot have this directory. One in use may hold anything, since drivers add files."""
    if owner := foreign_daemon(directory):
        raise MpsError(
            f"An MPS daemon that is not ours already runs on {directory}: {owner}. "
            "Stop it, or choose another mps_host_pipe_directory."
        )
    if os.path.lexists(directory) and not os.path.isdir(directory):
        raise MpsError(f"mps_host_pipe_directory is {directory}, which is not a directory.")
    names = os.listdir(directory) if os.path.isdir(directory) and not in_use else []
    if strangers := sorted(name for name in names if not _OWN_NAME.fullmatch(name)):
        raise MpsError(f"mps_host_pipe_directory must be the daemon's alone, but {directory} holds {strangers[0]}.")
    if parent := closed_above(directory):
        raise MpsError(f"mps_host_pipe_directory lies under {parent}, which is no directory that all may enter.")


def prepare(directory: str) -> None:
    """Makes the directory. Left to the daemon, it would be writable by all."""
    storage.make_directory(directory)
    files.open_up([directory])


def open_to_clients(directory: str) -> None:
    renew_links(directory)
    storage.link(directory, paths.DAEMON_LINK)


def renew_links(directory: str) -> None:
    """Links the daemon's sockets into the clients' directory. That stays in place, since containers hold it."""
    prepare(f"{directory}/{_CLIENTS}")
    allow_containers(f"{directory}/{_CLIENTS}")
    for name in _FOR_CLIENTS:
        scratch = f"{directory}/{name}.link"
        storage.discard(scratch)
        os.link(f"{directory}/{name}", scratch)
        allow_containers(scratch)
        os.replace(scratch, f"{directory}/{_CLIENTS}/{name}")
        # Renaming a link onto its twin leaves both.
        storage.discard(scratch)


def links_are_stale(directory: str) -> bool:
    """Whether the daemon has its sockets, but containers would not find them."""
    pairs = [(f"{directory}/{name}", f"{paths.CLIENTS}/{name}") for name in _FOR_CLIENTS]
    return all(os.path.exists(own) for own, _link in pairs) and not all(
        os.path.exists(link) and os.path.samefile(own, link) for own, link in pairs
    )


def close_to_clients() -> None:
    storage.discard(paths.DAEMON_LINK)


def allow_containers(path: str) -> None:
    if os.path.exists(paths.SELINUX_MODE):
        # A policy without this type confines no containers.
        with suppress(OSError):
            os.setxattr(path, "security.selinux", _SELINUX_CONTEXT)


def remove(directory: str) -> None:
    """Removes the daemon's files, and the directory if nothing else is in it."""
    if foreign_daemon(directory):
        return
    for parent in (f"{directory}/{_CLIENTS}", directory):
        with suppress(OSError):
            for name in os.listdir(parent):
                if _OWN_NAME.fullmatch(name):
                    os.unlink(f"{parent}/{name}")
            os.rmdir(parent)
