"""Small inference-like clients under MPS and under time-slicing: throughput and p99 latency, as Markdown."""

import argparse
import math
import sys
import time

from _mps.deploy.entry import Limits
from _mps.errors import MpsError
from gpu.rig import Rig, idle_gpus, inventory

COUNTS = (1, 4, 8)
WARM_UP = 1.0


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
    p50, p99 = (latencies[math.ceil(share * len(latencies)) - 1] if latencies else math.nan for share in (0.5, 0.99))
    return f"| {label} | {len(clients)} | {len(latencies) / seconds:.0f} | {p50 * 1000:.2f} | {p99 * 1000:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="how long each row is measured (default: 10)")
    seconds = parser.parse_args().seconds
    if not 0 < seconds <= 600:
        parser.error("--seconds must be above 0 and at most 600")
    gpu = idle_gpus()[0]
    share = Limits(gpu.total_mib // (max(COUNTS) + 1))
    print(f"{gpu.name}, driver {inventory().driver}, {seconds:g} s a row\n")
    print("| Sharing | Clients | Requests/s | p50 (ms) | p99 (ms) |\n|---|---|---|---|---|")
    for count in COUNTS:
        for label, limits in (("time-slicing", None), ("MPS", share)):
            print(row(label, measure(gpu, [limits] * count, seconds), seconds), flush=True)
    half = max(COUNTS) // 2
    mixed = measure(gpu, [share._replace(priority=name) for name in ["normal"] * half + ["low"] * half], seconds)
    print(row("MPS, normal priority beside low", mixed[:half], seconds))
    print(row("MPS, low priority beside normal", mixed[half:], seconds))


if __name__ == "__main__":
    try:
        main()
    except MpsError as error:
        sys.exit(f"No benchmark: {error}")
