# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Sends a host its list, with the user's module_defaults and any code that it asks for, and prints what it reports."""

from __future__ import annotations

from ..module_utils._mps import values
from ..module_utils._mps.errors import MpsError
from ..module_utils._mps.kept_code import CONTAINER
from ..plugin_utils import _code
from ..plugin_utils._host_action import HostAction, Result
from ..plugin_utils._module_defaults import module_defaults
from ..plugin_utils._templating import restore_list
from ..plugin_utils._variables import refuse_other_case


class ActionModule(HostAction):
    def act(self) -> Result:
        refuse_other_case(self._task_vars)
        given = self._task.args["request"]
        try:
            prunes = values.Variables(given, "mps_workloads_").read("prune", values.boolean, False)
        except MpsError as error:
            return {"failed": True, "msg": str(error)}
        if values.is_blank(given["containers"]) and not prunes:
            return {"changed": False, "actions": [], "skip_reason": "mps_workloads_containers is not set"}
        if given["containers"] == [] and not prunes:
            # A deploy would leave its code and its locks on a host that has nothing to do with it.
            return {"changed": False, "actions": [], "containers": {}}
        sent: dict[str, str] = {}
        request = {
            **given,
            "containers": restore_list(given["containers"], "mps_workloads_containers", self._templar),
            "defaults": module_defaults(f"{_code.COLLECTION}.{CONTAINER}", self._task, self._templar),
            "alone": len(self._task_vars["ansible_play_hosts_all"]) == 1,
            "code_version": _code.version(),
            "code": sent,
        }
        # The host asks before it changes anything, and never for code that it was sent.
        while needed := (result := self.request(request)).pop("needs_code", None):
            sent.update({name: _code.archive(self, name, self._task_vars) for name in needed})
        self.tell(result.get("actions", []))
        return result
