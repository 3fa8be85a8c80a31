"""Which entries an entry waits for: those in its `depends_on`, and those whose namespaces or volumes it shares."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .. import values
from ..adapters.docker_types import SHARING
from ..errors import MpsError
from .entry import RUNNING_STATES, Entry

_NAMESPACES = ("network_mode", "pid_mode", "ipc_mode")
_DOWN = ("stopped", "absent")
_NAMES_SHOWN = 20


def providers(options: Mapping[str, Any]) -> list[str]:
    """The containers whose namespaces an entry shares, as it names them."""
    modes = (str(options.get(key)) for key in _NAMESPACES)
    return [mode.removeprefix(SHARING).lstrip("/") for mode in modes if mode.startswith(SHARING)]


def references(options: Mapping[str, Any]) -> list[str]:
    """The containers that Docker looks up by name when it makes this one."""
    return [*providers(options), *_names(options, "volumes_from"), *_names(options, "links")]


def _names(options: Mapping[str, Any], key: str) -> list[str]:
    return [word.partition(":")[0].lstrip("/") for word in values.words(options.get(key))]


def resolve(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """By name, the entries that each one needs. Refuses an unknown name and a cycle."""
    states = {entry.name: entry.state for entry in entries}
    wanted = [entry for entry in entries if entry.state != "absent"]
    problems = [problem for e in wanted for name in e.depends_on if (problem := _problem(e, name, states))]
    problems += [
        f"{entry.name} shares a namespace of {name}, whose state is {states[name]}. Give both that state."
        for entry in wanted
        for name in providers(entry.options)
        if entry.state in RUNNING_STATES and states.get(name) in _DOWN
    ]
    if problems:
        raise MpsError(" ".join(problems))
    needs: dict[str, list[str]] = {name: [] for name in states}
    for entry in wanted:
        named = [*entry.depends_on, *providers(entry.options), *_names(entry.options, "volumes_from")]
        needs[entry.name] = [name for name in dict.fromkeys(named) if name in states]
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        raise MpsError(
            f"These entries wait for each other in a cycle: {' -> '.join(reversed(error.args[1]))}. "
            "Sharing a namespace or volumes counts as depends_on. Take one of these out."
        ) from None
    return needs


def reach(names: Collection[str], needs: Mapping[str, Collection[str]]) -> set[str]:
    """All that these need, however far removed."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        more = set(needs.get(waiting.pop(), ())) - found
        found |= more
        waiting += more
    return found


def _problem(entry: Entry, name: str, states: Mapping[str, str]) -> str | None:
    if name not in states:
        known = ", ".join(list(states)[:_NAMES_SHOWN]) + (" and more" if len(states) > _NAMES_SHOWN else "")
        return f"{entry.name}: depends_on names {name[:60]}, which is not in the list. The list has {known}."
    if entry.state in RUNNING_STATES and states[name] in _DOWN:
        return f"{entry.name}: depends_on names {name}, whose state is {states[name]}. Stop both, or take it out."
    return None
