"""Runs modules of community.docker on the host, each loaded once and forked for every call."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, NamedTuple, cast

from ..errors import MpsError
from ..kept_code import KeptCode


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
    """The loaded modules end with the `with` block."""

    def __init__(self, code: KeptCode) -> None:
        super().__init__()
        self._code = code
        self._loaded: dict[str, subprocess.Popen[bytes]] = {}

    def require(self, *modules: str) -> None:
        """Starts to load these, or asks the controller for the ones that the host lacks."""
        self._code.require(*modules)
        for name in modules:
            if name not in self._loaded:
                self._loaded[name] = self._load(name)

    def run(self, module: str, options: Mapping[str, Any], *, check_mode: bool = False) -> Answer:
        """With logging off, since a module would write its options to the journal, secrets and all."""
        self.require(module)
        child = self._loaded[module]
        modes = {"_ansible_check_mode": check_mode, "_ansible_diff": True, "_ansible_no_log": True}
        arguments = {**options, **modes, "_ansible_module_name": f"community.docker.{module}"}
        requests, answers = cast(BinaryIO, child.stdin), cast(BinaryIO, child.stdout)
        with suppress(BrokenPipeError):
            requests.write(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode() + b"\n")
            requests.flush()
        return read_answer(answers.readline(), module)

    def _load(self, module: str) -> subprocess.Popen[bytes]:
        search_path = [self._code.directory(module), os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
        program = (
            f"import sys; sys.path[:] = {search_path!r} + [path for path in sys.path if path]; "
            f"from _mps.adapters.community_docker_child import serve; serve({module!r})"
        )
        child = subprocess.Popen(  # pylint: disable=ansible-bad-function
            [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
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
