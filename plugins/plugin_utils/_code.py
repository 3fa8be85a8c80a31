"""The code that runs on a host, as the controller sends it: our core, and modules of community.docker."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import zipfile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import module_loader
from ansible.release import __version__ as ansible_version

from ..module_utils._mps.kept_code import CONTAINER, CORE

COLLECTION = "community.docker"

_MODULE_UTILS = Path(__file__).parents[1] / "module_utils"
# A zip archive starts like this in base64.
_ARCHIVE = re.compile(rb"UEsDB[A-Za-z0-9+/]+=*")


def version() -> str:
    """A digest of the code that `archive` would send, at a fraction of its cost. A host keeps code under this name."""
    plugins = Path(str(module_loader.find_plugin(f"{COLLECTION}.{CONTAINER}"))).parents[1]
    digest = hashlib.sha256(repr([ansible_version, core()]).encode())
    for path in sorted([*plugins.glob("modules/docker_*.py"), *plugins.glob("module_utils/**/*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def archive(action: ActionBase, name: str, task_vars: dict[str, Any]) -> str:
    """A zip archive, in base64."""
    return pack(core()) if name == CORE else _module(action, name, task_vars)


def core() -> dict[str, str]:
    """The text of each file of the core, by its path in an archive."""
    paths = sorted(_MODULE_UTILS.glob(f"{CORE}/**/*.py"))
    return {str(path.relative_to(_MODULE_UTILS)): path.read_text("utf-8") for path in paths}


def pack(sources: dict[str, str]) -> str:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, text in sources.items():
            packed.writestr(name, text)
    return base64.b64encode(content.getvalue()).decode()


def _module(action: ActionBase, module: str, task_vars: dict[str, Any]) -> str:
    """The module and all that it imports, out of the program that Ansible would run for it."""
    built: Any = action._configure_module(f"{COLLECTION}.{module}", {}, task_vars)  # noqa: SLF001
    # Before ansible-core 2.19 the program is the third of four values.
    program = getattr(built[0], "b_module_data", None) or built[2]
    found = _ARCHIVE.findall(program)
    if not found:
        raise AnsibleActionFail(f"ansible-core {ansible_version} packs {COLLECTION}.{module} in an unknown way.")
    return str(max(found, key=len).decode())
