# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Prints the fleet's health and writes its report, on the controller."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils._fleet.report_file import ReportError, ReportFile
from ..plugin_utils._fleet.rows import Row, ok_hosts, read_row, serving, worst_first
from ..plugin_utils._fleet.table import render_table
from ..plugin_utils._fleet.wording import complaint
from ..plugin_utils._variables import refuse_other_case

ARGUMENT_SPEC = {
    "registered": {"type": "str", "required": True},
    "dest": {"type": "path"},
    "fail": {"type": "bool", "default": True},
}
# Ansible's default max_diff_size. Comparing a large fleet's pages would take minutes.
MAX_DIFF_SIZE = 104448


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = self.validate_argument_spec(ARGUMENT_SPEC)[1]  # type: ignore[no-untyped-call]
        refuse_other_case(task_vars or {})
        rows = _read_rows(task_vars or {}, arguments["registered"])

        # The default callback would print a returned table as one JSON string.
        Display().display(f"\n{render_table(rows)}\n\n")

        result: dict[str, Any] = {"changed": False}
        if arguments["dest"]:
            try:
                result = self._save(ReportFile(arguments["dest"]), rows)
            except ReportError as error:
                raise AnsibleActionFail(str(error)) from None

        troubled = [row.host for row in rows if row.needs_attention]
        if troubled and arguments["fail"]:
            # A failed result is printed whole, so it holds no more than the message.
            return {"changed": result["changed"], "failed": True, "msg": complaint(rows)}
        return {**result, "ok_hosts": ok_hosts(rows), "serving": serving(rows), "attention_hosts": troubled}

    def _save(self, file: ReportFile, rows: Sequence[Row]) -> dict[str, Any]:
        before, after = file.read(), file.render(rows, datetime.now(timezone.utc))
        result: dict[str, Any] = {"changed": before != after, "dest": str(file.path)}
        if result["changed"] and not self._task.check_mode:
            file.write(after)
        if result["changed"] and self._task.diff:
            fits = max(len(before), len(after)) <= MAX_DIFF_SIZE
            result["diff"] = {"before": before, "after": after} if fits else {"src_larger": MAX_DIFF_SIZE}
        return result


def _read_rows(task_vars: Mapping[str, Any], registered: str) -> list[Row]:
    # A host that has left the play may still hold the answer to an earlier health check.
    asked = set(task_vars["ansible_play_hosts"])
    # Indexing hostvars would send every string of every result through the templating engine.
    variables = task_vars["hostvars"].raw_get
    return worst_first(
        read_row(host, variables(host).get(registered) if host in asked else None)
        for host in task_vars["ansible_play_hosts_all"]
    )
