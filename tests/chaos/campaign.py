"""Rounds of faults. In each, every host gets one, and then one rollout and deploy must mend them all."""

import functools
import json
import random
import subprocess
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chaos import promises
from chaos.faults import FAULTS, SINK
from testbed import Host, machine, observe
from testbed.controller import Controller
from testbed.plays import ROLLOUT_AND_DEPLOY, entry

STOPWATCH = (Path(__file__).parent / "stopwatch.py").read_text()
# Two of these cannot share a GPU.
RIVAL_MIB = 11_500

_app = functools.partial(entry, restart_policy="always")


class Campaign:
    def __init__(self, seed, hosts, directory):
        self.counts = Counter()
        self.slowest = {}
        self.late = []
        self._random = random.Random(seed)
        self._size = hosts
        self._directory = directory
        self._hosts = []
        self._variables = {}
        self._deck = []
        self._plays = {
            "reboot": lambda host, _random: host.reboot(),
            "kill a rollout half-way": self._kill_rollout,
            "kill a deploy half-way": self._kill_deploy,
            "two deploys at once": self._two_deploys,
        }

    def __enter__(self):
        if not machine.has_program("pkill"):
            machine.install("procps")
        try:
            prefix = f"chaos-{uuid.uuid4().hex[:4]}"
            for number in range(self._size):
                self._hosts.append(Host.start(f"{prefix}-{number}", driver=("555", "535", "550")[number % 3]))
            self._ansible = Controller(self._hosts, self._directory)
            for host in self._hosts:
                self._set(
                    host,
                    mps_batch="100%",
                    mps_host_sinks=[SINK],
                    mps_workloads_min_uptime=0.2,
                    mps_workloads_containers=[_app("app1", 2048), _app("app2", 4096)],
                )
            self._converge()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception):
        for host in self._hosts:
            host.remove()

    def round(self):
        dealt = {host: self._deal() for host in self._hosts}
        faults = {host: FAULTS[name] for host, name in dealt.items() if name in FAULTS}
        seen = self._each(lambda host: len(promises.journal_events(host)))
        # Faults fall in any phase of the timer. Plays come after them, since their load would blur the times.
        pauses = {host: self._random.uniform(0, 5) for host in faults}
        for host, seconds in self._each(lambda host: _inject(host, faults[host], pauses[host]), faults).items():
            if seconds is not None:
                self.late += [(dealt[host], seconds)] * (seconds > faults[host].within)
                self.slowest[dealt[host]] = max(seconds, self.slowest.get(dealt[host], 0))
        dice = {host: random.Random(self._random.random()) for host in dealt if host not in faults}
        with ThreadPoolExecutor(1) as pool:
            gate = pool.submit(self._try_the_gate, [host for host, fault in faults.items() if fault.closes_gate])
            self._each(lambda host: self._plays[dealt[host]](host, dice[host]), dice)
            gate.result()
        for host, fault in faults.items():
            host.run(fault.repair or "true")
        self._each(promises.no_gpu_is_overcommitted)

        self._converge()
        again = self._converge()
        assert not again.changed, (dealt, again.output)
        for host in self._hosts:
            lasting = host in faults and faults[host].within is not None
            assert observe.status(host)["overallStatus"] == "OK", (dealt[host], observe.status(host))
            promises.paged_only_for_a_lasting_fault(host, promises.journal_events(host)[seen[host] :], lasting)
            promises.runs_exactly(host, self._variables[host]["mps_workloads_containers"])
        self._each(promises.sink_has_every_event_in_order)
        self.counts.update(dealt.values())

    def _deal(self):
        """From a shuffled deck, so that even a short run meets every kind."""
        if not self._deck:
            kinds = [*FAULTS, *self._plays]
            self._deck = self._random.sample(kinds, len(kinds))
        return self._deck.pop()

    def _each(self, action, hosts=None):
        hosts = list(self._hosts if hosts is None else hosts)
        with ThreadPoolExecutor(self._size) as pool:
            return dict(zip(hosts, pool.map(action, hosts), strict=True))

    def _set(self, host, **variables):
        self._variables.setdefault(host, {}).update(variables)
        (self._directory / "host_vars").mkdir(exist_ok=True)
        draft = self._directory / f"{host.name}.draft"
        draft.write_text(json.dumps(self._variables[host]))
        draft.replace(self._directory / "host_vars" / f"{host.name}.json")

    def _converge(self):
        return self._ansible.playbook(ROLLOUT_AND_DEPLOY, f"--forks={self._size}")

    def _try_the_gate(self, hosts):
        if hosts:
            before = [{name: c["Id"] for name, c in observe.containers(host).items()} for host in hosts]
            limit = ",".join(host.name for host in hosts)
            wishes = [_app("app1", 1000), _app("intruder", 1000)]
            run = self._ansible.deploy(wishes, "--limit", limit, f"--forks={self._size}", succeeds=False)
            assert [run.recap[host.name]["failed"] for host in hosts] == [1] * len(hosts), run.output
            assert [{name: c["Id"] for name, c in observe.containers(host).items()} for host in hosts] == before

    def _kill_rollout(self, host, dice):
        exclusive = not self._variables[host].get("mps_host_exclusive_mode")
        self._set(host, mps_host_exclusive_mode=exclusive)
        self._kill(host, "gpushare.mps.rollout", "Bring the daemon", dice.uniform(0.2, 2.5))

    def _kill_deploy(self, host, dice):
        self._set(host, mps_workloads_containers=[_app(f"app{n}", dice.randint(500, 5000)) for n in (1, 2)])
        self._kill(host, "gpushare.mps.deploy", "Plan, gate and run", dice.uniform(0.3, 3))

    def _kill(self, host, playbook, cue, seconds):
        """The module on the host dies too, as when the connection drops."""
        with self._ansible.start(playbook, "--limit", host.name) as process:
            next((line for line in process.stdout if cue in line), None)
            time.sleep(seconds)
            # Each of Ansible's workers has a session of its own, and the same command line.
            subprocess.run(["pkill", "-9", "--full", f"{playbook} --limit {host.name}$"], check=False)
        host.run("pkill", "-9", "--full", "--exact", "/usr/bin/python3", check=False)

    def _two_deploys(self, host, dice):
        gpu = dice.randrange(2)
        rivals = ["rival1", "rival2"]
        with ThreadPoolExecutor(2) as pool:

            def deploy(name):
                return self._ansible.deploy([_app(name, RIVAL_MIB, gpu=gpu)], "--limit", host.name, succeeds=None)

            runs = list(pool.map(deploy, rivals))
        assert sorted(run.status for run in runs) == [0, 2], [run.output for run in runs]
        promises.no_gpu_is_overcommitted(host)
        host.run("docker", "rm", "--force", *rivals, check=False)


def _inject(host, fault, pause):
    time.sleep(pause)
    if fault.within is None:
        host.run(fault.script)
        return None
    return float(host.run("python3", "-", fault.script, input=STOPWATCH, timeout=300).stdout)
