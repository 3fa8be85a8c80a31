"""Who follows whom: a container that shares another's namespace must start anew whenever that one does. Pure rules."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..ledger.holders import Container


def find(reference: str, listed: Sequence[Container]) -> Container | None:
    """As Docker reads a reference: by name, or else by the start of an id."""
    named = (container for container in listed if container.name == reference.lstrip("/"))
    return next(named, None) or next((container for container in listed if container.id.startswith(reference)), None)


def providers(container: Container, listed: Sequence[Container]) -> list[Container]:
    """The containers whose namespaces this one shares."""
    return list(filter(None, (find(reference, listed) for reference in container.providers)))


def is_stranded(container: Container, listed: Sequence[Container]) -> bool:
    """Whether it runs on in a namespace that its provider has since left."""
    return container.running and any(
        provider.status == "running" and provider.started_at > container.started_at
        for provider in providers(container, listed)
    )


def must_follow(container: Container, suspended: Collection[str] = ()) -> bool:
    """It runs, we owe it a start, or Docker gave up restarting it, as it does while its provider is down.

    A one-off that Docker removes when it stops, such as someone's debugging shell, is left alone.
    """
    gave_up = bool(container.error and container.restart_policy.name != "no")
    is_one_off = container.auto_remove and not container.share
    return (container.running or gave_up or container.id in suspended) and not is_one_off


def followers(ids: Collection[str], listed: Sequence[Container]) -> list[Container]:
    """Those that must follow these containers, however far removed, each after its providers."""
    moving = set(ids)
    found: list[Container] = []
    candidates = [container for container in listed if container.providers and must_follow(container)]
    while more := [c for c in candidates if c.id not in moving and moving & {p.id for p in providers(c, listed)}]:
        moving.update(container.id for container in more)
        found += more
    return in_start_order(found)


def in_start_order(containers: Sequence[Container]) -> list[Container]:
    def depth(container: Container) -> int:
        # A provider is always older than its follower, so there is no cycle.
        return 1 + max(map(depth, providers(container, containers)), default=0)

    return sorted(containers, key=depth)
