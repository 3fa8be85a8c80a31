"""Keeps the values of a container's variables out of text that Docker or the container wrote. Pure rules."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .limits import RESERVED_ENV

HIDDEN = "********"

# Hiding every "1" or "on" would leave nothing to read, so a shorter value is hidden only after its name.
_SHORTEST = 4

Variables = Iterable[tuple[str, str]]


def hide(text: str, variables: Variables) -> str:
    """Also finds a value that was quoted, and the single lines of one that has several."""
    replacements = {}
    for name, value in variables:
        if name in RESERVED_ENV or not value:
            continue
        replacements[f"{name}={value}"] = f"{name}={HIDDEN}"
        forms = (value, repr(value)[1:-1], json.dumps(value)[1:-1], value.strip("\"'"), *value.splitlines())
        replacements.update({form.strip(): HIDDEN for form in forms if len(form.strip()) >= _SHORTEST})
    if not replacements:
        return text
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def hide_within(value: Any, variables: list[tuple[str, str]]) -> Any:
    """The same for every text in a structure."""
    if isinstance(value, Mapping):
        return {key: hide_within(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_within(item, variables) for item in value]
    return hide(value, variables) if isinstance(value, str) else value
