"""The status in Prometheus's text format, for node_exporter's textfile collector. Pure rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..config import Config
from ..health.status import WORST_FIRST

FILE = "gpushare_mps.prom"

_MIB = 1 << 20
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})

Samples = Iterable[tuple[Mapping[str, str], float]]


def render(published: Mapping[str, Any], daemon: Mapping[str, Any], config: Config, wall: float) -> str:
    lines = []
    for name, meaning, samples in [*_health(published, daemon, config, wall), *_memory(published["gpus"])]:
        lines += [f"# HELP {name} {meaning}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
        # node_exporter drops the whole file for one repeated series, and two leases can bear one name.
        series: dict[str, float] = {}
        for labels, value in samples:
            pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
            series[pairs] = series.get(pairs, 0) + value
        lines += [f"{name}{{{pairs}}} {value}" if pairs else f"{name} {value}" for pairs, value in series.items()]
    return "\n".join(lines) + "\n"


def _health(
    published: Mapping[str, Any], daemon: Mapping[str, Any], config: Config, wall: float
) -> Iterator[tuple[str, str, Samples]]:
    statuses = [({"type": d["type"], "status": s}, d["status"] == s) for d in published["details"] for s in WORST_FIRST]
    yield "mps_health_status", "1 for the status that a check has.", statuses
    yield "mps_health_last_tick_timestamp_seconds", "When the reporter last published.", [({}, wall)]
    yield "mps_health_interval_seconds", "The time between probes.", [({}, config.interval)]
    failures = [({"type": kind}, count) for kind, count in published["failures"].items()]
    yield "mps_health_consecutive_failures", "A check's failures in a row.", failures
    yield "mps_maintenance", "1 while the host is in maintenance.", [({}, config.maintenance)]
    if daemon:
        yield "mps_probe_duration_seconds", "How long the last probe took.", [({}, daemon["latency"])]
    if "clients" in daemon:
        yield "mps_attached_clients", "CUDA processes attached to the daemon.", [({}, daemon["clients"])]
    yield (
        "mps_findings",
        "Faults of containers, which leave the host's status alone.",
        [({}, len(published["findings"]))],
    )
    findings = [({"container": f["container"], "kind": f["kind"]}, 1) for f in published["findings"]]
    yield "mps_container_finding", "The faults of one kind that a container has.", findings
    waiting = [({"sink": sink["name"]}, sink["waiting"]) for sink in published["sinks"]]
    yield "mps_outbox_depth", "Events that wait for a sink.", waiting
    dropped = [({"sink": sink["name"]}, sink["dropped"]) for sink in published["sinks"]]
    yield "mps_outbox_dropped_total", "Events that a sink will never get.", dropped


def _memory(gpus: list[dict[str, Any]]) -> Iterator[tuple[str, str, Samples]]:
    def of_gpus(field: str) -> Samples:
        return [({"gpu": gpu["gpuId"]}, gpu[field] * _MIB) for gpu in gpus]

    def of_containers(field: str) -> Samples:
        return [({"gpu": g["gpuId"], "container": c["name"]}, c[field] * _MIB) for g in gpus for c in g["containers"]]

    proven = [({"gpu": gpu["gpuId"]}, int(gpu.get("capProof") == "PROVEN")) for gpu in gpus if gpu["shared"]]
    yield "mps_gpu_cap_proven", "1 for a shared GPU on which the memory cap was seen to hold.", proven
    yield "mps_gpu_memory_usable_bytes", "A GPU's memory, less what the driver reserves.", of_gpus("totalMemoryInMiB")
    yield "mps_gpu_memory_promised_bytes", "Memory promised to containers.", of_gpus("promisedMemoryInMiB")
    yield "mps_gpu_memory_used_bytes", "Memory that processes use.", of_gpus("usedMemoryInMiB")
    yield "mps_gpu_memory_remaining_bytes", "Memory that can still be promised.", of_gpus("remainingMemoryInMiB")
    yield "mps_container_memory_promised_bytes", "A container's share.", of_containers("memoryInMiB")
    yield "mps_container_memory_used_bytes", "Memory that a container uses.", of_containers("usedMemoryInMiB")
    capped = [(gpu, held) for gpu in gpus for held in gpu["containers"] if held.get("cap")]
    hard = [({"gpu": gpu["gpuId"], "container": held["name"]}, held["cap"] == "hard") for gpu, held in capped]
    yield "mps_container_hard_cap", "1 if the driver enforces an MPS container's share.", hard
    processes = [
        ({"gpu": g["gpuId"], "container": p["container"] or "", "process": p["name"]}, p["usedMemoryInMiB"] * _MIB)
        for g in gpus
        for p in g.get("processes", [])
    ]
    yield "mps_process_memory_used_bytes", "Memory that the processes of one name use.", processes
