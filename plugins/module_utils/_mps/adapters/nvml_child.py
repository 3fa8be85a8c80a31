"""The child process of nvml.py: sets the modes given on standard input, then prints the inventory."""

from __future__ import annotations

import ctypes
import gc
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LIBRARY = "libnvidia-ml.so.1"
_MIB = 1 << 20


def main() -> None:
    # Collecting the bindings' thousands of objects, now or at the exit, would add a quarter to this process's cost.
    gc.disable()
    # On a line of its own, whatever the driver has printed.
    sys.stdout.write("\n" + json.dumps(_answer(json.load(sys.stdin))))
    sys.stdout.flush()
    os._exit(0)


def _answer(modes: dict[str, Any]) -> dict[str, Any]:
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError as error:
        if str(error).startswith(f"{_LIBRARY}: cannot open"):
            return {"error": f"{_LIBRARY} is not installed", "no_driver": True}
        return {"error": str(error)}
    try:
        import pynvml
    except ImportError:
        return {"needs_pynvml": True}
    try:
        pynvml.nvmlInit()
        _set_modes(pynvml, modes)
        gpus = [_gpu(pynvml, index) for index in range(pynvml.nvmlDeviceGetCount())]
        driver = pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError as error:
        return {"error": str(error), "no_driver": error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED}
    except Exception as error:  # noqa: BLE001 (bindings that do not fit the driver can raise anything)
        return {"error": f"{type(error).__name__}: {error}"}
    return {"driver": driver, "gpus": [gpu for gpu in gpus if gpu], "unreadable": gpus.count(None)}


def _set_modes(nvml: Any, modes: dict[str, Any]) -> None:
    for uuid, mode in modes.get("compute", {}).items():
        nvml.nvmlDeviceSetComputeMode(nvml.nvmlDeviceGetHandleByUUID(uuid), mode)
    for uuid, enabled in modes.get("persistence", {}).items():
        # A refusal costs only speed, and shows in the inventory.
        with suppress(nvml.NVMLError):
            nvml.nvmlDeviceSetPersistenceMode(nvml.nvmlDeviceGetHandleByUUID(uuid), int(enabled))


def _gpu(nvml: Any, index: int) -> list[Any] | None:
    """The fields of nvml.Gpu, or None for a GPU that has fallen off the bus."""
    unsupported = {nvml.NVML_ERROR_NOT_SUPPORTED, nvml.NVML_ERROR_FUNCTION_NOT_FOUND, nvml.NVML_ERROR_NO_PERMISSION}

    def optional(query: Callable[..., Any], *arguments: int) -> Any:
        try:
            return query(handle, *arguments)
        except nvml.NVMLError as error:
            if error.value not in unsupported:
                raise
            return None

    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        memory = optional(nvml.nvmlDeviceGetMemoryInfo, nvml.nvmlMemory_v2)
        # The later query wins, since a process can be in several lists.
        queries = (
            ("graphics", nvml.nvmlDeviceGetGraphicsRunningProcesses),
            ("compute", nvml.nvmlDeviceGetComputeRunningProcesses),
            ("mps", nvml.nvmlDeviceGetMPSComputeRunningProcesses),
        )
        processes = {
            process.pid: [process.pid, (process.usedGpuMemory or 0) // _MIB, kind == "mps", kind == "graphics"]
            for kind, query in queries
            for process in optional(query) or []
        }
        return [
            index,
            nvml.nvmlDeviceGetUUID(handle),
            nvml.nvmlDeviceGetName(handle),
            optional(nvml.nvmlDeviceGetMinorNumber),
            (memory.total - memory.reserved) // _MIB if memory else None,
            optional(nvml.nvmlDeviceGetVirtualizationMode) == nvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU,
            (optional(nvml.nvmlDeviceGetMigMode) or [None])[0] == nvml.NVML_DEVICE_MIG_ENABLE,
            optional(nvml.nvmlDeviceGetComputeMode),
            list(processes.values()),
            (optional(nvml.nvmlDeviceGetCudaComputeCapability) or [None])[0],
            {0: False, 1: True}.get(optional(nvml.nvmlDeviceGetPersistenceMode)),
        ]
    except nvml.NVMLError:
        return None
