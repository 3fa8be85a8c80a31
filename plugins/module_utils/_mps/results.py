"""Turns the core's work into a module's result, with its errors as failures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import MpsError, NeedsCodeError, NeedsPynvmlError

Work = Callable[[], dict[str, Any]]


def attempt(work: Work) -> dict[str, Any]:
    try:
        return {"changed": False, **work()}
    except NeedsPynvmlError as error:
        return {"failed": True, "msg": str(error), "needs_pynvml": True}
    except NeedsCodeError as error:
        return {"failed": True, "msg": str(error), "needs_code": error.names}
    except MpsError as error:
        return {"failed": True, "msg": str(error)}
    except PermissionError as error:
        return {"failed": True, "msg": f"{error}. This task needs root; run it with become."}
    except OSError as error:
        return {"failed": True, "msg": f"{error}."}
