"""The reporter's audit of the containers: the ledger, the findings, and what is done about them."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

from .. import paths
from ..adapters import control, docker, nvml
from ..config import Config
from ..errors import MpsError
from ..health import signals
from ..health.checks import DaemonCheck, GpuCheck, RuntimeCheck
from ..health.jobs import Data, View
from ..health.status import SEVERAL, finding
from ..ledger import accounts, holders, leases
from ..ledger.holders import PARKED, Container
from . import findings, repairs

# NVML and the daemon are asked a moment apart, so a client that is just starting or leaving can look amiss once.
_SECOND_LOOK = 1.0
# No verdict waits for the audit, so a healthy daemon on a busy host gets longer than a probe allows.
_PATIENCE = 10.0


def audit(config: Config, view: View, known: Data) -> Data:
    inventory = nvml.Inventory.from_json(view.data[GpuCheck.key]["inventory"])
    docker_answers = bool(view.data.get(RuntimeCheck.key))
    if inventory.error or (docker.is_installed() and not (docker_answers and docker.is_running())):
        # A check says so already.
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

    watched = [container for container in containers if container.is_mps and container.running]
    mounts = _check_mounts(watched, known.get("mounts", {}))
    judged = _confirmed_findings(config, watched, inventory, view)
    for key in mounts["cut_off"]:
        judged[key] = {findings.ESCAPED: findings.CUT_OFF, **judged.get(key, {})}
    found = [(container, judged[container.id]) for container in watched if judged.get(container.id)]
    restarts = repairs.Restarts(known.get("restarts", {}), time.monotonic())
    restart = restarts.choose(found) if may_act and config.auto_restart else None
    listed = [
        finding(container.name, kind, reason + restarts.remark(container, kind))
        for container, reasons in found
        for kind, reason in reasons.items()
    ]
    return {
        "gpus": _ledger(config, containers, inventory, waiting),
        "findings": [*listed, *_overcommitments(containers, inventory)],
        "restart": restart,
        "restarts": restarts.history,
        "mounts": mounts,
    }


def _ledger(
    config: Config, containers: Sequence[Container], inventory: nvml.Inventory, waiting: Sequence[accounts.Lease]
) -> list[dict[str, Any]]:
    holdings = holders.holdings(containers, inventory)
    usage = holders.usage(inventory)
    leased = accounts.leased(waiting, [holding.share for holding in holdings])
    books = accounts.accounts(inventory.gpus, [*holdings, *leased], accounts.outsiders(usage, holdings))
    return [accounts.describe(account, config.daemon.gpus, usage) for account in books]


def _overcommitments(containers: Sequence[Container], inventory: nvml.Inventory) -> list[dict[str, Any]]:
    """Among the containers that run. While a deploy swaps two, the stopped ones hold the same room as the new ones."""
    running = [c for c in containers if c.running and not c.name.endswith(PARKED)]
    books = accounts.accounts(inventory.gpus, [accounts.Holding(c.name, c.share) for c in running if c.share], [])
    reasons = filter(None, map(findings.overcommitted, books))
    return [finding(SEVERAL, findings.OVERCOMMITTED, reason) for reason in reasons]


def _check_mounts(watched: Sequence[Container], known: Data) -> Data:
    """Which containers hold a clients' directory that was deleted. While it is the same one, no more can come to."""
    try:
        status = os.stat(paths.CLIENTS)
    except FileNotFoundError:
        return {"cut_off": [], **known}
    directory = [status.st_ino, status.st_ctime_ns]
    suspects = [c for c in watched if directory != known.get("directory") or c.id in known["cut_off"]]
    return {"directory": directory, "cut_off": [c.id for c in suspects if holders.has_lost_its_mount(c)]}


def _confirmed_findings(
    config: Config, watched: Sequence[Container], inventory: nvml.Inventory, view: View
) -> dict[str, dict[str, str]]:
    first = _look(config, watched, inventory, view)
    if not first:
        return {}
    time.sleep(_SECOND_LOOK)
    inventory = nvml.read()
    if inventory.error:
        raise MpsError(inventory.error)
    second = _look(config, watched, inventory, view)
    return {key: {k: r for k, r in reasons.items() if k in first.get(key, {})} for key, reasons in second.items()}


def _look(
    config: Config, watched: Sequence[Container], inventory: nvml.Inventory, view: View
) -> dict[str, dict[str, str]]:
    ever = {int(pid): server for pid, server in view.data.get(DaemonCheck.key, {}).get("attached", {}).items()}
    usage = holders.usage(inventory)
    if not watched or not (usage or ever):
        return {}
    timeout = max(config.thresholds.timeout, _PATIENCE * view.healthy)
    try:
        servers, clients = control.attachments(config.daemon.pipe_directory, timeout)
        attached = findings.Attachments({client.pid for client in clients}, servers, ever)
    except control.ControlError as error:
        if view.healthy:
            # Judging without the daemon's word would clear a SERVER_LOST on a host that reads OK.
            raise MpsError(f"mps control daemon probe {error}") from error
        attached = findings.Attachments(None, None, ever)
    homes = {pid: docker.container_of(pid) for pid in ever}
    judged = {
        container.id: findings.judge(
            container.share,
            [use for use in usage if use.container_id == container.id],
            [pid for pid, home in homes.items() if home == container.id],
            attached,
        )
        for container in watched
        if container.share
    }
    return {key: reasons for key, reasons in judged.items() if reasons}
