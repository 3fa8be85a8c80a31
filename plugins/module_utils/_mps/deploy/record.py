"""The record of a change, written before anything is touched. Whoever holds its names may finish or undo it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, NamedTuple

from .. import documents, paths, storage
from ..adapters.docker_types import RestartPolicy
from ..ledger.holders import Container
from .lifecycle import BY_DEFAULT, Stopping


class Member(NamedTuple):
    """One name in a change. `old` and `new` are the ids of its containers, and the next three describe the old one.

    With `parks`, the old one goes when the change has passed. `touched` is set before it is drained or stopped.
    A container with auto_remove does not outlive its stop. It is then the `original`, and `old` is a copy of it.
    """

    name: str
    old: str | None = None
    was_running: bool = False
    started_at: float = 0.0
    restart_policy: RestartPolicy = RestartPolicy()
    parks: bool = False
    stopping: Stopping = BY_DEFAULT
    keep_volumes: bool = True
    touched: bool = False
    new: str | None = None
    original: str | None = None

    @classmethod
    def of(cls, name: str, old: Container | None) -> Member:
        return cls(name, old.id, old.running, old.started_at, old.restart_policy) if old else cls(name)


class Record(NamedTuple):
    """The members are in the order in which they start. A change that has `passed` is finished, any other undone."""

    members: list[Member]
    passed: bool = False

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def noting(self, name: str, **fields: Any) -> Record:
        return self._replace(members=[m._replace(**fields) if m.name == name else m for m in self.members])

    def save(self, root: str) -> None:
        content = {"members": [member._asdict() for member in self.members], "passed": self.passed}
        _document(root, self.names[0]).save(content)

    def discard(self, root: str) -> None:
        storage.discard(_document(root, self.names[0]).path)


def load_all(root: str) -> list[Record]:
    """A damaged record counts as none. Its parked containers are then found by their names."""
    directory = root + paths.CHANGES
    records = []
    for file in sorted(os.listdir(directory)) if os.path.isdir(directory) else []:
        content = _document(root, file.removesuffix(".json")).recall() if file.endswith(".json") else {}
        with suppress(KeyError, TypeError):
            records.append(Record([_member(fields) for fields in content["members"]], content["passed"]))
    return records


def _member(fields: dict[str, Any]) -> Member:
    nested = {"restart_policy": RestartPolicy(*fields["restart_policy"]), "stopping": Stopping(*fields["stopping"])}
    return Member(**{**fields, **nested})


def _document(root: str, name: str) -> storage.Document:
    return documents.CHANGE._replace(path=f"{root}{paths.CHANGES}/{name}.json")
