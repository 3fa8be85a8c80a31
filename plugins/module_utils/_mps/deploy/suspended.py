"""The containers that we stopped and owe a start: for maintenance, or because the gate was closed on a way back."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .. import documents, storage
from ..errors import MpsError
from . import deployed, lifecycle, namespaces, restarts
from .system import System


def ids(root: str = "") -> list[str]:
    return list(documents.SUSPENDED.under(root).recall().get("containers", []))


def add(system: System, containers: Iterable[str]) -> None:
    _update(system, list(containers), ())


def resume(system: System, *, retry: bool) -> list[str]:
    """Starts them, unless a deploy has since removed one or wants it stopped. Returns a sentence for each failure.

    With `retry`, one that fails stays on the list. One that the gate refuses, or a deploy is changing, always does.
    """
    noted = ids(system.root)
    if not noted:
        return []
    failures, left = [], []
    for container in namespaces.in_start_order([c for c in system.containers() if c.id in noted]):
        if container.running or deployed.is_meant_to_rest(container.name, system.root):
            continue
        try:
            if not restarts.start_anew(system, container):
                left.append(container.id)
        except MpsError as error:
            failures.append(f"{container.name} could not be started again. {error}")
            if retry or isinstance(error, lifecycle.GateClosedError):
                left.append(container.id)
    _update(system, [], set(noted) - set(left))
    return failures


def _update(system: System, added: list[str], dropped: Collection[str]) -> None:
    document = documents.SUSPENDED.under(system.root)
    with system.name_locks() as held:
        held.wait_for([document.path])
        before = ids(system.root)
        after = [key for key in dict.fromkeys([*before, *added]) if key not in dropped]
        if not after:
            storage.discard(document.path)
        elif after != before:
            document.save({"containers": after})
