#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mps_container_plan
short_description: Plan GPU shares for containers that you start yourself
version_added: 0.1.0
description:
  - Finds room for each entry, and returns the settings that put it under its limits, for a
    M(community.docker.docker_container) task or for Docker Compose. It starts nothing.
  - If any entry has C(mps), it fails unless M(gpushare.mps.mps_probe) would be green.
  - The room is leased until a container with the returned labels exists. Check mode leases nothing.
  - A name stands for one container on the host. An entry inherits the share of the container that bears its name or,
    failing that, that an earlier plan labelled with it.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
  - gpushare.mps._common.pynvml
options:
  containers:
    description:
      - The entries, as in C(mps_workloads_containers). Each has a C(name), and C(mps) or C(gpus).
      - C(mps) takes C(memory) (required, MiB or a size such as V(4GiB)), C(max_compute_percent), C(priority),
        C(processes) and C(gpu). C(gpus) is a number of whole GPUs, or V(all).
      - Give the container's other options too, such as C(env), C(mounts) and C(user). They are merged into the result,
        and one that would undo a limit is refused.
    type: list
    elements: dict
    required: true
  lease_seconds:
    description: How long the room is held for a container that does not exist yet.
    type: float
    default: 600
  allow_disruption:
    description: Whether the plan may move a container whose entry did not change to another GPU, to make room.
    type: bool
    default: false
notes:
  - It needs root.
  - Your task replaces a container without draining it. Run M(gpushare.mps.mps_drain) first.
"""

EXAMPLES = r"""
- name: Find room for a model server
  gpushare.mps.mps_container_plan:
    containers:
      - name: whisper
        env: {MODEL: small}
        mps: {memory: 6GiB, max_compute_percent: 40}
  register: plan

- name: Run it
  community.docker.docker_container:
    name: whisper
    image: example/whisper:3
    env: "{{ plan.containers.whisper.env }}"
    mounts: "{{ plan.containers.whisper.mounts }}"
    device_requests: "{{ plan.containers.whisper.device_requests }}"
    devices: "{{ plan.containers.whisper.devices }}"
    labels: "{{ plan.containers.whisper.labels }}"
    security_opts: "{{ plan.containers.whisper.security_opts }}"
"""

RETURN = r"""
containers:
  description: By name, each entry's settings. Apply them in this order, which frees room before it is used.
  returned: success
  type: dict
  contains:
    env:
      description: The entry's own variables, and those that set its limits.
      type: dict
    mounts:
      description: The entry's own mounts, and the daemon's.
      type: list
      elements: dict
    device_requests:
      description: The request for its GPUs.
      type: list
      elements: dict
    devices:
      description: The GPU's device nodes, which keep it in the container across C(systemctl daemon-reload).
      type: list
      elements: str
    labels:
      description: The entry's own labels, and the ledger's.
      type: dict
    security_opts:
      description: The entry's own. Where SELinux confines containers, it reaches the daemon only with these.
      type: list
      elements: str
    compose:
      description: What the plan adds, as one service of a Docker Compose override.
      type: dict
compose:
  description: A whole Docker Compose override, with a service for each GPU entry.
  returned: success
  type: dict
"""

import uuid
from typing import Any

from ..module_utils._front_end import PYNVML_OPTION, DiscreetModule, respond
from ..module_utils._mps import values
from ..module_utils._mps.deploy import booking, own_tasks, refusals
from ..module_utils._mps.deploy.system import System
from ..module_utils._mps.proof import gpus


def plan(params: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    lease_seconds = values.seconds(params["lease_seconds"], "lease_seconds", *booking.LEASE_BOUNDS)
    leasing = booking.Leasing(None if check_mode else uuid.uuid4().hex, lease_seconds, check_mode)
    system = System(params["pynvml_directory"])
    entries = refusals.read_entries(system, params["containers"], "containers")
    warnings = [] if check_mode else gpus.before_deploy()
    planned = own_tasks.plan(system, entries, leasing, allow_disruption=params["allow_disruption"])
    return {**planned, "warnings": warnings}


def main() -> None:
    module = DiscreetModule(  # type: ignore[no-untyped-call]
        argument_spec={
            "containers": {"type": "list", "elements": "dict", "required": True},
            "lease_seconds": {"type": "float", "default": 600},
            "allow_disruption": {"type": "bool", "default": False},
            **PYNVML_OPTION,
        },
        supports_check_mode=True,
    )
    respond(module, lambda: plan(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
