"""The child process of memory_limits.py. Its arguments are `read` or `write`, then each GPU, cgroup and MiB.

It calls the library itself, since the pynvml that a controller sends may be older than these two functions.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys

_NO_LIMIT = (1 << 64) - 1


class _Limits(ctypes.Structure):
    """nvmlGetMemoryLimits_v1_t. The structure for setting is the same without its last field."""

    _fields_ = (
        ("cgroup", ctypes.c_char_p),
        ("soft", ctypes.c_ulonglong),
        ("hard", ctypes.c_ulonglong),
        ("used", ctypes.c_ulonglong),
    )


def main(action: str, *words: str) -> None:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    nvml.nvmlErrorString.restype = ctypes.c_char_p
    call = nvml.nvmlDeviceSetMemoryLimits_v1 if action == "write" else nvml.nvmlDeviceGetMemoryLimits_v1
    failed_to_start = nvml.nvmlInit_v2()
    found = []
    for gpu, cgroup, mib in zip(words[::3], words[1::3], words[2::3]):
        device = ctypes.c_void_p()
        limits = _Limits(os.fsencode(cgroup), 0, int(mib) << 20 if action == "write" else _NO_LIMIT)
        error = (
            failed_to_start
            or nvml.nvmlDeviceGetHandleByUUID(gpu.encode(), ctypes.byref(device))
            or call(device, ctypes.byref(limits))
        )
        if error:
            sys.stdout.write(f"Could not {action} the hard limit of {cgroup}: {nvml.nvmlErrorString(error).decode()}\n")
        found.append(None if error or limits.hard == _NO_LIMIT else limits.hard >> 20)
    if action == "read":
        # On a line of its own, whatever the driver has printed.
        sys.stdout.write("\n" + json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
