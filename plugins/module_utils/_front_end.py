"""Between a module and the core: results out, and the core's errors as failures."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._mps.errors import MpsError, NeedsModulesError, NeedsPynvmlError

PYNVML_OPTION = {"pynvml_directory": {"type": "path"}}

_KILLED = "The process on the host was killed. The reporter or the next deploy finishes or undoes what it began."

Work = Callable[[], dict[str, Any]]


class DiscreetModule(AnsibleModule):
    """A module that writes nothing to the host's journal, since its options hold the values of variables."""

    def log(self, msg: Any, log_args: Any = None) -> None:
        """Ansible calls this with every option of each run."""


def respond(module: AnsibleModule, work: Work, *, detached: bool = False) -> None:
    """With `detached`, the work goes on to its end if the connection is lost."""
    result = _detached(work) if detached else _attempt(work)
    for warning in dict.fromkeys(result.pop("warnings", [])):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)


def _attempt(work: Work) -> dict[str, Any]:
    try:
        return {"changed": False, **work()}
    except NeedsPynvmlError as error:
        return {"failed": True, "msg": str(error), "needs_pynvml": True}
    except NeedsModulesError as error:
        return {"failed": True, "msg": str(error), "needs_modules": error.modules}
    except MpsError as error:
        return {"failed": True, "msg": str(error)}
    except PermissionError as error:
        return {"failed": True, "msg": f"{error}. This task needs root; run it with become."}
    except OSError as error:
        return {"failed": True, "msg": f"{error}."}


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
                result = _attempt(work)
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
