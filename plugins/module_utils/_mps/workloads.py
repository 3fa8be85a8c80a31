"""The work of the module workloads_state: the proof where it is due, and the deploy, in a process of their own."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Mapping
from typing import Any

from .deploy import request
from .deploy.system import System
from .proof import gpus
from .results import Work, attempt

_KILLED = "The process on the host was killed. The reporter or the next deploy finishes or undoes what it began."


def answer(given: Mapping[str, Any], pynvml_directory: str | None, *, check_mode: bool) -> dict[str, Any]:
    def deploy() -> dict[str, Any]:
        warnings = [] if check_mode else gpus.before_deploy()
        result = request.answer(given, System(pynvml_directory), check_mode=check_mode)
        return {**result, "warnings": [*warnings, *result.get("warnings", [])]}

    return _detached(deploy)


def _detached(work: Work) -> dict[str, Any]:
    """Works in a process with a session of its own, which neither a hang-up nor Ansible's signals reach."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(reader)
            os.setsid()
            for descriptor in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            try:
                result = attempt(work)
            except Exception:  # noqa: BLE001 (this process has no other way to say it)
                result = {"failed": True, "msg": f"The module broke. Report this:\n{traceback.format_exc()}"}
            with open(writer, "w", encoding="utf-8") as pipe:
                json.dump(result, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, encoding="utf-8") as answers:
        answer = answers.read()
    os.waitpid(pid, 0)
    return dict(json.loads(answer)) if answer else {"failed": True, "changed": True, "msg": _KILLED}
