"""The one rule for whether a host can run MPS, and what else depends on the driver."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from . import paths
from .adapters import control, process
from .adapters.nvml import NO_GPU, Gpu, Inventory
from .errors import MpsError

_VOLTA = 7
# These lay out NVML's list of processes as no other driver does, so that it reads as nonsense.
_MISREAD_DRIVERS = ((535, 0), (535, 104))
_FIRST_WITHOUT_SHARED_SHM = 580
_FIRST_WITH_MORE_CLIENTS = 590
_FIRST_WITH_HARD_CAPS = 615


def missing_binaries() -> list[str]:
    return [name for name in (control.BINARY, control.SERVER_BINARY) if process.find(name) is None]


def unmet(inventory: Inventory, shared: Sequence[str] | None, missing: Sequence[str]) -> list[str]:
    """Each unmet condition, with how to meet it. `shared` holds UUIDs, and None means every GPU."""
    if shared is None and not inventory.has_gpu:
        return [NO_GPU]
    conditions = list(_gpu_conditions(inventory, shared))
    if missing:
        conditions.append(
            f"{' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} not installed; install the driver's MPS "
            "package (Debian: nvidia-cuda-mps, Ubuntu: nvidia-compute-utils-<version>, RHEL: nvidia-driver-cuda)"
        )
    return conditions


def _gpu_conditions(inventory: Inventory, shared: Sequence[str] | None) -> Iterator[str]:
    if inventory.error:
        yield (
            f"the NVIDIA driver does not work ({inventory.error}); "
            "install or reload it, or reboot after an upgrade, until nvidia-smi works"
        )
        return
    if _MISREAD_DRIVERS[0] <= _version(inventory.driver) < _MISREAD_DRIVERS[1]:
        yield f"driver {inventory.driver} misreports the GPUs' processes; upgrade it to 535.104 or later"
    by_uuid = {gpu.uuid: gpu for gpu in inventory.gpus}
    if shared is None and (inventory.unreadable or not by_uuid):
        yield "the driver cannot read every GPU; look for Xid errors in dmesg, or name the others in mps_host_gpus"
    for uuid in by_uuid if shared is None else shared:
        gpu = by_uuid.get(uuid)
        if gpu is None:
            yield f"shared GPU {uuid} is gone; look for Xid errors in dmesg and reboot, or take it out of mps_host_gpus"
        elif gpu.vgpu:
            yield f"{describe(gpu)} is a vGPU, which cannot run MPS; use a whole or passed-through GPU"
        elif gpu.mig:
            yield f"{describe(gpu)} is in MIG mode; turn MIG off, or leave the GPU out of mps_host_gpus"
        elif (gpu.compute_capability or _VOLTA) < _VOLTA:
            yield f"{describe(gpu)} is older than Volta, so MPS enforces no limit on it; leave it out of mps_host_gpus"
        elif not gpu.total_mib:
            yield (
                f"{describe(gpu)} does not report its memory, as with an old driver or a GPU that uses the system's; "
                "upgrade the driver, or leave the GPU out of mps_host_gpus"
            )


def describe(gpu: Gpu) -> str:
    return f"GPU {gpu.number} ({gpu.name})"


def lookup(inventory: Inventory, selector: str) -> Gpu | None:
    """By index or by UUID."""
    return next((gpu for gpu in inventory.gpus if selector.lower() in {str(gpu.number), gpu.uuid.lower()}), None)


def resolve(inventory: Inventory, selector: str, name: str) -> Gpu:
    gpu = lookup(inventory, selector)
    if gpu is None:
        present = ", ".join(f"{gpu.number} ({gpu.uuid})" for gpu in inventory.gpus) or "none"
        raise MpsError(f"{name} names GPU {selector}, which does not exist; this host has {present}.")
    return gpu


def needs_shared_shm(driver: str | None) -> bool:
    return _version(driver)[0] < _FIRST_WITHOUT_SHARED_SHM


def has_hard_caps(driver: str | None) -> bool:
    """Whether the driver can limit the GPU memory of a whole cgroup. It needs version 2 of cgroups."""
    return _version(driver)[0] >= _FIRST_WITH_HARD_CAPS and os.path.exists(f"{paths.CGROUPS}/cgroup.controllers")


def max_clients(driver: str | None) -> int:
    return 60 if _version(driver)[0] >= _FIRST_WITH_MORE_CLIENTS else 48


def _version(driver: str | None) -> tuple[int, ...]:
    return tuple(map(int, (driver or "0").split(".")[:2]))
