#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mps_drain
short_description: Detach MPS clients without harm to the others
version_added: 0.1.0
description:
  - Ends the GPU work of each client through the daemon, after which the process can be signalled safely. Killing a
    client that has work in flight can fault the server and its other clients.
  - A drained process keeps running, but its CUDA calls fail. Stop or restart its container next.
  - The task fails if a client stays attached, or if the daemon is wedged. A daemon that is not running has no clients.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
options:
  containers:
    description:
      - The names of the containers whose clients to detach. An empty list detaches none.
      - By default every client of the daemon, in a container or not.
    type: list
    elements: str
notes:
  - It needs root.
"""

EXAMPLES = r"""
- name: Detach a container's clients
  gpushare.mps.mps_drain:
    containers: [whisper]

- name: Now stop it
  community.docker.docker_container:
    name: whisper
    state: stopped
"""

RETURN = r"""
clients:
  description: The clients that were detached, each with its C(pid), C(server) and C(container).
  returned: always
  type: list
  elements: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import respond
from ..module_utils._mps.deploy import drain


def detach(containers: list[str] | None, *, check_mode: bool) -> dict[str, Any]:
    clients, failures = drain.detach_named(containers, check_mode=check_mode)
    before = "".join(f"client {client['pid']} of {client['container'] or 'the host'}\n" for client in clients)
    result = {"changed": bool(clients), "clients": clients, "diff": {"before": before, "after": ""}}
    return {**result, "failed": True, "msg": f"Not all were drained: {'; '.join(failures)}."} if failures else result


def main() -> None:
    module = AnsibleModule(argument_spec={"containers": {"type": "list", "elements": "str"}}, supports_check_mode=True)
    respond(module, lambda: detach(module.params["containers"], check_mode=module.check_mode))


if __name__ == "__main__":
    main()
