"""Runs modules of community.docker on the host, each loaded once and forked for every call.

The controller sends a module as the archive that Ansible makes of it, and the host keeps that until the next boot.
"""

from __future__ import annotations

import base64
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from .. import paths, storage
from ..errors import MpsError, NeedsModulesError

CONTAINER = "docker_container"
IMAGE_PULL = "docker_image_pull"


class Answer(NamedTuple):
    """A module's result. `actions` are docker_container's words for what it did or would do, such as `created`."""

    changed: bool = False
    error: str | None = None
    actions: frozenset[str] = frozenset()
    before: Mapping[str, Any] = {}
    after: Mapping[str, Any] = {}
    container_id: str | None = None
    warnings: tuple[str, ...] = ()


class Modules(ExitStack):
    """`version` names the controller's code, and `sent` has the archives that came with this run, in base64."""

    def __init__(self, version: str, sent: Mapping[str, str], *, keep: bool) -> None:
        super().__init__()
        self._version = version
        self._sent = sent
        self._keep = keep
        self._loaded: dict[str, subprocess.Popen[bytes]] = {}

    def require(self, *modules: str) -> None:
        """Starts to load these, or asks the controller for the ones that the host lacks."""
        if missing := [name for name in modules if name not in self._sent and not os.path.isdir(self._kept(name))]:
            raise NeedsModulesError(missing)
        for name in modules:
            if name not in self._loaded:
                self._loaded[name] = self._load(name)

    def run(self, module: str, options: Mapping[str, Any], *, check_mode: bool = False) -> Answer:
        """With logging off, since a module would write its options to the journal, secrets and all."""
        self.require(module)
        child = self._loaded[module]
        modes = {"_ansible_check_mode": check_mode, "_ansible_diff": True, "_ansible_no_log": True}
        arguments = {**options, **modes, "_ansible_module_name": f"community.docker.{module}"}
        assert child.stdin and child.stdout  # noqa: PT018, S101  # pylint: disable=ansible-bad-function
        with suppress(BrokenPipeError):
            child.stdin.write(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode() + b"\n")
        return read_answer(child.stdout.readline(), module)

    def _kept(self, module: str) -> str:
        return f"{paths.MODULES}/{module}-{self._version}"

    def _unpack(self, module: str) -> str:
        """The directory with the module's code. A check run leaves none behind."""
        kept = self._kept(module)
        if os.path.isdir(kept):
            return kept
        if self._keep:
            storage.make_directory(paths.MODULES)
        scratch = self.enter_context(tempfile.TemporaryDirectory(dir=paths.MODULES if self._keep else None))
        code = f"{scratch}/code"
        try:
            zipfile.ZipFile(io.BytesIO(base64.b64decode(self._sent[module]))).extractall(code)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.path.dirname(scratch)) from error
        if not self._keep:
            return code
        os.chmod(code, 0o700)
        # Another deploy may have been faster.
        with suppress(OSError):
            os.rename(code, kept)
        return kept

    def _load(self, module: str) -> subprocess.Popen[bytes]:
        # In a module run this file lies in Ansible's zip archive, which Python imports from as from a directory.
        search_path = [self._unpack(module), os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
        program = (
            f"import sys; sys.path[:] = {search_path!r} + [path for path in sys.path if path]; "
            f"from _mps.adapters.community_docker_child import serve; serve({module!r})"
        )
        child = subprocess.Popen(  # pylint: disable=ansible-bad-function
            [sys.executable, "-c", program], 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        return self.enter_context(child)


def read_answer(line: bytes, module: str) -> Answer:
    if not line:
        raise MpsError(f"The process that runs community.docker.{module} has died.")
    result = json.loads(line)
    diff = result.get("diff") or {}
    return Answer(
        changed=bool(result.get("changed")),
        error=str(result.get("msg")) if result.get("failed") else None,
        actions=frozenset(word for action in result.get("actions", []) if isinstance(action, dict) for word in action),
        before=diff.get("before") or {},
        after=diff.get("after") or {},
        container_id=(result.get("container") or {}).get("Id"),
        warnings=tuple(map(_text, result.get("warnings", []))),
    )


def _text(warning: Any) -> str:
    """From ansible-core 2.19, a warning is a structure around its text."""
    return warning if isinstance(warning, str) else str(warning.get("event", warning).get("msg"))


def _bundle_child() -> None:
    """Never called. Ansible sends a host only the files that some import statement names."""
    from . import community_docker_child  # noqa: F401  # pylint: disable=unused-import
