"""What /proc says of a process. One that has just ended has no name, user or cgroup."""

from __future__ import annotations

import os
import re


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def name_of(pid: int) -> str:
    """A process chooses its own name, so it is made printable. Its arguments may hold secrets, and are not read."""
    name = _read(pid, "comm").removesuffix("\n")
    return "".join(char if char.isprintable() else "?" for char in name)


def user_of(pid: int) -> int | None:
    """The effective uid, which is the one that the other end of a socket sees."""
    match = re.search(r"^Uid:\s+\d+\s+(\d+)", _read(pid, "status"), re.MULTILINE)
    return int(match[1]) if match else None


def has_loaded_cuda(pid: int) -> bool:
    return "/libcuda.so" in _read(pid, "maps")


def cgroup_of(pid: int) -> str:
    """Its path in version 2 of cgroups."""
    match = re.search(r"^0::(.*)", _read(pid, "cgroup"), re.MULTILINE)
    return match[1] if match else ""


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
