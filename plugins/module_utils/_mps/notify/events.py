"""When a status is news, and the event that carries it, in ECS's shape."""

from __future__ import annotations

import json
import os
from typing import Any

from ..health.status import INITIALIZING
from ..health.status_file import timestamp

SOURCE = "gpushare.mps"
DETAIL_TYPE = "ECS Container Instance Health Change"
# Another type, so that no rule or script takes a test for a change.
TEST_DETAIL_TYPE = "gpushare.mps Test Event"

Event = dict[str, Any]


def after(previous: Event | None, status: dict[str, Any], instance_id: str | None, wall: float) -> Event | None:
    """The event that this status calls for, if any."""
    if status["overallStatus"] == INITIALIZING:
        return None
    if previous and not _differs(previous["detail"], status):
        return None
    return build(status, instance_id, wall)


def _differs(announced: dict[str, Any], status: dict[str, Any]) -> bool:
    before = {check["type"]: (check["status"], check.get("statusReason")) for check in announced["healthChecks"]}
    # A check that is starting up has said nothing new.
    now = {
        check["type"]: before.get(check["type"])
        if check["status"] == INITIALIZING
        else (check["status"], check.get("statusReason"))
        for check in status["details"]
    }
    return {kind: said for kind, said in now.items() if said} != before or announced.get("findings") != status.get(
        "findings"
    )


def build(status: dict[str, Any], instance_id: str | None, wall: float) -> Event:
    import uuid

    detail = {
        "capacityProviderName": None,
        "ec2InstanceId": instance_id,
        "hostname": os.uname().nodename,
        "overallStatus": status["overallStatus"],
        "healthChecks": status["details"],
        **({"findings": status["findings"]} if "findings" in status else {}),
    }
    head = {"version": "0", "id": str(uuid.uuid4()), "time": timestamp(wall), "source": SOURCE}
    return {**head, "detail-type": DETAIL_TYPE, "detail": detail}


def as_test(event: Event) -> Event:
    return {**event, "detail-type": TEST_DETAIL_TYPE, "detail": {**event["detail"], "test": True}}


def as_line(event: Event) -> str:
    return json.dumps(event)


def as_sentences(event: Event) -> list[str]:
    detail = event["detail"]
    head = f"{'TEST, no change: ' if detail.get('test') else ''}{detail['hostname']} is {detail['overallStatus']}"
    checks = [f"{c['type']}: {c['statusReason']}" for c in detail["healthChecks"] if "statusReason" in c]
    return [head, *checks, *(f"{f['container']} {f['kind']}: {f['reason']}" for f in detail.get("findings", []))]
