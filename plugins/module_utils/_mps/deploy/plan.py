"""What a deploy has to do on this host, and in which order, from one look at it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import config
from ..adapters import docker
from ..errors import MpsError
from ..health import status_file
from ..health.status import IMPAIRED
from ..ledger import holders
from ..ledger.accounts import Holding
from ..ledger.holders import PARKED, Container
from ..ledger.share import GROUP_LABEL
from . import booking, ordering
from .compare import Comparison
from .entry import Entry
from .step import Step


class Request(NamedTuple):
    """With `require_healthy`, any IMPAIRED check closes the gate. `pulled` says that this run has done its pulls."""

    entries: list[Entry]
    group: str
    prune: bool
    require_healthy: bool
    pulled: bool
    leasing: booking.Leasing


def plan(request: Request, pynvml_directory: str | None) -> dict[str, Any]:
    entries = request.entries
    on_gpu = [entry for entry in entries if entry.needs_gpu]
    if stray := next((entry for entry in on_gpu if entry.is_remote), None):
        raise MpsError(f"{stray.name}: a GPU entry needs the host's own Docker; remove docker_host and DOCKER_HOST.")
    host = booking.examine(on_gpu, pynvml_directory) if on_gpu else None
    reason, held = _gate(request, host)
    placed = [entry for entry in on_gpu if entry.name not in held]

    def owns(listed: Sequence[Container]) -> dict[str, list[Container]]:
        owned = {
            entry.name: [c for c in listed if c.name.removesuffix(PARKED) == entry.name and booking.gives_up(entry, c)]
            for entry in entries
            if entry.name not in held and not entry.is_remote
        }
        return {**owned, **{container.name: [container] for container in _pruned(request, listed)}}

    planned = booking.plan(placed, host, request.leasing, owns) if host and placed else None
    listed = planned.containers if planned else _local_containers(request)
    comparison = Comparison(listed, planned, request.group, pulled=request.pulled)
    pruned = [Entry(c.name, "absent", {"name": c.name, "state": "absent"}) for c in _pruned(request, listed)]
    found = list(
        filter(None, (comparison.stop_only(e) if e.name in held else comparison.step(e) for e in [*pruned, *entries]))
    )
    due = {step.name for step in found if not comparison.is_as_left(step)}
    # The container whose namespace a linked one shares may be replaced in this very run.
    steps = {step.name: step for step in found if step.name in due or (due and step.linked)}
    return {
        "groups": [[list(steps[name]) for name in group] for group in _order(steps, planned)],
        "gpu_numbers": {gpu.uuid: gpu.number for gpu in host.inventory.gpus} if host else {},
        "refused": held,
        "reason": reason,
        "rolled_out": host is None or host.config is not None or not any(entry.mps for entry in on_gpu),
    }


def _order(steps: Mapping[str, Step], planned: booking.Plan | None) -> list[list[str]]:
    held = planned.held if planned else {}
    moves = [
        ordering.Move(name, held.get(name, []), step.after, step.options["state"] == "absent", step.leftover)
        for name, step in steps.items()
    ]
    staying = [Holding(name, share) for name, shares in held.items() if name not in steps for share in shares]
    return ordering.groups(moves, [*planned.others, *staying] if planned else [], planned.capacity if planned else None)


def _gate(request: Request, host: booking.Host | None) -> tuple[str | None, list[str]]:
    """Why the host must fail, and the entries that stay as they are."""
    on_gpu = [entry for entry in request.entries if entry.needs_gpu]
    shared = [entry.name for entry in on_gpu if entry.mps]
    if host and (reason := booking.why_no_gpu(host)):
        return reason, [entry.name for entry in on_gpu]
    if host and not docker.is_installed():
        return "Docker is not installed on this host", [entry.name for entry in on_gpu]
    if host and shared and (reason := booking.why_closed(host, check_mode=request.leasing.check_mode)):
        return reason, shared
    if request.require_healthy and config.load():
        status = status_file.health_now(status_file.load())
        if status["overallStatus"] == IMPAIRED:
            return status_file.summary(status), shared
    return None, []


def _local_containers(request: Request) -> list[Container]:
    needed = request.prune or not all(entry.is_remote for entry in request.entries)
    return holders.containers() if needed and docker.is_installed() else []


def _pruned(request: Request, listed: Sequence[Container]) -> list[Container]:
    kept = {name for entry in request.entries for name in (entry.name, entry.name + PARKED)}
    # By its name too, since a container can inherit the labels from a committed image.
    named = [c for c in listed if c.share and c.share.name == c.name.removesuffix(PARKED)]
    mine = [container for container in named if container.labels.get(GROUP_LABEL) == request.group]
    return [container for container in mine if request.prune and container.name not in kept]
