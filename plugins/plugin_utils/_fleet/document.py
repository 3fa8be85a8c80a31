"""The fleet as JSON, for other programs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime

from .rows import Gpu, Row, count_statuses, ok_hosts, serving

# Raise this when a key goes away or changes its meaning. A new key needs no new version.
FORMAT_VERSION = 1


def render_document(rows: Sequence[Row], now: datetime) -> str:
    document = {
        "formatVersion": FORMAT_VERSION,
        "generatedAt": _timestamp(now),
        "counts": {status.value: count for status, count in count_statuses(rows).items()},
        "okHosts": ok_hosts(rows),
        "serving": serving(rows),
        "hosts": [_host(row) for row in rows],
    }
    return json.dumps(document, indent=2) + "\n"


def _host(row: Row) -> dict[str, object]:
    return {
        "host": row.host,
        "status": row.status.value,
        "needsAttention": row.needs_attention,
        "since": _timestamp(row.since) if row.since else None,
        "reason": row.reason,
        "findings": [
            {"container": finding.container, "kind": finding.kind, "reason": finding.reason} for finding in row.findings
        ],
        "pending": row.pending,
        "problems": row.problems,
        "promisedMemoryInMiB": row.promised_mib,
        "remainingMemoryInMiB": row.free_mib,
        "gpus": [_gpu(gpu) for gpu in row.gpus],
        "sinks": [
            {"name": sink.name, "waiting": sink.waiting, "dropped": sink.dropped, "error": sink.error}
            for sink in row.sinks
        ],
    }


def _gpu(gpu: Gpu) -> dict[str, object]:
    return {
        "gpuId": gpu.uuid,
        "index": gpu.index,
        "name": gpu.name,
        "sharingMode": gpu.sharing_mode,
        "shared": gpu.shared,
        "capProof": gpu.proof,
        "totalMemoryInMiB": gpu.total_mib,
        "remainingMemoryInMiB": gpu.free_mib,
        "marginMemoryInMiB": gpu.margin_mib,
        "containerCount": len(gpu.containers),
        "containers": [
            {"name": held.name, "memoryInMiB": held.promised_mib, "usedMemoryInMiB": held.used_mib, "cap": held.cap}
            for held in gpu.containers
        ],
        "processes": [
            {"pid": each.pid, "name": each.name, "container": each.container, "usedMemoryInMiB": each.used_mib}
            for each in gpu.processes
        ],
    }


def _timestamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")
