"""Starts a container anew outside a deploy, as maintenance and repairs do, with those in its namespaces."""

from __future__ import annotations

from ..ledger.holders import Container, base_name
from . import deployed, lifecycle, namespaces, record
from .system import System


def start_anew(system: System, container: Container) -> bool:
    """Returns False, with nothing done, if a deploy is changing one of them or someone has since started it."""
    listed = system.containers()
    followers = namespaces.followers([container.id], listed)
    moving = [container, *(c for c in followers if c.running or not deployed.is_meant_to_rest(c.name, system.root))]
    names = {base_name(each.name) for each in moving}
    with system.name_locks() as held:
        if held.take(names) or any(names & set(each.names) for each in record.load_all(system.root)):
            return False
        now = system.named(base_name(container.name))
        if not now or (now.id, now.running, now.started_at) != (
            container.id,
            container.running,
            container.started_at,
        ):
            return False
        for each in moving:
            if (current := system.inspect(each.id)) and current.name in names:
                lifecycle.restart(system, current)
    return True
