# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: from_ecs_resources
short_description: Turn an ECS container's resource requirements into an entry's GPU settings
version_added: 0.1.0
author: The gpushare.mps contributors
description:
  - Reads the C(resourceRequirements) of one Amazon ECS container definition, and returns the C(mps) or C(gpus) to
    combine into an entry of C(mps_workloads_containers).
  - Fails on what the ECS API reference rules out, such as a GPU requirement with both C(value) and C(sharingStrategy)
    or neither, a C(memory) below 1, or a C(maxComputePercent) outside 1 to 100.
  - Also fails on an unknown key, on a second GPU requirement, and on a fractional C(value), which asks for a vGPU.
options:
  _input:
    description:
      - The container's C(resourceRequirements). V(null) counts as an empty list.
      - Keys may be spelled as in the API (C(sharingStrategy)) or as in CloudFormation (C(SharingStrategy)).
    type: list
    elements: dict
    required: true
notes:
  - Requirements of type C(InferenceAccelerator) and C(NeuronDevice) are checked, then left out of the result.
  - ECS puts the MPS containers of one task on the same GPU. To get that here, give their entries the same C(mps.gpu).
seealso:
  - name: ResourceRequirement
    description: The input, in the Amazon ECS API reference.
    link: https://docs.aws.amazon.com/AmazonECS/latest/APIReference/API_ResourceRequirement.html
"""

EXAMPLES = r"""
- name: Read a share of a GPU
  ansible.builtin.debug:
    msg: "{{ requirements | gpushare.mps.from_ecs_resources }}"
    # {"mps": {"memory": 4096, "max_compute_percent": 50}}
  vars:
    requirements:
      - type: GPU
        sharingStrategy:
          nvidiaMps: {memory: 4096, maxComputePercent: 50}

- name: Read a request for every GPU of the host
  ansible.builtin.debug:
    msg: "{{ [{'type': 'GPU', 'value': 'ALL'}] | gpushare.mps.from_ecs_resources }}"
    # {"gpus": "all"}

- name: Run the first container of a task definition
  ansible.builtin.include_role:
    name: gpushare.mps.mps_workloads
  vars:
    container: "{{ (lookup('ansible.builtin.file', 'task.json') | from_json).containerDefinitions[0] }}"
    gpu_settings: "{{ container.resourceRequirements | default([]) | gpushare.mps.from_ecs_resources }}"
    mps_workloads_containers:
      - "{{ {'name': container.name, 'image': container.image} | combine(gpu_settings) }}"
"""

RETURN = r"""
_value:
  description: The GPU settings of an entry. Empty when the container asks for no GPU.
  type: dict
  contains:
    mps:
      description: C(memory) in MiB and, if the input sets it, C(max_compute_percent).
      type: dict
      returned: for a GPU requirement with C(sharingStrategy)
    gpus:
      description: The number of whole GPUs, or V(all).
      type: raw
      returned: for a GPU requirement with C(value)
"""

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..module_utils._mps.deploy import ecs
from ..module_utils._mps.errors import MpsError


def from_ecs_resources(requirements: object) -> dict[str, object]:
    try:
        return ecs.from_resources(requirements)
    except MpsError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"from_ecs_resources": from_ecs_resources}
