"""Whom the proof runs as. Where the daemon serves one user at a time, any other would wait for that one to leave."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .. import launch
from ..adapters import control
from ..errors import NoRoomError
from ..ledger import holders

_TIMEOUT = 10.0


class User(NamedTuple):
    """`of_host` says that `name` is a uid as the host numbers it, whatever Docker does with user namespaces."""

    name: str
    of_host: bool = False


def choose(asked: str, directory: str) -> User:
    """The user that was asked for, or else the server's, or else that of an MPS container that may start one."""
    if asked or _serves_all_users():
        refuse_to_wait(User(asked), directory)
        return User(asked)
    uid = _first_uid(control.attachments(directory, _TIMEOUT).servers)
    uid = uid or _first_uid(each.pid for each in holders.containers() if each.is_mps and each.running)
    return User(uid or "0", of_host=True)


def refuse_to_wait(user: User, directory: str) -> None:
    if _serves_all_users():
        return
    served = _first_uid(client.pid for client in control.clients(directory, _TIMEOUT))
    name = user.name.partition(":")[0]
    if served not in {None, "0" if name == "root" else name}:
        raise NoRoomError(f"this driver's MPS daemon serves one user at a time, which is now {served} and not {name}")


def _serves_all_users() -> bool:
    started = launch.load()
    return started is not None and started.multiuser


def _first_uid(pids: Iterable[int]) -> str | None:
    for pid in pids:
        # The owner of /proc/<pid> is root for a process that has changed its user.
        with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
            return next(line.split()[2].decode() for line in status if line.startswith(b"Uid:"))
    return None
