#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mps_probe
short_description: Probe the MPS control daemon now
version_added: 0.1.0
description:
  - Asks the control daemon one question, along the path that CUDA clients take, until the thresholds give a verdict.
  - The task fails unless the verdict is V(OK). It is never V(OK) in maintenance, or while the health reporter holds a
    deeper fault that a probe cannot see.
  - A host that has no NVIDIA GPU and has not been rolled out is skipped.
  - Any user may run it.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
  - gpushare.mps._common.pynvml
options:
  timeout:
    description: The seconds that one probe may take, the wait for other callers included.
    type: float
    default: 3
  retry_delay:
    description: The seconds from the start of one probe to the start of the next.
    type: float
    default: 2
  failure_threshold:
    description: This many failures in a row are V(IMPAIRED).
    type: int
    default: 3
  success_threshold:
    description: This many successes in a row are V(OK).
    type: int
    default: 1
  retries:
    description:
      - The most probes after the first. By default, enough for a verdict, and for an MPS server that is starting to
        become ready within 90 seconds.
      - If they run out first, the status is V(INSUFFICIENT_DATA), or V(INITIALIZING) while a server starts.
    type: int
  pipe_directory:
    description:
      - The daemon's pipe directory.
      - By default the rolled-out one, else E(CUDA_MPS_PIPE_DIRECTORY), else CUDA's own, C(/tmp/nvidia-mps).
    type: path
seealso:
  - module: gpushare.mps.mps_health_info
"""

EXAMPLES = r"""
- name: Stop here unless limits would be enforced
  gpushare.mps.mps_probe:

- name: Take one quick look, and go on whatever it shows
  gpushare.mps.mps_probe:
    timeout: 1
    failure_threshold: 1
  register: probe
  failed_when: false
"""

RETURN = r"""
status:
  description: The verdict. V(INITIALIZING) stands for maintenance, or for an MPS server that is still starting.
  returned: unless skipped
  type: str
  choices: [OK, IMPAIRED, INSUFFICIENT_DATA, INITIALIZING]
status_reason:
  description: Why the status is not V(OK).
  returned: when the status is not V(OK)
  type: str
  sample: mps control daemon probe timed out after 3s (daemon wedged?)
probes:
  description: Each probe, in order.
  returned: unless skipped
  type: list
  elements: dict
  contains:
    ok:
      description: Whether it succeeded.
      type: bool
    seconds:
      description: How long it took.
      type: float
    reason:
      description: Why it did not succeed.
      type: str
      returned: unless it succeeded
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import PYNVML_OPTION, respond
from ..module_utils._mps import config
from ..module_utils._mps.adapters import nvml
from ..module_utils._mps.health import gate
from ..module_utils._mps.health.status import OK


def probe(params: dict[str, Any]) -> dict[str, Any]:
    thresholds = config.Thresholds.read(params)
    current = config.load()
    if current is None and not nvml.has_gpu(params["pynvml_directory"]):
        return {"skipped": True, "msg": nvml.NO_GPU}
    verdict, probes = gate.decide(current, thresholds, params["retries"], params["pipe_directory"])
    if verdict.status == OK:
        return {"status": OK, "probes": probes}
    failure = {"failed": True, "msg": f"{verdict.status}: {verdict.reason}", "status_reason": verdict.reason}
    return {**failure, "status": verdict.status, "probes": probes}


def main() -> None:
    defaults = config.Thresholds()._asdict()
    module = AnsibleModule(
        argument_spec={
            **{name: {"type": type(value).__name__, "default": value} for name, value in defaults.items()},
            "retries": {"type": "int"},
            "pipe_directory": {"type": "path"},
            **PYNVML_OPTION,
        },
        supports_check_mode=True,
    )
    respond(module, lambda: probe(module.params))


if __name__ == "__main__":
    main()
