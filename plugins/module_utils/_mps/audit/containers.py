"""The reporter's audit of the containers: the ledger, the findings, and what is done about them."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

from .. import capability, paths
from ..adapters import docker, nvml
from ..config import Config
from ..errors import MpsError
from ..health import signals, surroundings
from ..health.checks import GpuCheck, RuntimeCheck
from ..health.jobs import Data, View
from ..health.status import finding
from ..ledger import accounts, holders, leases
from ..ledger.holders import Container
from . import excuses, findings, hard_caps, repairs, services
from .findings import Found
from .look import Look
from .services import Crashes

# Docker, NVML and the daemon are asked a moment apart, so what is just starting or leaving can look amiss once.
_SECOND_LOOK = 1.0


def audit(config: Config, view: View, known: Data) -> Data:
    inventory = nvml.Inventory.from_json(view.data[GpuCheck.key]["inventory"])
    docker_answers = bool(view.data.get(RuntimeCheck.key))
    if docker.is_installed() and not (docker_answers and docker.is_running()):
        # Docker's check has yet to run, or to notice. Its result brings the next audit.
        return {**known, "restart": None, "problem": None}
    may_act = view.healthy and not signals.is_quiet()
    if may_act and known.get("restart"):
        repairs.restart(known["restart"])
    stored = leases.load()
    containers = holders.containers() if docker_answers else []
    if may_act:
        repairs.revive(containers)
    waiting = leases.in_force(stored, containers)
    if len(leases.unfulfilled(stored, containers)) < len(stored):
        leases.drop_fulfilled()

    crashes = {key: Crashes(*fields) for key, fields in known.get("crashes", {}).items()}
    look = Look(config, containers, inventory, crashes)
    caps = hard_caps.enforce(look.clients, inventory, known.get("uncapped", {}))
    look, seen, found = _confirm(config, look, view, known.get("findings", []))
    shares_shm = capability.needs_shared_shm(inventory.driver)
    shm_device = surroundings.shm_device(config.daemon.pipe_directory) if shares_shm else None
    mounts = _check_mounts(look.clients, shm_device, known.get("mounts", {}))
    escaped = {each.container for each in found if each.kind == findings.ESCAPED}
    cut_off = [look.names[key] for key in mounts["cut_off"] if key in look.names]
    found += [Found(name, findings.ESCAPED, findings.CUT_OFF) for name in cut_off if name not in escaped]

    reasons: dict[str, dict[str, str]] = {}
    for name, kind, reason in found:
        reasons.setdefault(name, {})[kind] = reason
    ailing = {container.name: container for container in look.clients if container.name in reasons}
    restarts = repairs.Restarts(known.get("restarts", {}), time.monotonic())
    restart = restarts.choose([(c, reasons[n]) for n, c in ailing.items()]) if may_act and config.auto_restart else None
    return {
        "gpus": _ledger(config, look, waiting, caps.hard),
        "findings": [
            finding(name, kind, reason + (restarts.remark(ailing[name], kind) if name in ailing else ""))
            for name, kind, reason in found
        ],
        "serving": services.serving(look.ours, [*seen, *found]),
        "restart": restart,
        "restarts": restarts.history,
        "mounts": mounts,
        "crashes": look.crashes,
        "uncapped": caps.failed,
        "notice": caps.problem,
    }


def _confirm(
    config: Config, look: Look, view: View, published: Sequence[Data]
) -> tuple[Look, list[Found], list[Found]]:
    """The last look, all that it saw, and the findings. One that is new, or could lead to a restart, is seen twice."""
    standing = {Found(each["container"], each["kind"], each["reason"]).key for each in published}
    seen = look.judge(view)
    first = excuses.unexcused(seen, standing)
    if all(each.key in standing and each.kind not in {findings.ESCAPED, findings.SERVER_LOST} for each in first):
        return look, seen, first
    time.sleep(_SECOND_LOOK)
    inventory = nvml.read()
    if inventory.error:
        raise MpsError(inventory.error)
    look = Look(config, holders.containers() if look.containers else [], inventory, look.crashes)
    seen, before = look.judge(view), {each.key for each in first}
    return look, seen, [each for each in excuses.unexcused(seen, standing) if each.key in before]


def _ledger(config: Config, look: Look, waiting: Sequence[accounts.Lease], hard: Sequence[str]) -> list[dict[str, Any]]:
    holdings = holders.holdings(look.containers, look.inventory)
    leased = accounts.leased(waiting, [holding.share for holding in holdings])
    books = accounts.accounts(look.inventory.gpus, [*holdings, *leased], accounts.outsiders(look.usage, holdings))
    return [accounts.describe(account, config.daemon.gpus, look.usage, look.names, set(hard)) for account in books]


def _check_mounts(watched: Sequence[Container], shm_device: int | None, known: Data) -> Data:
    """Which containers hold a directory that the daemon no longer has. While its own stay, no more can come to."""
    try:
        status = os.stat(paths.CLIENTS)
    except FileNotFoundError:
        return {"cut_off": [], **known}
    directory = [status.st_ino, status.st_ctime_ns, shm_device]
    suspects = [c for c in watched if directory != known.get("directory") or c.id in known["cut_off"]]
    return {"directory": directory, "cut_off": [c.id for c in suspects if holders.has_lost_its_mount(c, shm_device)]}
