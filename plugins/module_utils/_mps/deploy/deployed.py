"""Remembers how a deploy last left each container, so that a re-run can tell that it has nothing to do."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress

from .. import documents
from ..ledger.holders import Container
from .system import System

# `spec` is a digest of the entry, and is empty until the container has passed. `container` is one of its settings.
# Release 0.1.0 wrote no `id` and no `group`. `paused` is there only if the entry asks for a pause.
Note = dict[str, str]


def note(container: Container, spec: str, state: str, group: str, *, paused: bool = False) -> Note:
    """Covers all that docker_container compares. If the entry and this are the same, so is its answer."""
    settings = hashlib.sha256(container.settings.encode()).hexdigest()
    written = {"spec": spec, "state": state, "container": settings, "id": container.id, "group": group}
    return {**written, "paused": "true"} if paused else written


def wanted_state(noted: Note, container: Container) -> str:
    """Its entry's state, or `paused` while it is paused as its entry asks."""
    # Release 0.1.0 noted no pause, but the digest tells whether its deploy left the container like this.
    left_so = "id" not in noted and noted.get("container") == note(container, "", "", "")["container"]
    return "paused" if container.status == "paused" and ("paused" in noted or left_so) else noted["state"]


def load(root: str = "") -> dict[str, Note]:
    return dict(documents.DEPLOYED.under(root).recall().get("containers", {}))


def update(system: System, changes: Mapping[str, Note | None]) -> None:
    """None forgets a container. A note that cannot be written only costs the next run some time."""
    document = documents.DEPLOYED.under(system.root)
    with system.name_locks() as held, suppress(OSError):
        held.wait_for([document.path])
        document.save({"containers": {name: each for name, each in {**load(system.root), **changes}.items() if each}})


def is_meant_to_rest(name: str, root: str = "") -> bool:
    """Whether the last deploy left the container stopped on purpose."""
    return load(root).get(name, {}).get("state") == "stopped"
