"""The playbook deploy, beside a hand-written docker_container loop over the same containers on a twin host."""

import itertools
import statistics
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import faster, fleet, medians, on_host, verdict
from testbed import WORKLOAD_IMAGE, gpu_uuid
from testbed.plays import play

MEMORY_MIB = 128
PORT = 8080
SERVICE = {"command": ["nc", "-ll", "-p", str(PORT), "-e", "true"], "network_mode": "host", "stop_signal": "SIGKILL"}
LOOP = play(
    {
        "community.docker.docker_container": {
            "name": "{{ item.name }}",
            "image": WORKLOAD_IMAGE,
            "restart_policy": "unless-stopped",
            "env": {
                "REVISION": "{{ item.env.REVISION }}",
                "NVIDIA_VISIBLE_DEVICES": "{{ item.gpu }}",
                "CUDA_MPS_PIPE_DIRECTORY": "/run/nvidia-mps",
                "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": f"0={MEMORY_MIB}M",
            },
            "mounts": [
                {"type": "bind", "source": "/run/nvidia-mps/clients", "target": "/run/nvidia-mps", "read_only": True}
            ],
            "device_requests": [
                {"driver": "nvidia", "count": 0, "device_ids": ["{{ item.gpu }}"], "capabilities": [["gpu"]]}
            ],
        },
        "loop": "{{ containers }}",
    },
    become=True,
)
SERVICE_LOOP = [{**LOOP[0], "module_defaults": {"community.docker.docker_container": SERVICE}}]
# By the number of containers, how many times faster than the loop each case is to be.
TARGETS = {"first": {16: 1.8, 96: 2}, "again": {16: 5.4, 96: 25}, "one": {16: 3}}
WATCHED = "the same, with the default watch"
_CLEAR = "docker ps --all --quiet | xargs --no-run-if-empty docker rm --force"


def run(options):
    for count in options.containers:
        with fleet(options, f"deploy{count}", 2) as (hosts, ansible):
            yield from _cases(_Twins(hosts[:1], hosts[1:], ansible, count), options.repeats if count < 96 else 1)
    with fleet(options, "deploy-pairs", 4) as (hosts, ansible):
        twins = _Twins(hosts[:2], hosts[2:], ansible, 16)
        twins.ours()
        twins.theirs()
        yield faster(
            "one of 16 changed, on two hosts", *medians(options.repeats, (twins.revise, twins.ours), twins.theirs)
        )
    with fleet(options, "outage", 2) as (hosts, ansible):
        yield _outage(_Twins(hosts[:1], hosts[1:], ansible, 1, serves=True), hosts, 2 * options.repeats + 1)


def _cases(twins, repeats):
    count = twins.count
    first = medians(min(repeats, 3), (twins.clear_ours, twins.ours), (twins.clear_theirs, twins.theirs))
    yield faster(f"first deploy, {count}", *first, TARGETS["first"].get(count))
    yield faster(WATCHED, *medians(1, (twins.clear_ours, twins.ours_watched)), first[1])
    again = medians(max(repeats, 2), lambda: twins.ours(changed=False), lambda: twins.theirs(changed=False))
    yield faster(f"nothing to change, {count}", *again, TARGETS["again"].get(count))
    one = medians(repeats, (twins.revise, twins.ours), twins.theirs)
    yield faster(f"one of {count} changed", *one, TARGETS["one"].get(count))
    yield faster(WATCHED, *medians(1, (twins.revise, twins.ours_watched)), one[1])


def _outage(twins, hosts, repeats):
    sides = twins.ours, twins.theirs
    seconds = [], []
    for deploy in sides:
        deploy()
    for _ in range(repeats):
        twins.revise()
        for host, deploy, measured in zip(hosts, sides, seconds, strict=True):
            with ThreadPoolExecutor(1) as pool:
                outage = pool.submit(on_host, host, "outage.py", PORT)
                deploy()
                measured.append(outage.result())
    ours, theirs = map(statistics.median, seconds)
    goal = verdict("shorter", ours < theirs)
    return "a replaced service does not answer", f"{ours * 1000:.0f} ms", f"{theirs * 1000:.0f} ms", goal


class _Twins:
    def __init__(self, ours, theirs, ansible, count, serves=False):
        self.count = count
        self._ours, self._theirs = ours, theirs
        self._ansible = ansible
        self._serves = serves
        self._revisions = itertools.count(1)
        self._entries = [{"name": f"app{number}", "env": {"REVISION": "0"}} for number in range(count)]

    def revise(self):
        self._entries[self.count // 2]["env"]["REVISION"] = str(next(self._revisions))

    def clear_ours(self):
        # A first deploy also has to send the code of docker_container.
        self._ours[0].run(f"{_CLEAR}; rm -rf /run/gpushare-mps/code")

    def clear_theirs(self):
        self._theirs[0].run(_CLEAR)

    def ours(self, changed=True):
        self.ours_watched(changed, mps_workloads_min_uptime=0)

    def ours_watched(self, changed=True, **variables):
        shared = {"image": WORKLOAD_IMAGE, "restart_policy": "unless-stopped", "mps": {"memory": MEMORY_MIB}}
        entries = [entry | shared | (SERVICE if self._serves else {}) for entry in self._entries]
        _expect(self._ansible.deploy(entries, *_limit(self._ours), **variables), changed)

    def theirs(self, changed=True):
        placed = [entry | {"gpu": gpu_uuid(number % 2)} for number, entry in enumerate(self._entries)]
        loop = SERVICE_LOOP if self._serves else LOOP
        _expect(self._ansible.playbook(loop, *_limit(self._theirs), variables={"containers": placed}), changed)


def _limit(hosts):
    return "--limit", ",".join(host.name for host in hosts)


def _expect(run, changed):
    if run.changed != changed:
        raise RuntimeError(f"The run did not do what was to be timed:\n{run.output}")
