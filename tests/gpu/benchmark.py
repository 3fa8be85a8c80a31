"""Small inference-like clients under MPS and under time-slicing: throughput and p99 latency."""

import math
import time

from _mps.deploy.entry import Limits
from _mps.errors import MpsError
from gpu.rig import Rig

COUNTS = (1, 4, 8)
WARM_UP = 1.0
COLUMNS = ("Sharing", "Clients", "Requests/s", "p50 (ms)", "p99 (ms)")


def measure(gpu, clients, seconds):
    """For each client, the latencies of its requests while all were at work. None stands for a client without MPS."""
    with Rig([gpu]) as rig:
        if any(clients):
            rig.start_daemon()
        workers = [rig.connect(limits, kernels=True) for limits in clients]
        if any(clients) and set(rig.listed()) != {worker.pid for worker in workers}:
            raise MpsError("the clients went around the daemon, so there is nothing to compare")
        for worker in workers:
            worker.ask("begin")
        start = time.monotonic() + WARM_UP
        time.sleep(WARM_UP + seconds)
        requests = [worker.ask("finish") for worker in workers]
    return [[ended - began for began, ended in own if start <= ended < start + seconds] for own in requests]


def row(label, clients, seconds):
    latencies = sorted(latency for own in clients for latency in own)
    if not latencies:
        raise MpsError(f"no request ended within {seconds:g}s under {label}")
    p50, p99 = (round(latencies[math.ceil(share * len(latencies)) - 1] * 1000, 2) for share in (0.5, 0.99))
    return dict(zip(COLUMNS, (label, len(clients), round(len(latencies) / seconds), p50, p99)))


def rows(gpu, seconds):
    share = Limits(gpu.total_mib // (max(COUNTS) + 1))
    for count in COUNTS:
        for label, limits in (("time-slicing", None), ("MPS", share)):
            yield row(label, measure(gpu, [limits] * count, seconds), seconds)
    half = max(COUNTS) // 2
    mixed = measure(gpu, [share._replace(priority=name) for name in ["normal"] * half + ["low"] * half], seconds)
    yield row("MPS, normal priority beside low", mixed[:half], seconds)
    yield row("MPS, low priority beside normal", mixed[half:], seconds)


def as_markdown(measured):
    lines = [COLUMNS, ["---"] * len(COLUMNS), *(each.values() for each in measured)]
    return [f"| {' | '.join(map(str, cells))} |" for cells in lines]
