"""Runs on a test host: breaks and mends the daemon, and times how long each takes to show."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

sys.path.insert(0, "/usr/local/lib/gpushare-mps/current")
from _mps import config
from _mps.health import gate, probe, status_file

ECS_TICK, ECS_STRIKES = 25, 3
# Seconds after a probe. Just after one is the worst for a fault that only the next can see.
PHASES = (0.0, 1.7, 3.4, 4.9)


def systemctl(*arguments):
    return subprocess.run(["systemctl", *arguments, "nvidia-mps"], check=True, capture_output=True, text=True).stdout


def send(number):
    os.kill(int(systemctl("show", "--property=MainPID", "--value")), number)


FAULTS = {"stopped": lambda: systemctl("stop"), "wedged": lambda: send(signal.SIGSTOP)}


def accelerated_compute():
    return status_file.health_now(status_file.load())["details"][0]


def seconds_until(action, status):
    started = time.monotonic()
    threading.Thread(target=action).start()
    while accelerated_compute()["status"] != status and time.monotonic() < started + 120:
        time.sleep(0.02)
    return time.monotonic() - started


def after_a_probe(seconds):
    def latency():
        return status_file.load()["memory"]["data"]["daemon"]["latency"]

    last = latency()
    while latency() == last:
        time.sleep(0.01)
    time.sleep(seconds)


def keep_calling():
    while True:
        gate.decide(config.load(), config.Thresholds())
        time.sleep(0.05)


def ours(callers):
    for _ in range(int(callers)):
        threading.Thread(target=keep_calling, daemon=True).start()
    times = {"stopped": [], "wedged": [], "started": []}
    for name, fault in FAULTS.items():
        for phase in PHASES:
            after_a_probe(phase)
            times[name].append(seconds_until(fault, "IMPAIRED"))
            times["started"].append(seconds_until(lambda: systemctl("restart"), "OK"))
    return {name: max(seconds) for name, seconds in times.items()}


def on_ecs_schedule(fault):
    """The same probe, every 25 s. The fault, and the repair, come just after a tick."""
    subprocess.run(["systemctl", "stop", "mps-health.timer"], check=True)
    pipes = probe.Pipes.rolled_out(config.load().daemon.pipe_directory)
    times = {}
    tick = time.monotonic()
    for name, action, wanted, needed in (
        (fault, FAULTS[fault], "IMPAIRED", ECS_STRIKES),
        ("started", lambda: systemctl("restart"), "OK", 1),
    ):
        started, streak = time.monotonic(), 0
        action()
        while streak < needed and time.monotonic() < started + 300:
            tick += ECS_TICK
            time.sleep(max(0, tick - time.monotonic()))
            streak = streak + 1 if probe.probe(pipes, 3).status == wanted else 0
        times[name] = time.monotonic() - started
    return times


def bounces(count):
    before = accelerated_compute()
    for number in range(int(count)):
        send(signal.SIGKILL)
        # A little over 5 s, so that the kills wander through every phase of the timer.
        time.sleep(5 + number % 7 / 10)
    return {"changed": accelerated_compute()["lastStatusChange"] != before["lastStatusChange"]}


print(json.dumps({"ours": ours, "ecs": on_ecs_schedule, "bounces": bounces}[sys.argv[1]](sys.argv[2])))
