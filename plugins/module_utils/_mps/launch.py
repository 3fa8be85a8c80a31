"""What the running daemon was started with, so that others can tell what has changed since."""

from __future__ import annotations

import zlib
from typing import NamedTuple

from . import documents, paths
from .adapters import control, process
from .config import Daemon

DRIVER_CHANGED = "the driver was upgraded under the running daemon"


class Launch(NamedTuple):
    daemon: Daemon
    multiuser: bool
    driver: int | None
    unit: int | None


def save(daemon: Daemon, *, multiuser: bool) -> None:
    unit = _checksum(f"{paths.UNITS}/{paths.DAEMON_UNIT}")
    documents.LAUNCH.save(Launch(daemon, multiuser, installed_driver(), unit)._asdict())


def load() -> Launch | None:
    record = documents.LAUNCH.recall()
    try:
        return Launch(**{**record, "daemon": Daemon(*record["daemon"])})
    except (KeyError, TypeError):
        return None


def installed_driver() -> int | None:
    """The server's binary changes with every driver release, and reading it cannot hang as NVML can."""
    return _checksum(process.find(control.SERVER_BINARY) or "")


def _checksum(path: str) -> int | None:
    try:
        with open(path, "rb") as file:
            return zlib.crc32(file.read())
    except OSError:
        return None
