"""Many ticks in a row, after which the host must hold no more processes, descriptors or files than before."""

import uuid

from chaos.faults import SINK
from testbed import Host, observe
from testbed.controller import Controller
from testbed.plays import entry

# The trigger makes every check and the audit due, however soon after the last.
_TICKS = """
for tick in $(seq "$1"); do
    : >/run/gpushare-mps/trigger
    systemctl start mps-health.service || exit
done
"""
_PLACES = "/run/gpushare-mps/ /run/nvidia-mps /var/lib/gpushare-mps /var/lib/metrics /tmp /dev/shm"
_COUNTS = {
    "processes": "cd /proc; set -- [0-9]*; echo $#",
    "descriptors of the daemon": "ls /proc/$(systemctl show --property=MainPID --value nvidia-mps)/fd | wc -l",
    "descriptors of dockerd": "ls /proc/$(pidof dockerd)/fd | wc -l",
    "mounts": "wc -l </proc/1/mountinfo",
    "files": f"find {_PLACES} ! -name daemon.log.1 | wc -l",
}
_MAX_KIB = 3 * 1024


def run(ticks, directory):
    with Host.start(f"soak-{uuid.uuid4().hex[:6]}") as host:
        ansible = Controller([host], directory)
        ansible.rollout(mps_host_sinks=[SINK], mps_host_metrics_directory="/var/lib/metrics")
        ansible.deploy([entry("app1", 2048)])
        host.run("systemctl stop mps-health.timer")
        before = _count_after(host, 10)
        after = _count_after(host, ticks)
        # The last tick's connections take a moment to close.
        after = observe.eventually(lambda: _within(before, _count_after(host, 0)), f"{after} to fall to {before}", 10)
        # The code that the deploy has sent is no tick's doing, and its files are counted above.
        kib = int(host.run(f"du --summarize --total -k --exclude=code {_PLACES} | tail -1").stdout.split()[0])
        assert kib < _MAX_KIB, kib
        assert len(observe.events(host)) == 1
        return {**after, "KiB of files": kib}


def _within(limits, counts):
    return all(counts[name] <= limit for name, limit in limits.items()) and counts


def _count_after(host, ticks):
    host.run("sh", "-c", _TICKS, "sh", str(ticks), timeout=60 + ticks)
    return {name: int(host.run(command).stdout) for name, command in _COUNTS.items()}
