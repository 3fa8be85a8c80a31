#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_state
short_description: The working part of the role mps_host
version_added: 0.1.0
description:
  - Brings a host to the state that the role's variables describe, in one run.
  - Use the role. This module's options and results change without notice.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
  - gpushare.mps._common.pynvml
  - gpushare.mps._common.request
"""

EXAMPLES = r"""
- name: Roll out MPS
  ansible.builtin.import_role:
    name: gpushare.mps.mps_host
"""

RETURN = r"""
actions:
  description: What was done, or would be.
  returned: success
  type: list
  elements: str
pending:
  description: Changes that wait for an idle host, or for permission to disrupt.
  returned: success
  type: list
  elements: str
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import PYNVML_OPTION, respond
from ..module_utils._mps.host import apply, plan, removal, settings


def converge(request: dict[str, Any], directory: str | None, *, check_mode: bool) -> dict[str, Any]:
    wanted = settings.parse(request["settings"], settings.salt_of_host())
    preview = check_mode or request["preview"]
    if wanted.state == "absent":
        return removal.preview(wanted) if preview else removal.apply(wanted)
    payload = plan.Payload(request["units"], request["release_digest"], directory)
    return apply.preview(wanted, payload) if preview else apply.apply(wanted, payload)


def main() -> None:
    module = AnsibleModule(
        argument_spec={"request": {"type": "str", "required": True, "no_log": True}, **PYNVML_OPTION},
        supports_check_mode=True,
    )
    request = json.loads(module.params["request"])
    respond(module, lambda: converge(request, module.params["pynvml_directory"], check_mode=module.check_mode))


if __name__ == "__main__":
    main()
