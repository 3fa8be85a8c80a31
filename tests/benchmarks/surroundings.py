"""How soon a fault shows that leaves the daemon answering, with default settings and in the audit's worst phase."""

from benchmarks.measure import fleet, on_host, verdict
from testbed import docker_service
from testbed.plays import entry

TARGET = 45
TRICKLE = """
import socket, time
with socket.create_server(("127.0.0.1", 8080)) as listener, listener.accept()[0] as connection:
    while connection.send(b"H"):
        time.sleep(4)
"""
# Each has the script that causes it, and words that the status then holds.
FAULTS = {
    "`docker inspect` hangs": (docker_service.HANG_INSPECT, "UNAUDITED"),
    "the toolkit's hook is removed": ("rm /usr/bin/nvidia-container-runtime-hook", "is not installed"),
    "`chmod 700` of the pipe directory": ("chmod 700 /run/nvidia-mps", "closed to other users"),
    "the shared `/dev/shm` is unmounted": ("umount --lazy /run/gpushare-mps/shm", "was unmounted"),
    "another daemon on `/tmp/nvidia-mps`": ("systemd-run nvidia-cuda-mps-control -f", "FOREIGN_DAEMON"),
    "a webhook answers a byte every 4 s": (f"systemd-run python3 -c '{TRICKLE}'", "no whole answer"),
}


def run(options):
    # Nothing listens there at first, so the rollout's own event waits for the webhook that trickles.
    sinks = [{"type": "webhook", "url": "http://127.0.0.1:8080/"}]
    for number, (case, (script, words)) in enumerate(FAULTS.items()):
        with fleet(options, f"around{number}", mps_host_sinks=sinks) as ([host], ansible):
            ansible.deploy([entry("app", 1024)], mps_workloads_min_uptime=0)
            seconds = on_host(host, "until_said.py", script, words)
            yield case, f"{seconds:.1f} s", "", verdict(f"{TARGET} s", seconds <= TARGET)
