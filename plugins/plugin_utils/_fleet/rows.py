"""Turns each host's `mps_health_info` result into a row, and judges and orders the rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from enum import Enum
from typing import Any

# Ansible's own errors can hold a whole traceback. This is the bound that the reporter's reasons have.
_MAX_REASON = 1024


class Status(Enum):
    """A host's own status, or why it has none. Worst first."""

    IMPAIRED = "IMPAIRED"
    UNREACHABLE = "UNREACHABLE"
    FAILED = "FAILED"
    INSUFFICIENT_DATA = "INSUFFICIENT_DATA"
    NOT_ROLLED_OUT = "NOT_ROLLED_OUT"
    INITIALIZING = "INITIALIZING"
    MAINTENANCE = "MAINTENANCE"
    OK = "OK"
    NO_GPU = "NO_GPU"


_RANK = {status: rank for rank, status in enumerate(Status)}


@dataclass(frozen=True)
class Finding:
    container: str
    kind: str
    reason: str


@dataclass(frozen=True)
class Container:
    name: str
    promised_mib: int
    used_mib: int | None
    cap: str | None = None


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    container: str | None
    used_mib: int


@dataclass(frozen=True)
class Gpu:
    uuid: str
    index: int | None
    name: str
    sharing_mode: str
    shared: bool
    total_mib: int
    free_mib: int
    containers: tuple[Container, ...]
    processes: tuple[Process, ...] = ()
    proof: str = "NOT_PROVEN"
    proof_reason: str | None = None
    margin_mib: int = 0

    @property
    def promised_mib(self) -> int:
        return sum(container.promised_mib for container in self.containers)

    @property
    def foreign_mib(self) -> int:
        """Memory that is neither promised nor free, because a process outside the ledger holds it."""
        return max(0, self.total_mib - self.promised_mib - self.free_mib - self.margin_mib)


@dataclass(frozen=True)
class Sink:
    name: str
    waiting: int
    dropped: int
    error: str | None


@dataclass(frozen=True)
class Row:
    host: str
    status: Status
    since: datetime | None = None
    reason: str | None = None
    findings: tuple[Finding, ...] = ()
    pending: tuple[str, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    sinks: tuple[Sink, ...] = ()
    problems: tuple[str, ...] = ()
    serving: Mapping[str, bool] = field(default_factory=dict)

    def serves(self, container: str) -> bool:
        """A neighbour's finding does not keep a container from its work, but an audit that is out of date does."""
        audited = all(finding.kind != "UNAUDITED" for finding in self.findings)
        return self.status is Status.OK and audited and self.serving.get(container, False)

    @property
    def takes_work(self) -> bool:
        return self.status is Status.OK and not self.findings

    @property
    def needs_attention(self) -> bool:
        return not self.takes_work and self.status not in (Status.MAINTENANCE, Status.NO_GPU)

    @property
    def promised_mib(self) -> int:
        return sum(gpu.promised_mib for gpu in self.gpus)

    @property
    def free_mib(self) -> int:
        return sum(gpu.free_mib for gpu in self.gpus)


def read_row(host: str, result: Mapping[str, Any] | None) -> Row:
    """Read what a task registered for `host`, which is None if the task did not run there."""
    if result is None or result.get("skipped"):
        return Row(host, Status.FAILED, reason="not asked: the host failed earlier in this run, or was skipped")
    if result.get("unreachable"):
        return Row(host, Status.UNREACHABLE, reason=_error(result))
    # `failed_when: false` clears `failed`, so a missing document is the other sign.
    if result.get("failed") or "health" not in result:
        return Row(host, Status.FAILED, reason=_error(result))
    try:
        return _answered(host, result)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # One host's odd answer must not hide the rest of the fleet.
        return Row(host, Status.FAILED, reason=f"cannot read the host's answer ({type(error).__name__}: {error})")


def worst_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (not row.needs_attention, _RANK[row.status], not row.pending, _natural(row)))


def ok_hosts(rows: Iterable[Row]) -> list[str]:
    """Name the hosts that take work, roomiest first. A container fits on one GPU, so the largest gap leads."""

    def room(row: Row) -> tuple[int, int, str]:
        gaps = [gpu.free_mib for gpu in row.gpus if gpu.shared]
        return -max(gaps, default=0), -sum(gaps), _natural(row)

    return [row.host for row in sorted((row for row in rows if row.takes_work), key=room)]


def serving(rows: Iterable[Row]) -> dict[str, list[str]]:
    """Name the hosts where each container can take work. One that can nowhere has an empty list."""
    hosts: dict[str, list[str]] = {}
    for row in sorted(rows, key=_natural):
        for container in row.serving:
            hosts.setdefault(container, []).extend([row.host] if row.serves(container) else [])
    return dict(sorted(hosts.items()))


def count_statuses(rows: Sequence[Row]) -> dict[Status, int]:
    """Count the statuses that occur, worst first."""
    counts = Counter(row.status for row in rows)
    return {status: counts[status] for status in Status if counts[status]}


def _answered(host: str, result: Mapping[str, Any]) -> Row:
    if not result["rolled_out"]:
        if not result["has_gpu"]:
            return Row(host, Status.NO_GPU)
        return Row(host, Status.NOT_ROLLED_OUT, reason="has a GPU but no health reporter: run gpushare.mps.rollout")

    health = result["health"]
    reported = Status(health["overallStatus"])
    return Row(
        host=host,
        status=Status.MAINTENANCE if result["maintenance"] else reported,
        since=_since(reported, health["details"]),
        reason=_reason(health["details"]),
        findings=tuple(
            Finding(str(finding["container"]), str(finding["kind"]), str(finding["reason"]))
            for finding in health.get("findings", ())
        ),
        pending=tuple(map(str, result["pending"])),
        gpus=tuple(map(_gpu, result["gpus"])),
        sinks=tuple(
            Sink(str(sink["name"]), int(sink["waiting"]), int(sink["dropped"]), sink["error"])
            for sink in result["sinks"]
        ),
        problems=tuple(map(str, result["problems"])),
        serving={str(name): bool(serves) for name, serves in result.get("serving", {}).items()},
    )


def _gpu(gpu: Mapping[str, Any]) -> Gpu:
    return Gpu(
        uuid=str(gpu["gpuId"]),
        index=_optional_int(gpu["index"]),
        name=str(gpu["name"] or ""),
        sharing_mode=str(gpu["sharingMode"]),
        shared=bool(gpu["shared"]),
        # A GPU that has dropped off the bus reports no memory, and its host still needs a row.
        total_mib=int(gpu["totalMemoryInMiB"] or 0),
        free_mib=max(0, int(gpu["remainingMemoryInMiB"] or 0)),
        containers=tuple(
            Container(
                str(held["name"]),
                int(held["memoryInMiB"] or 0),
                _optional_int(held.get("usedMemoryInMiB")),
                held.get("cap"),
            )
            for held in gpu["containers"]
        ),
        processes=tuple(
            Process(int(process["pid"]), str(process["name"]), process["container"], int(process["usedMemoryInMiB"]))
            for process in gpu.get("processes", ())
        ),
        proof=str(gpu.get("capProof", "NOT_PROVEN")),
        proof_reason=gpu.get("capProofReason"),
        margin_mib=int(gpu.get("marginMemoryInMiB", 0)),
    )


def _optional_int(value: Any) -> int | None:
    return None if value is None else int(value)


def _since(status: Status, details: Sequence[Mapping[str, Any]]) -> datetime | None:
    changes = [
        datetime.fromisoformat(detail["lastStatusChange"].replace("Z", "+00:00")).astimezone(timezone.utc)
        for detail in details
        if detail["status"] == status.value
    ]
    # A host goes bad with its first check, and is OK again only with its last.
    return (max if status is Status.OK else min)(changes, default=None)


def _reason(details: Sequence[Mapping[str, Any]]) -> str | None:
    reasons = []
    for detail in sorted(details, key=lambda detail: _RANK[Status(detail["status"])]):
        if detail.get("statusReason"):
            reasons.append(str(detail["statusReason"]))
        elif detail["status"] != Status.OK.value:
            reasons.append(f"{detail['type']} is {detail['status']}")
    # A stale report gives every check the same reason.
    return "; ".join(dict.fromkeys(reasons)) or None


def _error(result: Mapping[str, Any]) -> str:
    message = str(result.get("msg") or "mps_health_info returned no status").removeprefix("Task failed: ")
    # When a module cannot start, Ansible's message is generic and the cause is the last line that it printed.
    cause = str(result.get("module_stderr") or "").strip().splitlines()[-1:]
    return " ".join(" ".join([message, *cause]).split())[:_MAX_REASON]


def _natural(row: Row) -> str:
    """Sort gpu-2 before gpu-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), row.host)
