"""The user's module_defaults for a module that an action runs. Ansible has no public way to ask for them."""

from __future__ import annotations

from typing import Any

from ansible.executor import module_common
from ansible.playbook.task import Task
from ansible.template import Templar

from ._templating import without_omit


def module_defaults(module: str, task: Task, templar: Templar) -> dict[str, Any]:
    """Return the templated defaults for this fully qualified module, as Ansible's own `service` action gets them."""
    functions = vars(module_common)
    if "_apply_action_arg_defaults" in functions:
        return dict(functions["_apply_action_arg_defaults"](module, task, {}, templar))
    # Before ansible-core 2.19.
    groups = task.play._action_groups  # noqa: SLF001
    defaults = functions["get_action_args_with_defaults"](module, {}, task.module_defaults, templar, groups)
    return dict(without_omit(defaults, templar))
