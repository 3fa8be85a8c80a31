#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: workloads_state
short_description: The working part of the role mps_workloads
version_added: 0.1.0
description:
  - Plans a host's containers, and has M(community.docker.docker_container) change those that need it.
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
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import PYNVML_OPTION, respond
from ..module_utils._mps.deploy import stages


def main() -> None:
    module = AnsibleModule(
        argument_spec={"request": {"type": "str", "required": True, "no_log": True}, **PYNVML_OPTION},
        supports_check_mode=True,
    )
    request = json.loads(module.params["request"])
    respond(module, lambda: stages.run(request, module.params["pynvml_directory"], check_mode=module.check_mode))


if __name__ == "__main__":
    main()
