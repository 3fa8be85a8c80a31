"""Tells a daemon that waits for its new server from one that is wedged. Neither answers anyone."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress

from .status import IMPAIRED, INITIALIZING, Verdict

# Three times what the driver is reported to take on eight cold GPUs.
LIMIT = 90
STARTING = "an mps server is starting, and the control daemon answers nobody until it is ready"
STUCK = f"an mps server has not become ready within {LIMIT}s, and holds up the control daemon; see dmesg"

# Only at the start of a line, since the log also quotes the commands that any user sends.
NEWS = re.compile(
    rb"^\[[^]\n]*\] (?:Starting new server (?P<started>\d+)|(?P<exited>Server \d+ exited)"
    rb"|NEW SERVER \d+: Ready|Starting control daemon using)",
    re.MULTILINE,
)

_TAIL = 1 << 16
_START_TIME_FIELD = 19


def verdict(log: str) -> Verdict | None:
    """What to say of a silent daemon with this log, or None if it waits for no server."""
    # The reporter may just have moved the log aside.
    pid = last_started(_tail(f"{log}.1") + _tail(log))
    age = _age(pid) if pid else None
    return None if age is None else by_age(age)


def by_age(seconds: float) -> Verdict:
    return Verdict(INITIALIZING, STARTING) if seconds < LIMIT else Verdict(IMPAIRED, STUCK)


def last_started(log: bytes) -> int | None:
    """The pid of a server that the daemon has started, and has not seen become ready or exit."""
    news = list(NEWS.finditer(log))
    return int(news[-1]["started"]) if news and news[-1]["started"] else None


def _tail(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
        return file.read(_TAIL)
    return b""


def _age(pid: int) -> float | None:
    """By the kernel's record of the process, since the log's times are those of the wall clock."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        ticks = int(file.read().rpartition(b")")[2].split()[_START_TIME_FIELD])
        return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return None
