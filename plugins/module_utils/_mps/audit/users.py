"""Finds the containers whose CUDA would hang, on a daemon that serves one user at a time.

A container's `user` does not tell: many images start as root, and then drop to another user. A client that hangs is in
none of the driver's lists, so the process table has to.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..adapters import docker, process_table
from ..ledger.holders import Container

# Images that drop root commonly take the user from this variable.
_DROPS_TO = "PUID"


class Users(NamedTuple):
    """The uids of one container. If `certain`, each has loaded CUDA. Otherwise any one of them may come to."""

    uids: frozenset[int]
    certain: bool = False


def judge(running: Sequence[Container], clients: Collection[int]) -> dict[str, str]:
    """A reason for each such container, by id. `clients` are the pids that the daemon serves now."""
    uids: dict[str, dict[int, int]] = {c.id: {} for c in sorted(running, key=lambda c: c.started_at)}
    for pid in process_table.pids():
        if (home := docker.container_of(pid)) in uids and (uid := process_table.user_of(pid)) is not None:
            uids[str(home)][pid] = uid
    served = next((uid for uid in map(process_table.user_of, clients) if uid is not None), None)
    if len({served, *(uid for own in uids.values() for uid in own.values())} - {None}) <= 1:
        return {}
    drops_to = {container.id: container.access.env.get(_DROPS_TO) for container in running}
    return waiting({key: _users(own, clients, drops_to[key]) for key, own in uids.items() if own}, served)


def waiting(containers: Mapping[str, Users], served: int | None) -> dict[str, str]:
    """Without a client, the daemon is taken to serve the user that suits the most containers, or else the first."""

    def left_out(uid: int) -> dict[str, frozenset[int]]:
        unsuited = {key: users for key, users in containers.items() if users.certain or uid not in users.uids}
        return {key: users.uids - {uid} for key, users in unsuited.items() if users.uids != {uid}}

    if served is None:
        candidates = dict.fromkeys(uid for users in containers.values() for uid in sorted(users.uids))
        served = min(candidates, key=lambda uid: len(left_out(uid)), default=0)
    return {
        key: (
            f"it runs as user {min(uids)}, but this driver's MPS daemon serves one user at a time, and that is "
            f"{served}, so its CUDA would hang; give all MPS containers one user, or upgrade to driver 555"
        )
        for key, uids in left_out(served).items()
    }


def _users(uids: Mapping[int, int], clients: Collection[int], drops_to: str | None) -> Users:
    if with_cuda := frozenset(u for pid, u in uids.items() if pid in clients or process_table.has_loaded_cuda(pid)):
        return Users(with_cuda, certain=True)
    named = frozenset([int(drops_to)] if drops_to and drops_to.isdecimal() else [])
    # Until a process has that user, the image may be about to drop to it, or may ignore the variable.
    return Users(named.intersection(uids.values()) or named.union(uids.values()))
