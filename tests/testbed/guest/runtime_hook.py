#!/usr/bin/python3 -IS
"""A stand-in for nvidia-container-runtime-hook: checks a container's GPU request, and gives it the GPUs and CUDA."""

import json
import os
import stat
import sys

STATE = "/var/lib/testbed"
# The simulated CUDA, its way to the simulated driver, and NVIDIA's library for cuinit.
MOUNTS = ("/lib/x86_64-linux-gnu/libcuda.so.1", "/dev/testbed/driver", "/lib/x86_64-linux-gnu/real-libcuda.so.1")
FIRST_WITH_HARD_LIMITS = 615


def read(path: str) -> str:
    with open(path, encoding="utf-8") as file:  # noqa: PTH123 (pathlib would slow every container start)
        return file.read()


def requested(request: str) -> dict[str, str]:
    """The minor number of each GPU that is asked for, by UUID."""
    fault = read(f"{STATE}/fault").strip()
    if fault in ("driver_not_loaded", "version_mismatch"):
        sys.exit(f"nvidia-container-cli: initialization error: nvml error: {fault.replace('_', ' ')}")
    gpus = [line.split()[:2] for line in read(f"{STATE}/gpus").splitlines()]
    chosen = {}
    for device in request.split(","):
        found = {uuid: minor for index, (uuid, minor) in enumerate(gpus) if device in ("all", uuid, str(index))}
        if not found and device not in ("", "all", "none", "void"):
            sys.exit(f"nvidia-container-cli: device error: {device}: unknown device")
        chosen.update(found)
    return chosen


def set_memory_limits(pid: int, uuids: list[str], request_mib: int, limit_mib: int) -> None:
    """What the toolkit's hook apply-cuda-memory-limits does."""
    import ctypes

    class Limits(ctypes.Structure):
        _fields_ = (("cgroup", ctypes.c_char_p), ("soft", ctypes.c_ulonglong), ("hard", ctypes.c_ulonglong))

    cgroup = "/sys/fs/cgroup" + read(f"/proc/{pid}/cgroup").partition("0::")[2].strip()
    limits = Limits(cgroup.encode(), request_mib << 20, limit_mib << 20)
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    for uuid in uuids:
        if code := (
            nvml.nvmlInit_v2()
            or nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device))
            or nvml.nvmlDeviceSetMemoryLimits_v1(device, ctypes.byref(limits))
        ):
            sys.exit(f"apply-cuda-memory-limits: cannot set the limits of {cgroup} on {uuid}: NVML error {code}")


def main() -> None:
    container = json.load(sys.stdin)
    config = json.loads(read(f"{container['bundle']}/config.json"))
    env = dict(entry.partition("=")[::2] for entry in config["process"]["env"])
    gpus = requested(env.get("NVIDIA_VISIBLE_DEVICES", ""))

    limits = [env.get(f"NVIDIA_GPU_MEMORY_{name}", "") for name in ("REQUEST", "LIMIT")]
    if all(limits) and int(read(f"{STATE}/driver")) >= FIRST_WITH_HARD_LIMITS and not read(f"{STATE}/old_toolkit"):
        set_memory_limits(container["pid"], list(gpus), *map(int, limits))

    # A prestart hook runs before the container changes its root, so the host's files are still in view.
    root = config["root"]["path"]
    os.umask(0)
    for minor in gpus.values():
        node = f"/proc/{container['pid']}/root{root}/dev/nvidia{minor}"
        if not os.access(node, os.F_OK):
            os.mknod(node, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.umask(0o022)
    mount = 'for f; do mkdir -p "$0${f%/*}" && touch "$0$f" && mount --bind -o ro "$f" "$0$f" || exit; done'
    enter = ["nsenter", "--mount", f"--target={container['pid']}"]
    os.execve("/usr/bin/nsenter", [*enter, "sh", "-c", mount, root, *MOUNTS], {"PATH": "/usr/bin"})


if __name__ == "__main__":
    main()
