"""Holds a share between a plan and its container. Change leases only under the host lock."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence

from .. import documents
from ..clock import Clock
from ..locks import NameLocks, host_lock
from . import holders
from .accounts import Lease
from .holders import Container
from .share import Share


def owner_key(owner: str) -> str:
    """While its owner holds this name lock, a lease does not expire. No container's name has a space."""
    return f"owner {owner}"


def load(root: str = "") -> list[Lease]:
    stored = [Lease(*fields) for fields in documents.LEASES.under(root).recall().get("leases", [])]
    shares = [Share(*lease.share) for lease in stored]
    return [lease._replace(share=share._replace(gpus=tuple(share.gpus))) for lease, share in zip(stored, shares)]


def save(leases: Iterable[Lease], root: str = "") -> None:
    documents.LEASES.under(root).save({"leases": list(leases)})


def unfulfilled(leases: Iterable[Lease], containers: Sequence[Container]) -> list[Lease]:
    made = [
        (container.id, container.share)
        for container in containers
        if holders.base_name(container.name) == container.name
    ]
    return [
        lease for lease in leases if not any(share == lease.share and key not in lease.replaces for key, share in made)
    ]


def in_force(
    leases: Iterable[Lease], containers: Sequence[Container], root: str = "", clock: Clock = time
) -> list[Lease]:
    names = NameLocks(root, clock)
    waiting = unfulfilled(leases, containers)
    return [lease for lease in waiting if lease.expires > clock.monotonic() or names.is_taken(owner_key(lease.owner))]


def drop(owner: str, keep: Collection[str] = (), root: str = "", clock: Clock = time) -> None:
    if any(lease.owner == owner and lease.share.name not in keep for lease in load(root)):
        with host_lock(root, clock):
            save((lease for lease in load(root) if lease.owner != owner or lease.share.name in keep), root)


def drop_fulfilled() -> None:
    """Or such a lease would come back when its container is removed."""
    with host_lock():
        save(unfulfilled(load(), holders.containers()))
