"""Who is on the host's GPUs, according to Docker and the process table."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from .. import capability, paths
from ..adapters import control, docker
from ..adapters.nvml import Inventory
from ..errors import MpsError
from .accounts import Holding, Usage, beyond
from .share import DEDICATED, NVIDIA_MPS, Share

PARKED = ".gpushare-previous"
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"

_LIVE_STATES = ("running", "restarting", "paused")
_COMM_LENGTH = 15


class Container(NamedTuple):
    id: str
    name: str
    running: bool
    labels: dict[str, str]
    share: Share | None

    @property
    def is_mps(self) -> bool:
        return self.share is not None and self.share.mode == NVIDIA_MPS


def containers() -> list[Container]:
    found = []
    for summary in docker.summaries():
        # A legacy link adds a name with a second slash.
        name = min(summary["Names"] or ["/"], key=lambda name: name.count("/"))[1:]
        labels = summary["Labels"] or {}
        running = summary["State"] in _LIVE_STATES
        found.append(Container(summary["Id"], name, running, labels, Share.from_labels(name, labels)))
    return sorted(found, key=lambda container: container.name)


def containers_if_running() -> list[Container]:
    """Empty only where none can be running."""
    if docker.is_running():
        return containers()
    if docker.is_installed() and docker.some_container_runs():
        raise MpsError("Docker is not running, but containers are, and they may be MPS containers. Start Docker first.")
    return []


def holdings(listed: Sequence[Container], inventory: Inventory) -> list[Holding]:
    """Ours by their labels. Someone else's container holds the GPUs that it names."""
    by_name = {container.name: container.share for container in listed}
    held = []
    for container in listed:
        share = container.share
        if share is None and (details := docker.inspect(container.id)) and (gpus := named_gpus(details, inventory)):
            share = Share(container.name, DEDICATED, gpus)
        # A replacement inherits the share of the container that is parked for it.
        heir = by_name.get(container.name.removesuffix(PARKED)) if container.name.endswith(PARKED) else None
        if share and heir and not container.running:
            share = beyond(share, [heir])
        if share:
            held.append(Holding(container.name, share, container.id))
    return held


def named_gpus(details: docker.Json, inventory: Inventory) -> tuple[str, ...]:
    """Asking for all of them, as an exporter does, names none."""
    host = details["HostConfig"]
    selectors: list[str] = []
    for request in _gpu_requests(details):
        # Docker answers a count with the first GPUs.
        selectors += request["DeviceIDs"] or map(str, range(min(request["Count"], len(inventory.gpus))))
    if host.get("Runtime") == "nvidia" and not selectors:
        env = dict(variable.partition("=")[::2] for variable in details["Config"]["Env"] or [])
        selectors += env.get(VISIBLE_DEVICES, "").split(",")
    by_name = [capability.lookup(inventory, s.strip().rpartition("nvidia.com/gpu=")[2]) for s in selectors]
    wants_all = any(r["Count"] < 0 for r in _gpu_requests(details)) or any(s.endswith("all") for s in selectors)
    by_node = [gpu for gpu in inventory.gpus if f"/dev/nvidia{gpu.minor}" in _nodes(details) and not wants_all]
    return tuple(dict.fromkeys(gpu.uuid for gpu in [*by_name, *by_node] if gpu))


def loses_gpu_on_reload(details: docker.Json) -> bool:
    """systemd knows nothing of devices that the toolkit's hook added, and takes them away when it reloads."""
    host = details["HostConfig"]
    by_hook = host.get("Runtime") == "nvidia" or any(request["Driver"] != "cdi" for request in _gpu_requests(details))
    return by_hook and not host["Privileged"] and "/dev/nvidiactl" not in _nodes(details)


def has_lost_its_mount(container_id: str) -> bool:
    """A mount outlives the deletion of its directory, and never sees the one that takes its place."""
    details = docker.inspect(container_id)
    try:
        with open(f"/proc/{details and details['State']['Pid']}/mountinfo", "rb") as file:
            return f"/{os.path.basename(paths.CLIENTS)}//deleted ".encode() in file.read()
    except OSError:
        return False


def usage(inventory: Inventory) -> list[Usage]:
    return [
        Usage(gpu.uuid, process, docker.container_of(process.pid), _is_mps_server(process.pid))
        for gpu in inventory.gpus
        for process in gpu.processes
    ]


def _gpu_requests(details: docker.Json) -> list[docker.Json]:
    return [
        request
        for request in details["HostConfig"].get("DeviceRequests") or []
        if request["Driver"] == "nvidia"
        or any("gpu" in capabilities for capabilities in request["Capabilities"] or [])
        or any("nvidia.com/" in name for name in request["DeviceIDs"] or [])
    ]


def _nodes(details: docker.Json) -> set[str]:
    return {device["PathOnHost"] for device in details["HostConfig"].get("Devices") or []}


def _is_mps_server(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/comm", "rb") as file:
            return file.read().strip() == control.SERVER_BINARY[:_COMM_LENGTH].encode()
    except OSError:
        return False
