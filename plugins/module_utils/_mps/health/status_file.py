"""Reads the status that the reporter last published. Any user may, and an old status never reads OK."""

from __future__ import annotations

import time
from typing import Any

from .. import documents, paths, storage
from ..errors import MpsError
from .status import ACCELERATED_COMPUTE, INSUFFICIENT_DATA, SEVERAL, UNAUDITED, WORST_FIRST, finding, worst

MAINTENANCE = "the host is in maintenance; roll out with mps_host_state: present to end it"
SILENT = f"the health reporter has no recent result; look at systemctl status {paths.TIMER_UNIT} {paths.REPORTER_UNIT}"

_UNFINISHED = "the audit does not finish; see whether docker inspect hangs on a container"
_SHAPE = {"details": list, "expires": dict, "findings": list, "gpus": list, "sinks": list, "problems": list}


def load(root: str = "") -> storage.Content:
    """What was published. A file that is missing, damaged or from a later release reads as one with no result."""
    try:
        published = documents.STATUS_FILE.under(root).recall()
        if all(isinstance(published[key], kind) for key, kind in _SHAPE.items()) and all(
            detail["status"] in WORST_FIRST and isinstance(published["expires"][detail["type"]], float)
            for detail in published["details"]
        ):
            return published
    except (MpsError, OSError, KeyError, TypeError):
        pass
    return {key: kind() for key, kind in _SHAPE.items()}


def withdraw(root: str = "") -> None:
    """Empties the file, which needs no room. Removing it would earn the next tick the grace of a fresh boot."""
    storage.make_directory(root + paths.RUN)
    with open(root + paths.STATUS_FILE, "wb"):
        pass


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def document(details: list[dict[str, Any]], findings: list[dict[str, Any]]) -> dict[str, Any]:
    """Puts checks and findings in the shape of ECS's healthStatus."""
    status = {"overallStatus": worst(detail["status"] for detail in details), "details": details}
    return {**status, "findings": findings} if findings else status


def not_audited(why: str) -> str:
    return f"the containers were not audited: {why}"


def without_ledger(content: storage.Content) -> storage.Content:
    """Leaves out what the audit says of the GPUs and of who can take work. Its findings stay: none is known mended."""
    return {**content, "gpus": [], "serving": {}}


def aged(published: storage.Content, now: float) -> storage.Content:
    """Applies the audit's age at the monotonic time `now`. If the ledger is left out, `audit_problem` says why."""
    deadline = published.get("audit_deadline")
    if isinstance(deadline, float) and now >= deadline:
        problem = published.get("audit_problem") or not_audited(_UNFINISHED)
        findings = [*published["findings"], finding(SEVERAL, UNAUDITED, problem)]
        return {**without_ledger(published), "findings": findings, "audit_problem": problem}
    if now >= published["expires"].get(ACCELERATED_COMPUTE, now):
        return {**without_ledger(published), "audit_problem": SILENT}
    return published


def health(published: storage.Content, now: float, wall: float) -> dict[str, Any]:
    """The status as it reads at the monotonic time `now`, so that a jump of the wall clock cannot revive an old one."""

    def current(detail: dict[str, Any]) -> dict[str, Any]:
        overdue = now - published["expires"].get(detail["type"], now)
        if overdue < 0:
            return detail
        since = timestamp(wall - overdue)
        return {**detail, "status": INSUFFICIENT_DATA, "statusReason": SILENT, "lastStatusChange": since}

    details = published["details"] or [{"type": ACCELERATED_COMPUTE, "lastUpdated": timestamp(wall)}]
    return document([current(detail) for detail in details], aged(published, now)["findings"])


def health_now(published: storage.Content) -> dict[str, Any]:
    return health(published, time.monotonic(), time.time())


def summary(status: dict[str, Any]) -> str:
    """Why the host is not OK, in one line."""
    details = [detail for detail in status["details"] if detail["status"] == status["overallStatus"]]
    return "; ".join(f"{d['type']} is {d['status']}: {d.get('statusReason', 'no result yet')}" for d in details)
