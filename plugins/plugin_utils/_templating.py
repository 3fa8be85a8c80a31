"""Does for an action what templates leave undone before ansible-core 2.19."""

from __future__ import annotations

from typing import Any

from ansible.executor import task_executor
from ansible.template import Templar


def without_omit(value: Any, templar: Templar) -> Any:
    """Drop the keys whose value is `omit`, which is a placeholder string there."""
    return vars(task_executor)["remove_omit"](value, templar.available_variables["omit"])


def restore_list(given: object, variable: str, templar: Templar) -> Any:
    """Return what `{{ variable }}` has given, or its list if that came out as text, as one that holds a date does."""
    written = templar.available_variables.get(variable)
    if isinstance(given, str) and isinstance(written, list):
        return without_omit({variable: templar.template(written)}, templar)[variable]
    return given
