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

import importlib
import json
import os
import sys
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import respond
from ..module_utils._mps import paths
from ..module_utils._mps.host import release
from ..module_utils._mps.kept_code import CORE, KeptCode


def converge(request: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    """Runs the controller's release: the host's compiled copy if that is intact, or else the one that is sent."""
    with KeptCode(request["release_digest"], request["code"], keep=False) as code:
        is_installed = release.is_installed(request["release_digest"])
        directory = os.path.realpath(paths.RELEASE) if is_installed else code.directory(CORE)
        sys.path.insert(0, directory)
        return dict(importlib.import_module(f"{CORE}.host.request").answer(request, directory, check_mode=check_mode))


def main() -> None:
    module = AnsibleModule(
        argument_spec={"request": {"type": "str", "required": True, "no_log": True}},
        supports_check_mode=True,
    )
    request = json.loads(module.params["request"])
    respond(module, lambda: converge(request, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
