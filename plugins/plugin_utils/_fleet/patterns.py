"""Host patterns that match given hosts and no others. Pure rules.

Ansible cannot quote a name in a pattern, and an escaped regular expression would match groups too. So a name that is
more than one plain word is addressed by its position in the group `all`.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence

# Ansible takes such a word for the host of that name before it looks for a group.
_PLAIN = re.compile(r"[A-Za-z0-9_.-]+")
# A play cannot have an empty list of hosts, but it can have an empty range of them.
_EMPTY_RANGE = "2:1"


def host_patterns(names: Iterable[str], inventory: Sequence[str]) -> list[str]:
    """Return a play's `hosts` for these hosts, in their order. `inventory` lists the group `all`."""
    positions = {name: position for position, name in enumerate(inventory)}
    patterns = [name if _PLAIN.fullmatch(name) else _subscript(str(positions[name]), positions) for name in names]
    return patterns or [_subscript(_EMPTY_RANGE, positions)]


def _subscript(position: str, names: Container[str]) -> str:
    """A host that is named like the pattern would be taken instead, so leading zeros set the two apart."""
    while f"all[{position}]" in names:
        position = f"0{position}"
    return f"all[{position}]"
