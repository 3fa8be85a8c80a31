"""How far a rollout or a deploy has got on each host, and who is next. Pure rules."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._mps import values
from .wording import printable

GROWING = [1, 4, 16, 64]

FAILED = "failed"
IMPAIRED = "impaired"
WAITING = "not reached"
PENDING = "restart pending"
MAINTENANCE = "maintenance"
CHANGED = "changed"
UNCHANGED = "unchanged"
SKIPPED = "skipped"
_ORDER = (FAILED, IMPAIRED, WAITING, PENDING, MAINTENANCE, CHANGED, UNCHANGED, SKIPPED)
_ACTIONS_SHOWN = 4

# A host's outcome and a remark. A list, since it is kept as a fact between plays.
Outcome = list[str]


def parse_sizes(value: object) -> list[Any]:
    """The play keyword `serial`, from a number, a percentage, or a list of them, even in one string."""
    words = values.words(value)
    for word in words:
        if not re.fullmatch(r"[1-9][0-9]{0,5}|([1-9][0-9]?|100)%", word):
            raise ValueError(f"mps_batch takes numbers of hosts or percentages, such as [1, 5, '25%'], not {word!r}.")
    return [word if word.endswith("%") else int(word) for word in words] or GROWING


def has_failed(result: Mapping[str, Any]) -> bool:
    return bool(not result or result.get("failed") or result.get("unreachable"))


def outcome(result: Mapping[str, Any], before: Outcome | None = None) -> Outcome:
    """From what the role registered. A host that was impaired before it was tried fails no batch."""
    if has_failed(result):
        remark = str(result.get("msg") or "it failed before this playbook")
        impaired = before[0] == IMPAIRED if before else result.get("impaired")
        return [IMPAIRED if impaired else FAILED, remark]
    if result.get("maintenance"):
        return [MAINTENANCE, "passed over"]
    if result.get("impaired"):
        return [IMPAIRED, result["impaired"]]
    if result.get("due"):
        return [WAITING, ""]
    return _finished(result)


def _finished(result: Mapping[str, Any]) -> Outcome:
    if result.get("skip_reason"):
        return [SKIPPED, result["skip_reason"]]
    if result.get("pending"):
        return [PENDING, "; ".join(result["pending"])]
    actions = list(result.get("actions", []))
    if len(actions) > _ACTIONS_SHOWN:
        actions[_ACTIONS_SHOWN:] = [f"and {len(actions) - _ACTIONS_SHOWN} more"]
    return [CHANGED if actions or result.get("changed") else UNCHANGED, "; ".join(actions)]


def hosts(outcomes: Mapping[str, Outcome], *kinds: str) -> list[str]:
    return [host for host, (kind, _remark) in outcomes.items() if kind in kinds]


def summary(outcomes: Mapping[str, Outcome]) -> str:
    """A line for each host that has something to tell, then the counts."""
    told = [(kind, host) for kind in _ORDER if kind != UNCHANGED for host in hosts(outcomes, kind)]
    host_width = max((len(host) for _kind, host in told), default=0)
    kind_width = max((len(kind) for kind, _host in told), default=0)
    lines = [
        printable(f"{host:{host_width}}  {kind:{kind_width}}  {outcomes[host][1].partition(chr(10))[0]}").rstrip()
        for kind, host in told
    ]
    always = (CHANGED, UNCHANGED, SKIPPED, PENDING, FAILED)
    counts = [f"{len(hosts(outcomes, kind))} {kind}" for kind in always]
    rare = (MAINTENANCE, IMPAIRED, WAITING)
    counts += [f"{len(hosts(outcomes, kind))} {kind}" for kind in rare if hosts(outcomes, kind)]
    return "\n".join([*lines, *([""] if lines else []), f"Summary: {', '.join(counts)}."])
