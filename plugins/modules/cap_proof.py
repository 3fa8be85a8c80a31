#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cap_proof
short_description: The working part of the playbook verify
version_added: 0.1.0
description:
  - Starts throwaway containers, and fails unless they are MPS clients whose memory cap is enforced.
  - It removes what it made, so it reports no change. Check mode goes as far as the gate and the plan.
  - Use the playbook. This module's options and results change without notice.
author: The gpushare.mps contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpushare.mps._common
  - gpushare.mps._common.pynvml
options:
  memory:
    description: The cap to try, in MiB or as a size. By default V(1GiB).
    type: raw
  gpu:
    description: The index or UUID of the GPU. By default, wherever the plan finds room.
    type: raw
  image:
    description: An image on the host that has C(python3). By default, one is made of the host's own Python.
    type: raw
  user:
    description: The user in the container. By default, the image's.
    type: raw
"""

EXAMPLES = r"""
- name: Prove that a cap is enforced
  ansible.builtin.import_playbook: gpushare.mps.verify
"""

RETURN = r"""
msg:
  description: What was shown, or the step that failed.
  returned: always
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._front_end import PYNVML_OPTION, respond
from ..module_utils._mps.proof import verify


def main() -> None:
    options = {name: {"type": "raw"} for name in ("memory", "gpu", "image", "user")}
    module = AnsibleModule(argument_spec={**options, **PYNVML_OPTION}, supports_check_mode=True)
    params = module.params
    respond(module, lambda: verify.run(verify.parse(params), params["pynvml_directory"], check_mode=module.check_mode))


if __name__ == "__main__":
    main()
