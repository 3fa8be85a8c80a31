# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Offers a host the units and the reporter's code. The code travels only to a host that lacks it or is to change."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._mps.host import files, release
from ..module_utils._mps.kept_code import CORE
from ..plugin_utils import _code
from ..plugin_utils._host_action import HostAction, Result, pynvml_source
from ..plugin_utils._variables import refuse_other_case

COLLECTION = Path(__file__).parents[2]


class ActionModule(HostAction):
    def act(self) -> Result:
        refuse_other_case(self._task_vars)
        request = self._task.args["request"]
        sources = _code.core()
        sources["pynvml.py"] = pynvml_source()
        units = {name: (COLLECTION / "roles/mps_host/files" / name).read_text("utf-8") for name in files.UNIT_NAMES}
        offer = {**request, "units": units, "release_digest": release.digest(sources)}
        looks_only = request["preview"] or self._task.check_mode
        result = self.request({**offer, "code": {}}) if looks_only else None
        if result is None or result.get("needs_code"):
            result = self.request({**offer, "code": {CORE: _code.pack(sources)}})
        if result.get("due") and request["preview"] and not self._task.check_mode:
            # The task that follows reports the change.
            return {**result, "changed": False, "diff": []}
        self.tell([f"skipped, since {result['skip_reason']}"] if "skip_reason" in result else result.get("pending", []))
        self.tell(result.get("notices", []))
        if result.get("trouble") and not result["changed"]:
            self.tell([f"a real run would fail unless this clears: {result['trouble']}"])
        return {**result, "due": False}
