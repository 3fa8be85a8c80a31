"""The child process of nvml.py: sets the compute modes given on standard input, then prints the inventory."""

from __future__ import annotations

import ctypes
import gc
import json
import os
import sys
from collections.abc import Callable
from typing import Any

_MIB = 1 << 20


def main() -> None:
    # Collecting the bindings' thousands of objects, now or at the exit, would add a quarter to this process's cost.
    gc.disable()
    # On a line of its own, whatever the driver has printed.
    sys.stdout.write("\n" + json.dumps(_answer(json.load(sys.stdin))))
    sys.stdout.flush()
    os._exit(0)


def _answer(modes: dict[str, int]) -> dict[str, Any]:
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return {"error": "libnvidia-ml.so.1 is not installed"}
    try:
        import pynvml
    except ImportError:
        return {"needs_pynvml": True}
    try:
        pynvml.nvmlInit()
        for uuid, mode in modes.items():
            pynvml.nvmlDeviceSetComputeMode(pynvml.nvmlDeviceGetHandleByUUID(uuid), mode)
        gpus = [_gpu(pynvml, index) for index in range(pynvml.nvmlDeviceGetCount())]
        driver = pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError as error:
        return {"error": str(error)}
    return {"driver": driver, "gpus": [gpu for gpu in gpus if gpu], "unreadable": gpus.count(None)}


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
        ]
    except nvml.NVMLError:
        return None
