"""Remembers how docker_container last left each container, so that a re-run can tell that it has nothing to do."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .. import documents
from ..adapters.docker_types import Container, Json
from ..ledger.share import digest
from ..locks import host_lock

# How the names of the settings start that `docker update` can change.
_UPDATABLE = ("Blkio", "Cpu", "Memory", "NanoCpus", "PidsLimit", "RestartPolicy")


def witness(details: Json) -> list[str]:
    """Which container docker_container saw, and with which limits. Anyone may change both before we look."""
    limits = {key: value for key, value in details["HostConfig"].items() if key.startswith(_UPDATABLE) and value}
    return [details["Id"], digest(limits)]


def record(spec: str, state: str, container: Container) -> dict[str, str]:
    """Covers all that docker_container compares. If the entry and this are the same, so is its answer."""
    return {"spec": spec, "state": state, "container": hashlib.sha256(container.settings.encode()).hexdigest()}


def witness_of(container: Container) -> list[str]:
    return witness({"Id": container.id, "HostConfig": json.loads(container.settings)[2]})


def load() -> dict[str, Any]:
    return dict(documents.DEPLOYED.recall().get("containers", {}))


def update(changes: Mapping[str, dict[str, str] | None]) -> None:
    """None forgets a container. A record that cannot be written only costs the next run some time."""
    with host_lock(), suppress(OSError):
        kept = {name: entry for name, entry in {**load(), **changes}.items() if entry}
        documents.DEPLOYED.save({"containers": kept})


def is_meant_to_rest(name: str) -> bool:
    """Whether the last deploy left the container stopped on purpose."""
    return bool(load().get(name, {}).get("state") == "stopped")
