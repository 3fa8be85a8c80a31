"""The host's side of a deploy. The controller calls one stage at a time, and docker_container in between."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from .. import values
from ..errors import MpsError
from ..health import signals
from ..ledger import leases
from . import entry, plan, transaction
from .booking import Leasing
from .step import Step

LIST_VARIABLE = "mps_workloads_containers"

Request = Mapping[str, Any]
Result = dict[str, Any]


def run(request: Request, pynvml_directory: str | None, *, check_mode: bool) -> Result:
    leasing = Leasing(request["owner"], request["lease_seconds"], check_mode)
    last = bool(request.get("last"))
    try:
        if request["stage"] == "plan":
            return _plan(request, leasing, pynvml_directory)
        return _AFTER_THE_PLAN[request["stage"]](request, leasing) or {}
    except MpsError:
        last = True
        raise
    finally:
        if last and leasing.owner:
            leases.drop(leasing.owner)
            if request["stage"] != "plan":
                signals.refresh_ledger()


def _plan(request: Request, leasing: Leasing, pynvml_directory: str | None) -> Result:
    if request["prune"] and values.is_blank(request["containers"]):
        raise MpsError(f"mps_workloads_prune is true, but {LIST_VARIABLE} is not set. To remove all, set it to [].")
    entries = entry.parse_all(request["containers"], LIST_VARIABLE, request["defaults"])
    asked = plan.Request(
        entries, request["group"], request["prune"], request["require_healthy"], request["pulled"], leasing
    )
    made = plan.plan(asked, pynvml_directory)
    if leasing.owner:
        leases.drop(leasing.owner, keep=[Step(*step).name for group in made["groups"] for step in group])
    return made


def _gate(request: Request, _terms: Leasing) -> None:
    transaction.pass_gate(_steps(request))


def _make_way(request: Request, leasing: Leasing) -> Result | None:
    if leasing.owner and request["needed"]:
        leases.renew(leasing.owner, request["needed"], leasing.lease_seconds)
    return transaction.make_way(_steps(request)) if request["steps"] else None


def _settle(request: Request, leasing: Leasing) -> None:
    renewed = time.monotonic()

    def keep_alive() -> None:
        nonlocal renewed
        if leasing.owner and time.monotonic() > renewed + leasing.lease_seconds / 4:
            renewed = time.monotonic()
            leases.renew(leasing.owner, [], leasing.lease_seconds)

    if request["steps"]:
        transaction.settle(_steps(request), request["outcome"], request["min_uptime"], keep_alive)


def _give_up(_request: Request, _terms: Leasing) -> None:
    """All that is left to do is what follows any last stage."""


def _steps(request: Request) -> list[Step]:
    return [Step.from_json(step) for step in request["steps"]]


_AFTER_THE_PLAN: dict[str, Callable[[Request, Leasing], Result | None]] = {
    "gate": _gate,
    "make_way": _make_way,
    "settle": _settle,
    "give_up": _give_up,
}
