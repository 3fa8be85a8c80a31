#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: workloads_state
short_description: The working part of the role mps_workloads
version_added: 0.1.0
description:
  - Plans a host's containers and changes them, with M(community.docker.docker_container) to compare and create.
  - Use the role. This module's options and results change without notice.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
  - gpushare.mps._common.pynvml
  - gpushare.mps._common.request
"""

EXAMPLES = r"""
- name: Deploy the containers
  ansible.builtin.import_role:
    name: gpushare.mps.mps_workloads
"""

RETURN = r"""
actions:
  description: What was done to each container, or would be.
  returned: always
  type: list
  elements: str
containers:
  description: By name, each container's C(outcome), and whether it C(failed).
  returned: when the host has worked on its list
  type: dict
"""

import importlib
import json
import sys
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import PYNVML_OPTION, respond
from ..module_utils._mps.kept_code import CONTAINER, CORE, KeptCode


def deploy(given: dict[str, Any], pynvml_directory: str | None, *, check_mode: bool) -> dict[str, Any]:
    """Runs the host's compiled copy of the core. Packing and compiling it anew would be a third of a re-run's time."""
    with KeptCode(given["code_version"], given["code"], keep=not check_mode) as code:
        # Most deploys need both, and each request costs a module run.
        code.require(CORE, CONTAINER)
        sys.path.insert(0, code.directory(CORE))
        if not check_mode:
            code.directory(CONTAINER)
        return dict(importlib.import_module(f"{CORE}.workloads").answer(given, pynvml_directory, check_mode=check_mode))


def main() -> None:
    module = AnsibleModule(
        argument_spec={"request": {"type": "str", "required": True, "no_log": True}, **PYNVML_OPTION},
        supports_check_mode=True,
    )
    given = json.loads(module.params["request"])
    respond(module, lambda: deploy(given, module.params["pynvml_directory"], check_mode=module.check_mode))


if __name__ == "__main__":
    main()
