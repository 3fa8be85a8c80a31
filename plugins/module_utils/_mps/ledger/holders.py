"""Who is on the host's GPUs, according to Docker and the process table."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import capability, paths
from ..adapters import control, docker, docker_types, process_table
from ..adapters.docker_types import Access
from ..adapters.nvml import Gpu, GpuProcess, Inventory
from ..errors import MpsError
from .accounts import Holding, Usage, beyond
from .share import DEDICATED, NVIDIA_MPS, Share

# During a change, the old container is parked under the first suffix, and the new one is made under the second.
PARKED = ".gpushare-previous"
NEXT = ".gpushare-next"
# The names of the proof's containers start with this.
THROWAWAY = "gpushare-mps-verify"
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
ALL = "all"

_COMM_LENGTH = 15


class Container(docker_types.Container):
    """A container, with the share that its labels record."""

    __slots__ = ()

    @property
    def share(self) -> Share | None:
        return Share.from_labels(self.name, self.labels)

    @property
    def is_mps(self) -> bool:
        return self.share is not None and self.share.mode == NVIDIA_MPS

    @property
    def is_throwaway(self) -> bool:
        """Whether the proof made it."""
        return self.name.startswith(THROWAWAY) and self.auto_remove and self.share is not None

    @property
    def is_transient(self) -> bool:
        """Whether it exists under this name only during a change or a proof."""
        return self.name != base_name(self.name) or self.is_throwaway


def base_name(name: str) -> str:
    """The name that a container has outside a change."""
    return name.removesuffix(PARKED).removesuffix(NEXT)


def containers() -> list[Container]:
    return [Container(*found) for found in docker.containers()]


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
        if share is None and _may_run(container) and (gpus := named_gpus(container.access, inventory)):
            share = Share(container.name, DEDICATED, gpus)
        # Of a name's containers only one runs at a time, so the others hold only what they need beyond its share.
        heir = by_name.get(base_name(container.name)) if base_name(container.name) != container.name else None
        if share and heir and not container.running:
            share = beyond(share, [heir])
        if share:
            held.append(Holding(container.name, share, container.id))
    return held


def _may_run(container: Container) -> bool:
    """Whether it runs, is about to, or would be started by Docker when Docker itself next starts."""
    if container.running or container.status == "created":
        return container.running or not container.error
    comes_back = {
        "always": True,
        # Docker would have restarted it by now, unless that failed or someone stopped it, which Docker remembers.
        "unless-stopped": bool(container.error),
        # Here Docker does not ask whether someone stopped it.
        "on-failure": container.exit_code != 0 and not container.is_out_of_retries,
    }
    return comes_back.get(container.restart_policy.name, False)


def named_gpus(access: Access, inventory: Inventory) -> tuple[str, ...]:
    """The GPUs that someone else's container holds. Asking for all of them, as an exporter does, names none."""
    asked = selectors(access, inventory)
    by_name = [capability.lookup(inventory, selector) for selector in asked]
    by_node = [gpu for gpu in inventory.gpus if device_node(gpu) in access.devices and ALL not in asked]
    return tuple(dict.fromkeys(gpu.uuid for gpu in [*by_name, *by_node] if gpu))


def selectors(access: Access, inventory: Inventory) -> list[str]:
    """What a container asks the container toolkit for: indexes, UUIDs or `all`."""
    asked: list[str] = []
    for request in access.requests:
        # Docker answers a count with the first GPUs.
        first = map(str, range(min(request.number, len(inventory.gpus))))
        asked += request.ids or ([ALL] if request.number < 0 else first)
    if access.runtime == "nvidia" and not asked:
        asked += access.env.get(VISIBLE_DEVICES, "").split(",")
    return [selector.strip().rpartition("nvidia.com/gpu=")[2] for selector in asked]


def device_node(gpu: Gpu) -> str:
    return f"/dev/nvidia{gpu.minor}"


def loses_gpu_on_reload(access: Access) -> bool:
    """systemd knows nothing of devices that the toolkit's hook added, and takes them away when it reloads."""
    by_hook = access.runtime == "nvidia" or any(request.driver != "cdi" for request in access.requests)
    return by_hook and not access.privileged and "/dev/nvidiactl" not in access.devices


def has_lost_its_mount(container: Container, shm_device: int | None) -> bool:
    """Whether it holds a clients' directory that was deleted, or a shared /dev/shm other than this one.

    A mount outlives its source, and never sees the one that takes its place.
    """
    try:
        with open(f"/proc/{container.pid}/mountinfo", "rb") as file:
            if f"/{os.path.basename(paths.CLIENTS)}//deleted ".encode() in file.read():
                return True
        shares_shm = shm_device is not None and any(mount.source == paths.SHM for mount in container.access.mounts)
        return shares_shm and os.stat(f"/proc/{container.pid}/root/dev/shm").st_dev != shm_device
    except OSError:
        return False


def usage(inventory: Inventory) -> list[Usage]:
    return [
        use_of(gpu.uuid, process, docker.container_of(process.pid), process_table.name_of(process.pid))
        for gpu in inventory.gpus
        for process in gpu.processes
    ]


def use_of(gpu: str, process: GpuProcess, container_id: str | None, name: str) -> Usage:
    """A process chooses its own name, but our MPS server runs in no container."""
    is_server = container_id is None and name == control.SERVER_BINARY[:_COMM_LENGTH]
    return Usage(gpu, process, container_id, is_server, name)
