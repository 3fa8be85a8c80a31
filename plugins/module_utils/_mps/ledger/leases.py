"""Holds a share between a plan and its container. Change leases only under the host lock."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence

from .. import documents
from ..errors import MpsError
from ..locks import host_lock
from . import holders
from .accounts import Lease
from .holders import Container
from .share import Share


def load() -> list[Lease]:
    """Expired ones too: their owner may still renew them, as long as no plan has given the room away."""
    stored = [Lease(*fields) for fields in documents.LEASES.recall().get("leases", [])]
    shares = [Share(*lease.share) for lease in stored]
    return [lease._replace(share=share._replace(gpus=tuple(share.gpus))) for lease, share in zip(stored, shares)]


def save(leases: Iterable[Lease]) -> None:
    documents.LEASES.save({"leases": list(leases)})


def unfulfilled(leases: Iterable[Lease], containers: Sequence[Container]) -> list[Lease]:
    return [
        lease for lease in leases if not any(c.share == lease.share and c.id not in lease.replaces for c in containers)
    ]


def in_force(leases: Iterable[Lease], containers: Sequence[Container]) -> list[Lease]:
    return [lease for lease in unfulfilled(leases, containers) if lease.expires > time.monotonic()]


def renew(owner: str, needed: Iterable[str], seconds: float) -> None:
    """`needed` names the entries whose containers are still to be made."""
    with host_lock():
        leases = load()
        if lost := set(needed) - {lease.share.name for lease in leases if lease.owner == owner}:
            names = ", ".join(sorted(lost))
            raise MpsError(f"Another deploy has made {names} meanwhile, or the lease ran out. Deploy again.")
        expires = time.monotonic() + seconds
        save(lease._replace(expires=expires) if lease.owner == owner else lease for lease in leases)


def drop(owner: str, keep: Collection[str] = ()) -> None:
    if any(lease.owner == owner for lease in load()):
        with host_lock():
            save(lease for lease in load() if lease.owner != owner or lease.share.name in keep)


def drop_fulfilled() -> None:
    """Or such a lease would come back when its container is removed."""
    with host_lock():
        save(unfulfilled(load(), holders.containers()))
