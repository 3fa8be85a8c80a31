"""Between a module and the core: results out, and the core's errors as failures."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._mps.results import Work, attempt

PYNVML_OPTION = {"pynvml_directory": {"type": "path"}}


class DiscreetModule(AnsibleModule):
    """A module that writes nothing to the host's journal, since its options hold the values of variables."""

    def log(self, msg: Any, log_args: Any = None) -> None:
        """Ansible calls this with every option of each run."""


def respond(module: AnsibleModule, work: Work) -> None:
    result = attempt(work)
    for warning in dict.fromkeys(result.pop("warnings", [])):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
