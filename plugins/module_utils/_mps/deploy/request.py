"""Reads the variables of the role mps_workloads, and answers them with a preview or a deploy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import config, values
from ..adapters.community_docker import Modules
from ..errors import MpsError
from ..health import signals
from ..kept_code import KeptCode
from . import refusals, run, watch
from .plan import Request
from .system import System

_LIST = "mps_workloads_containers"


def read(given: Mapping[str, Any], system: System, *, check_mode: bool) -> Request:
    """The names lack their prefix mps_workloads_. `defaults` are the user's module_defaults for docker_container."""
    read = values.Variables(given, "mps_workloads_").read
    prune = read("prune", values.boolean, False)
    if prune and values.is_blank(given["containers"]):
        raise MpsError(f"mps_workloads_prune is true, but {_LIST} is not set. To remove all, set it to [].")
    return Request(
        entries=refusals.read_entries(system, given["containers"], _LIST, given["defaults"]),
        group=read("group", values.text, "default"),
        prune=prune,
        min_uptime=read("min_uptime", values.seconds, watch.MIN_UPTIME, 0, 3600),
        allow_disruption=read("allow_disruption", values.boolean, False),
        require_healthy=given["require_healthy"],
        check_mode=check_mode,
    )


def answer(given: Mapping[str, Any], system: System, *, check_mode: bool) -> run.Result:
    """With `preview`, the playbook deploy asks what the host needs. A host that is `alone` has no batch to wait for."""
    request = read(given, system, check_mode=check_mode)
    current = config.load() if given["preview"] else None
    if current and current.maintenance:
        return {"actions": [], "maintenance": True}
    if given["preview"] and not (check_mode or given["alone"]):
        return run.preview(system, request)
    with KeptCode(given["code_version"], given["code"], keep=not check_mode) as code, Modules(code) as modules:
        result = run.Deploy(system, modules, request).run()
    if result["changed"] and not check_mode:
        signals.refresh_ledger()
    return result
