#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mps_health_info
short_description: Read a host's health and its GPU ledger
version_added: 0.1.0
description:
  - Returns what the host's health reporter last published. A status that is too old reads V(INSUFFICIENT_DATA).
  - It does not fail for an impaired host, or for one that has not been rolled out. Any user may run it.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
  - gpushare.mps._common.pynvml
seealso:
  - module: gpushare.mps.mps_probe
"""

EXAMPLES = r"""
- name: Read the host's health
  gpushare.mps.mps_health_info:
  register: mps

- name: Require a healthy host with 4 GiB to spare on one GPU
  ansible.builtin.assert:
    that:
      - mps.health.overallStatus == 'OK'
      - mps.gpus | map(attribute='remainingMemoryInMiB') | max >= 4096
"""

RETURN = r"""
health:
  description: The status document, in the shape of ECS's C(healthStatus).
  returned: always
  type: dict
  contains:
    overallStatus:
      description: The worst status of any check.
      type: str
      choices: [IMPAIRED, INSUFFICIENT_DATA, INITIALIZING, OK]
    details:
      description: For each check its C(type), C(status), C(lastUpdated), C(lastStatusChange) and any C(statusReason).
      type: list
      elements: dict
    findings:
      description: Faults of containers, each with C(container) (V(*) for several), C(kind) and C(reason).
      returned: when there are any
      type: list
      elements: dict
gpus:
  description: The ledger, one entry for each GPU.
  returned: always
  type: list
  elements: dict
  contains:
    gpuId:
      description: The GPU's UUID.
      type: str
    index:
      description: Its index.
      type: int
    name:
      description: Its model.
      type: str
    shared:
      description: Whether the daemon serves it.
      type: bool
    capProof:
      description: Whether a throwaway container was refused above its memory cap on this GPU.
      type: str
      choices: [PROVEN, NOT_PROVEN, FAILED]
    capProofReason:
      description: Why it is not proven, or the step that failed.
      returned: unless it is proven
      type: str
    sharingMode:
      description: How it is used.
      type: str
      choices: [IDLE, NVIDIA_MPS, DEDICATED]
    totalMemoryInMiB:
      description: NVML's total, less what the driver reserves.
      type: int
    promisedMemoryInMiB:
      description: What containers, and deploys under way, hold.
      type: int
    usedMemoryInMiB:
      description: What processes use.
      type: int
    remainingMemoryInMiB:
      description:
        - The total, less what is promised, what other people's processes use, and the margin.
        - On a shared GPU, this is the largest C(mps.memory) that one more process can get.
      type: int
    marginMemoryInMiB:
      description: What is kept free for the MPS server, and for what each client takes beyond its cap.
      type: int
    containerCount:
      description: How many hold a share of it.
      type: int
    containers:
      description:
        - Each one's C(name), C(memoryInMiB), C(usedMemoryInMiB) and C(cap).
        - The C(cap) of an MPS container is V(hard) where the driver enforces its share, and else V(cooperative).
      type: list
      elements: dict
    processes:
      description: Every process on it, with its C(pid), C(name), C(container) (or null) and C(usedMemoryInMiB).
      type: list
      elements: dict
serving:
  description:
    - For each container with a share or an entry, whether it runs, is healthy and has no finding.
    - It is from the last audit, and says nothing of the host's own health.
  returned: always
  type: dict
  sample: {whisper: true, embed: false}
rolled_out:
  description: Whether the host has been rolled out.
  returned: always
  type: bool
has_gpu:
  description: Whether the host has an NVIDIA GPU, or had one at its rollout.
  returned: always
  type: bool
maintenance:
  description: Whether the host is in maintenance.
  returned: always
  type: bool
pending:
  description: Changes that wait for a restart of the daemon or a reload of systemd.
  returned: always
  type: list
  elements: str
sinks:
  description:
    - For each sink its C(name), the events C(waiting) and C(dropped), its current C(error), and the last cause of a
      C(loss).
  returned: always
  type: list
  elements: dict
problems:
  description: The reporter's own troubles, such as a full disk.
  returned: always
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import PYNVML_OPTION, respond
from ..module_utils._mps import config
from ..module_utils._mps.health import info


def read(pynvml_directory: str | None) -> dict[str, Any]:
    current = config.load()
    return info.of_rolled_out(current) if current else info.of_bare(pynvml_directory)


def main() -> None:
    module = AnsibleModule(argument_spec=PYNVML_OPTION, supports_check_mode=True)
    respond(module, lambda: read(module.params["pynvml_directory"]))


if __name__ == "__main__":
    main()
