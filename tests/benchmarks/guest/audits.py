"""Runs on a test host: times the audit, the probes beside it, and the way from a fault to its finding."""

import json
import statistics
import subprocess
import sys
import time

sys.path.insert(0, "/usr/local/lib/gpushare-mps/current")
from _mps import config
from _mps.audit import containers
from _mps.health import status_file
from _mps.health.jobs import View

PROBES = 8
PATIENCE = 120
RUN = "docker run --detach --name"
# The second GPU's node, as a stale CDI specification would give it.
STRAY = "mknod /dev/nvidia1 c 1 3; CUDA_MPS_PIPE_DIRECTORY= CUDA_VISIBLE_DEVICES=1 cuda-hold 1"
FAULTS = {
    "a service exits": ("exits", "DOWN", "docker kill exits"),
    "a service keeps restarting": ("crashes", "DOWN", "docker exec crashes touch /tmp/crash"),
    "a health check fails": ("sick", "UNHEALTHY", "docker exec sick touch /tmp/sick"),
    "a container uses another GPU": ("strays", "MISCONFIGURED", f"docker exec --detach strays sh -c '{STRAY}'"),
    "a container names a promised GPU": ("named", "INTRUDER", f"{RUN} named --gpus device=1 testbed/cuda:1"),
    "a process takes promised memory": ("*", "INTRUDER", "systemd-run -E CUDA_VISIBLE_DEVICES=1 cuda-hold 4000"),
}


def shell(script):
    subprocess.run(script, shell=True, check=True, capture_output=True)


def kept():
    """What each of the reporter's jobs has kept."""
    return status_file.load()["memory"]["data"]


def seconds_until(condition):
    started = time.monotonic()
    while not condition():
        if time.monotonic() > started + PATIENCE:
            sys.exit(f"Waited {PATIENCE} s in vain. The status is {status_file.health_now(status_file.load())}")
        time.sleep(0.02)
    return time.monotonic() - started


def seconds_until_new(job, field):
    last = kept()[job][field]
    return seconds_until(lambda: kept()[job][field] != last)


def cost(count, repeats):
    """The audit alone, on what the reporter's checks last saw."""

    def clients():
        return sum(bool(each["container"]) for gpu in status_file.load()["gpus"] for each in gpu["processes"])

    seconds_until(lambda: clients() == int(count))
    data, times = kept(), []
    for _ in range(int(repeats)):
        started = time.perf_counter()
        result = containers.audit(config.require(), View(data, healthy=True), data["audit"])
        times.append(time.perf_counter() - started)
        if result["findings"] or len(result["serving"]) != int(count):
            sys.exit(f"The audit did not see {count} sound containers: {result['findings']}")
    return statistics.median(times)


def probe_gap(mode):
    """A change in the list of containers sets off an audit."""
    seconds_until_new("daemon", "latency")
    audited, gaps = kept()["audit"]["at"], []
    for number in range(PROBES):
        if mode == "audited":
            change = "docker rm spare" if number % 2 else "docker create --name spare testbed/cuda:1"
            subprocess.Popen(change.split(), stdout=subprocess.DEVNULL)
        gaps.append(seconds_until_new("daemon", "latency"))
    if mode == "audited" and kept()["audit"]["at"] == audited:
        sys.exit("No audit ran beside the probes.")
    return max(gaps)


def findings():
    def found():
        return {(each["container"], each["kind"]) for each in status_file.load()["findings"]}

    times = {}
    for case, (name, kind, fault) in FAULTS.items():
        seconds_until(lambda: not found())
        seconds_until_new("gpus", "at")
        # The audit that follows each look must be over too.
        time.sleep(1)
        started = time.monotonic()
        shell(fault)
        seconds_until(lambda wanted=(name, kind): wanted in found())
        times[f"{case}, to {kind}"] = time.monotonic() - started
        if name != "*":
            shell(f"docker rm --force {name}")
    return times


print(json.dumps({"cost": cost, "probe_gap": probe_gap, "findings": findings}[sys.argv[1]](*sys.argv[2:])))
