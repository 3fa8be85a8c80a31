"""Reads what the reporter last published. Any user may, and an old report never reads OK."""

from __future__ import annotations

import time
from typing import Any

from .. import documents, paths, storage
from ..errors import MpsError
from .status import ACCELERATED_COMPUTE, INSUFFICIENT_DATA, WORST_FIRST, worst

MAINTENANCE = "the host is in maintenance; roll out with mps_host_state: present to end it"
SILENT = f"the health reporter has no recent result; look at systemctl status {paths.TIMER_UNIT} {paths.REPORTER_UNIT}"

_SHAPE = {"details": list, "expires": dict, "findings": list, "gpus": list, "sinks": list, "problems": list}


def load() -> storage.Content:
    """A report that is missing, damaged or from a later release holds no result."""
    try:
        report = documents.STATUS_FILE.recall()
        if all(isinstance(report[key], kind) for key, kind in _SHAPE.items()) and all(
            detail["status"] in WORST_FIRST and isinstance(report["expires"][detail["type"]], float)
            for detail in report["details"]
        ):
            return report
    except (MpsError, OSError, KeyError, TypeError):
        pass
    return {key: kind() for key, kind in _SHAPE.items()}


def withdraw() -> None:
    """Empties the report, which needs no room. Removing it would earn the next tick the grace of a fresh boot."""
    storage.make_directory(paths.RUN)
    with open(paths.STATUS_FILE, "wb"):
        pass


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def document(details: list[dict[str, Any]], findings: list[dict[str, Any]]) -> dict[str, Any]:
    """ECS's healthStatus."""
    status = {"overallStatus": worst(detail["status"] for detail in details), "details": details}
    return {**status, "findings": findings} if findings else status


def health(report: storage.Content, now: float, wall: float) -> dict[str, Any]:
    """Age is measured on the monotonic clock `now`, so that a jump of the wall clock cannot revive a report."""

    def current(detail: dict[str, Any]) -> dict[str, Any]:
        overdue = now - report["expires"].get(detail["type"], now)
        if overdue < 0:
            return detail
        since = timestamp(wall - overdue)
        return {**detail, "status": INSUFFICIENT_DATA, "statusReason": SILENT, "lastStatusChange": since}

    details = report["details"] or [{"type": ACCELERATED_COMPUTE, "lastUpdated": timestamp(wall)}]
    return document([current(detail) for detail in details], report["findings"])


def health_now(report: storage.Content) -> dict[str, Any]:
    return health(report, time.monotonic(), time.time())


def summary(status: dict[str, Any]) -> str:
    """Why the host is not OK, in one line."""
    details = [detail for detail in status["details"] if detail["status"] == status["overallStatus"]]
    return "; ".join(f"{d['type']} is {d['status']}: {d.get('statusReason', 'no result yet')}" for d in details)
