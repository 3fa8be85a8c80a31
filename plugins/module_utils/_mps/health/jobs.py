"""What the reporter runs. A job with a `type` is a check."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..config import Config
from .status import Verdict

Data = dict[str, Any]


class View(NamedTuple):
    """What every job last kept, by key, and whether the host may run MPS containers."""

    data: Mapping[str, Data]
    healthy: bool


class Result(NamedTuple):
    """What a run found. No verdict means that nothing was learnt.

    A `deep` failure is one that a probe cannot see, and a `certain` one needs no further runs to confirm it.
    """

    verdict: Verdict | None = None
    data: Data | None = None
    deep: bool = False
    certain: bool = False


class Job:
    """A piece of work that a tick runs. Each has a thread of its own, so one that hangs delays no other."""

    key: str
    type: str | None = None
    # How many intervals pass between runs while all is well.
    intervals = 1
    timeout = 0.0
    # Such a check needs no three strikes, and holds back neither repairs nor the gate of other GPUs.
    reads_a_record = False

    def __init__(self, config: Config) -> None:
        self.config = config

    def run(self, view: View) -> Result:
        raise NotImplementedError

    def starting(self, kept: Data, now: float) -> Data:  # noqa: ARG002
        """What to keep in place of `kept` while a run lasts. It stays if the run never ends."""
        return kept

    def is_wanted(self, view: View) -> bool:  # noqa: ARG002
        """For a job that is no check: whether it has work now."""
        return False
