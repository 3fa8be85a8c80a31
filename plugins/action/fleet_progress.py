# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Keeps the books of a rollout or a deploy across its plays, on the controller."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils._fleet import batches
from ..plugin_utils._fleet.patterns import host_patterns

FACT = "__mps_progress"
ARGUMENT_SPEC = {
    "registered": {"type": "str"},
    "after": {"type": "str", "required": True, "choices": ["preview", "batch", "impaired", "summary"]},
    "batch": {"type": "raw"},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = self.validate_argument_spec(ARGUMENT_SPEC)[1]  # type: ignore[no-untyped-call]
        task_vars = task_vars or {}
        # Indexing hostvars would send every string of every result through the templating engine.
        variables = task_vars["hostvars"].raw_get
        if arguments["after"] == "preview":
            try:
                progress: dict[str, Any] = {"sizes": batches.parse_sizes(arguments["batch"]), "outcomes": []}
            except ValueError as error:
                raise AnsibleActionFail(str(error)) from None
        else:
            progress = dict(variables("localhost")[FACT])
        outcomes = dict(progress["outcomes"])
        if arguments["after"] == "summary":
            # Not a template, in which ansible-core before 2.19 would evaluate the braces in a host's name.
            return {"failed": True, "msg": outcomes[task_vars["inventory_hostname"]][1]}
        results = {host: variables(host).get(arguments["registered"]) or {} for host in task_vars["ansible_play_batch"]}
        outcomes.update({host: batches.outcome(result, outcomes.get(host)) for host, result in results.items()})

        halted = arguments["after"] == "batch" and any(outcomes[host][0] == batches.FAILED for host in results)
        waiting = [] if halted else batches.hosts(outcomes, batches.WAITING)
        impaired = [] if halted or arguments["after"] == "impaired" else batches.hosts(outcomes, batches.IMPAIRED)
        # In check mode, and with a single host, the first play has tried an impaired host already.
        impaired = [host for host in impaired if host not in results or not batches.has_failed(results[host])]
        if not waiting and not impaired:
            Display().display(f"\n{batches.summary(outcomes)}\n\n")
        plays = {
            "waiting": waiting,
            "impaired": impaired,
            "failed": batches.hosts(outcomes, batches.FAILED, batches.IMPAIRED),
        }
        progress.update({play: host_patterns(hosts, task_vars["groups"]["all"]) for play, hosts in plays.items()})
        # As pairs, since Ansible drops some keys from a result, and a host may be named like one.
        progress.update(outcomes=[list(pair) for pair in outcomes.items()], halted=halted)
        return {"changed": False, "progress": progress}
