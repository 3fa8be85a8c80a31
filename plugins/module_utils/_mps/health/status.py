"""Statuses, reasons and findings. Pure rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

OK = "OK"
INITIALIZING = "INITIALIZING"
INSUFFICIENT_DATA = "INSUFFICIENT_DATA"
IMPAIRED = "IMPAIRED"
WORST_FIRST = (IMPAIRED, INSUFFICIENT_DATA, INITIALIZING, OK)

ACCELERATED_COMPUTE = "ACCELERATED_COMPUTE"
CONTAINER_RUNTIME = "CONTAINER_RUNTIME"

MAX_REASON = 1024
STALE_INTERVALS = 6
UNAUDITED = "UNAUDITED"
# The container of a finding that is about more than one, or about none.
SEVERAL = "*"


class Verdict(NamedTuple):
    status: str
    reason: str | None = None


def worst(statuses: Iterable[str]) -> str:
    return min(statuses, key=WORST_FIRST.index, default=INSUFFICIENT_DATA)


def tidy(reason: str | None) -> str | None:
    """One printable line of bounded length, so that every channel can carry the same text."""
    printable = "".join(c if c.isprintable() else " " for c in (reason or "").strip()[: 8 * MAX_REASON])
    return " ".join(printable.split())[:MAX_REASON].rstrip() or None


def finding(container: str, kind: str, reason: str) -> dict[str, str | None]:
    return {"container": container, "kind": kind, "reason": tidy(reason)}
