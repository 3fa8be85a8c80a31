"""The simulated GPUs: which of them a process sees, who holds their memory, and the hard limits of cgroups."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

STATE = Path("/var/lib/testbed")
MIB = 1 << 20

_VOLATILE = Path("/run/testbed")
_CGROUPS = Path("/sys/fs/cgroup")
_EXCLUSIVE_PROCESS = "3"


class Gpu(NamedTuple):
    uuid: str
    minor: int
    usable: int


def setting(path: Path) -> str:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""


def visible_to(pid: int) -> list[Gpu]:
    """The working GPUs whose device nodes this process has."""
    found = []
    for line in setting(STATE / "gpus").splitlines():
        uuid, minor, total, reserved, _virtualization, _mig, lost, *_rest = line.split()
        if lost == "0" and Path(f"/proc/{pid}/root/dev/nvidia{minor}").exists():
            found.append(Gpu(uuid, int(minor), (int(total) - max(0, int(reserved))) * MIB))
    return found


def named(gpus: list[Gpu], name: str) -> Gpu | None:
    """By its place in this list, or by the start of its UUID."""
    if name.isdecimal():
        return gpus[int(name)] if int(name) < len(gpus) else None
    return next((gpu for gpu in gpus if name.startswith("GPU-") and gpu.uuid.startswith(name)), None)


def selected(gpus: list[Gpu], visible_devices: str | None) -> list[Gpu]:
    """What CUDA_VISIBLE_DEVICES leaves. The first name that fits no GPU ends its list."""
    if visible_devices is None:
        return gpus
    chosen = []
    for name in visible_devices.split(","):
        if (gpu := named(gpus, name.strip())) is None:
            break
        chosen.append(gpu)
    return chosen


def scripted_use(gpu: Gpu) -> int:
    """The bytes that the processes of `set_processes` hold."""
    rows = map(str.split, setting(STATE / "processes").splitlines())
    return sum(max(0, int(mib)) for uuid, _pid, mib, _kind in rows if uuid == gpu.uuid) * MIB


def is_exclusive(gpu: Gpu) -> bool:
    return setting(_VOLATILE / f"compute-mode-{gpu.uuid}") == _EXCLUSIVE_PROCESS


def cgroups_of(pid: int) -> list[Path]:
    """The process's cgroup of version 2, and those above it."""
    lines = setting(Path(f"/proc/{pid}/cgroup")).splitlines()
    own = next((Path(line[4:]) for line in lines if line.startswith("0::/")), Path())
    return [_CGROUPS / path for path in (own, *own.parents)]


def hard_limits(gpu: Gpu, pid: int) -> Iterator[tuple[Path, int]]:
    """Each cgroup above this process that has a limit on the GPU, as the stand-in NVML stored it."""
    for cgroup in filter(Path.exists, cgroups_of(pid)):
        if limits := setting(_VOLATILE / f"memory-limits-{gpu.uuid}-{cgroup.stat().st_ino}"):
            yield cgroup, int(limits.split()[1])
