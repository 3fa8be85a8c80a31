"""The code of community.docker's modules, as the controller sends it to a host."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import module_loader
from ansible.release import __version__ as ansible_version

from ..module_utils._mps.adapters.community_docker import CONTAINER

COLLECTION = "community.docker"

# A zip archive starts like this in base64.
_ARCHIVE = re.compile(rb"UEsDB[A-Za-z0-9+/]+=*")


def version() -> str:
    """A digest of the code that `archive` would send, at a fraction of its cost. A host keeps code under this name."""
    plugins = Path(str(module_loader.find_plugin(f"{COLLECTION}.{CONTAINER}"))).parents[1]
    digest = hashlib.sha256(ansible_version.encode())
    for path in sorted([*plugins.glob("modules/docker_*.py"), *plugins.glob("module_utils/**/*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def archive(action: ActionBase, module: str, task_vars: dict[str, Any]) -> str:
    """The module and all that it imports, in base64, out of the program that Ansible would run for it."""
    built: Any = action._configure_module(f"{COLLECTION}.{module}", {}, task_vars)  # noqa: SLF001
    # Before ansible-core 2.19 the program is the third of four values.
    program = getattr(built[0], "b_module_data", None) or built[2]
    found = _ARCHIVE.findall(program)
    if not found:
        raise AnsibleActionFail(f"ansible-core {ansible_version} packs {COLLECTION}.{module} in an unknown way.")
    return str(max(found, key=len).decode())
