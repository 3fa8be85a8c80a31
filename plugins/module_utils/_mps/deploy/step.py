"""One call of docker_container, as the host and the controller tell each other of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import values
from ..ledger.share import Share
from .entry import RUNNING_STATES


class Step(NamedTuple):
    """One call of docker_container. `replace` says that we know better than its comparison."""

    name: str
    options: dict[str, Any]
    spec: str = ""
    exists: bool = False
    replace: bool = False
    pull: bool = False
    remote: bool = False
    linked: bool = False
    leftover: bool = False
    before: Share | None = None
    after: Share | None = None

    @property
    def should_run(self) -> bool:
        return self.options["state"] in RUNNING_STATES

    def flag(self, option: str, *, default: bool) -> bool:
        value = self.options.get(option)
        return default if value is None else values.boolean(value, f"{self.name}: {option}")

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Step:
        step = cls(*fields)
        return step._replace(before=step.before and Share(*step.before), after=step.after and Share(*step.after))
