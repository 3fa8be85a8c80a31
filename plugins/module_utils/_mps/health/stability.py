"""Notices a daemon or servers that keep dying, and keeps the daemon's log short."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import documents, paths, storage
from ..errors import MpsError
from .server_start import NEWS

CRASH_LOOP = f"mps control daemon is in a crash loop; see journalctl -u {paths.DAEMON_UNIT} and {paths.DAEMON_LOG}"
SERVERS_DIE = f"mps servers keep dying as they start, so new clients fail; see {paths.DAEMON_LOG} and dmesg"

# Five crashes that are 5 s apart span 20 s, and are bounces.
_CRASHES, _CRASH_SPAN, _CRASH_QUIET = 5, 18, 10
_DEATHS, _DEATH_QUIET = 3, 30
_MAX_LOG = 1 << 20


def record_crash() -> None:
    documents.CRASHES.save({"times": [*crashes()[-_CRASHES:], time.monotonic()]})


def crashes() -> list[float]:
    with suppress(MpsError, TypeError):
        return [when for when in documents.CRASHES.recall().get("times", []) if when <= time.monotonic()]
    return []


def is_crash_loop(times: Sequence[float], now: float) -> bool:
    return len(times) >= _CRASHES and times[-1] - times[-_CRASHES] < _CRASH_SPAN and now - times[-1] < _CRASH_QUIET


def count_deaths(known: dict[str, Any], news: bytes, now: float) -> dict[str, Any]:
    """Counts servers that exit in a row, with any status: one that cannot reach the daemon exits with 0.

    A server that becomes ready, a new daemon or a quiet period ends the row.
    """
    deaths, last = known.get("deaths", 0), known.get("last", now)
    if now - last >= _DEATH_QUIET:
        deaths = 0
    for match in NEWS.finditer(news):
        if not match["started"]:
            deaths, last = (deaths + 1 if match["exited"] else 0), now
    return {"deaths": deaths, "last": last}


def servers_keep_dying(known: dict[str, Any]) -> bool:
    return bool(known["deaths"] >= _DEATHS)


def follow_log(known: dict[str, Any], now: float) -> dict[str, Any]:
    """Reads what is new. Without a known place it starts at the end, since old deaths would look fresh."""
    news, offset = b"", 0
    with suppress(FileNotFoundError), open(paths.DAEMON_LOG, "r+b") as log:
        size = os.fstat(log.fileno()).st_size
        start = known.get("offset", size)
        log.seek(max(start if start <= size else 0, size - _MAX_LOG))
        news = log.read(_MAX_LOG)
        offset = log.tell()
        if offset > _MAX_LOG:
            log.seek(offset - _MAX_LOG)
            tail = log.read(_MAX_LOG)
            # The daemon appends, so it carries on at the new end.
            offset = log.truncate(0)
            with suppress(OSError):
                storage.write(f"{paths.DAEMON_LOG}.1", tail)
    return {**count_deaths(known, news, now), "offset": offset}
