"""What every action plugin does that runs a module on a GPU host: send pynvml where the host has none yet."""

from __future__ import annotations

import importlib.metadata
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.module_utils.compat.version import LooseVersion
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ._requirements import refuse_old_controller

Result = dict[str, Any]

# Earlier ones misread NVML's list of processes, which would blind the audit.
_OLDEST_PYNVML = "12.535.108"


def pynvml_source() -> str:
    for package in importlib.metadata.distributions(name="nvidia-ml-py"):
        if LooseVersion(package.version) >= LooseVersion(_OLDEST_PYNVML):
            return Path(str(package.locate_file("pynvml.py"))).read_text(encoding="utf-8")
    raise AnsibleActionFail(
        f"The controller needs NVIDIA's nvidia-ml-py, {_OLDEST_PYNVML} or later. Install it for Ansible's own Python."
    )


class HostAction(ActionBase):
    """By default it runs the task's own module."""

    _sent_to: str | None = None

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        refuse_old_controller()
        self._task_vars = task_vars or {}
        self._facts: dict[str, Any] = {}
        try:
            result = self.act()
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]  # noqa: SLF001
        # The interpreter that Ansible discovered comes as a fact. Without it, every task would look again.
        return {**result, "ansible_facts": self._facts} if self._facts else result

    def act(self) -> Result:
        result = self.call_own(self._task.args)
        if result.get("skipped"):
            self.tell([f"skipped, since {result['msg']}"])
        return result

    def tell(self, lines: Iterable[str]) -> None:
        """Ansible's callbacks print no detail of a task that goes well. Standard output may be a callback's JSON."""
        for line in lines:
            Display().display(f"{self._task_vars['inventory_hostname']}: {line}", stderr=True)

    def call_own(self, arguments: Mapping[str, Any]) -> Result:
        module = self._task.resolved_action or self._task.action
        result = self.call(module, {**arguments, "pynvml_directory": self._sent_to} if self._sent_to else arguments)
        if result.pop("needs_pynvml", False) and not self._sent_to:
            self._send_pynvml()
            return self.call_own(arguments)
        return result

    def request(self, request: Mapping[str, Any]) -> Result:
        """For a module that takes one JSON string. YAML makes dates of some values, which go as they were written."""
        result = self.call_own({"request": json.dumps(request, default=str)})
        result.pop("invocation", None)
        return result

    def call(self, module: str, arguments: Mapping[str, Any]) -> Result:
        result: Result = self._execute_module(module, dict(arguments), task_vars=self._task_vars)
        self._facts.update(result.pop("ansible_facts", None) or {})
        return result

    def _send_pynvml(self) -> None:
        """Puts it in the task's temporary directory."""
        shell = self._connection._shell  # noqa: SLF001
        directory = shell.tmpdir or self._make_tmp_path()
        path = shell.join_path(directory, "pynvml.py")
        self._transfer_data(path, pynvml_source())
        self._fixup_perms2([directory, path])  # type: ignore[no-untyped-call]
        self._sent_to = directory
