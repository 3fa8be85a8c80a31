# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Connects a deployment to Ansible: the role's variables, the user's module_defaults and the modules on the host."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import Any

from ..module_utils._mps import values
from ..module_utils._mps.deploy.booking import LEASE_BOUNDS
from ..module_utils._mps.errors import MpsError
from ..plugin_utils._deployment import DOCKER_CONTAINER, Deployment
from ..plugin_utils._host_action import HostAction, Result
from ..plugin_utils._module_defaults import module_defaults
from ..plugin_utils._variables import refuse_other_case


class ActionModule(HostAction):
    def act(self) -> Result:
        refuse_other_case(self._task_vars)
        given = self._task.args["request"]
        try:
            terms = self._terms(given)
        except MpsError as error:
            return {"failed": True, "msg": str(error)}
        if values.is_blank(given["containers"]) and not terms["prune"]:
            return {"changed": False, "actions": [], "skip_reason": "mps_workloads_containers is not set"}
        deployment = Deployment(self, terms, check_mode=self._task.check_mode)
        result = deployment.preview() if given["preview"] and not self._task.check_mode else deployment.run()
        self.tell([] if result.get("failed") else result["actions"])
        return result

    def _terms(self, given: Mapping[str, Any]) -> dict[str, Any]:
        read = values.Variables(given, "mps_workloads_").read
        return {
            "containers": given["containers"],
            "defaults": module_defaults(DOCKER_CONTAINER, self._task, self._templar),
            "group": read("group", values.text, "default"),
            "prune": read("prune", values.boolean, False),
            "min_uptime": read("min_uptime", values.seconds, 2, 0, 3600),
            "lease_seconds": read("lease_seconds", values.seconds, 600, *LEASE_BOUNDS),
            "require_healthy": given["require_healthy"],
            "owner": None if given["preview"] or self._task.check_mode else uuid.uuid4().hex,
        }

    def predict(self, module: str, arguments: Mapping[str, Any]) -> Result:
        """Run a module in check and diff mode, whatever the task's own."""
        real = self._task.check_mode, self._task.diff
        self._task.check_mode = self._task.diff = True
        try:
            return self.call(module, arguments)
        finally:
            self._task.check_mode, self._task.diff = real
