"""No GPU is ever overcommitted, however deploys overlap, fail or die.

The controller's and the host's real code run against a Docker engine in memory, one module run at a time.
"""

import itertools
import json
import random
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from plugins.module_utils._mps import config, documents, launch, paths
from plugins.module_utils._mps.adapters import docker
from plugins.module_utils._mps.adapters.docker_types import Container, Image
from plugins.module_utils._mps.adapters.nvml import Gpu, Inventory
from plugins.module_utils._mps.deploy import booking, drain, stages
from plugins.module_utils._mps.errors import MpsError
from plugins.module_utils._mps.health import signals
from plugins.module_utils._mps.ledger import leases
from plugins.module_utils._mps.ledger.share import DEDICATED, Share
from plugins.plugin_utils._deployment import Deployment

TOTAL = 12
CLIENTS = 48
GPUS = [Gpu(n, f"GPU-{n}", "L4", n, TOTAL, False, False, 0, []) for n in range(2)]
NAMES = ["one", "two", "three", "four", "five"]


class Engine:
    """What the collection uses of Docker and of docker_container. The command `false` exits at once."""

    def __init__(self):
        self.containers = {}
        self.ids = map(str, itertools.count(1))

    def named(self, name):
        return next((c for c in self.containers.values() if c["Name"] == f"/{name}"), None)

    def listed(self):
        return [self.inspect(key) for key in self.containers]

    def inspect(self, key):
        if c := self.containers.get(key):
            settings = json.dumps([key, c["Config"], c["HostConfig"], c["State"]])
            labels = c["Config"]["labels"] or {}
            return Container(key, c["Name"][1:], c["State"]["Status"], labels, exit_code=1, settings=settings)
        return None

    def start(self, key):
        self.set_state(key, running=self.containers[key]["Config"]["command"] != "false")

    def stop(self, key, seconds=None, signal=None):
        self.set_state(key, running=False)

    def set_state(self, key, running):
        status = "running" if running else "exited"
        self.containers[key]["State"] = {"Running": running, "Status": status, "Restarting": False, "ExitCode": 1}

    def rename(self, key, name):
        if self.named(name):
            raise MpsError("Docker answered: the name is in use")
        self.containers[key]["Name"] = f"/{name}"

    def remove(self, key, volumes=False):
        self.containers.pop(key, None)

    def docker_container(self, arguments, *, check):
        wanted = {key: arguments.get(key) for key in ("labels", "command")}
        found = self.named(arguments["name"])
        actions = []
        if found and (arguments["state"] == "absent" or found["Config"] != wanted):
            actions.append({"removed": True})
            if not check:
                self.remove(found["Id"])
            found = None
        if arguments["state"] != "absent" and not (found and found["State"]["Running"]):
            actions.append({"started" if found else "created": True})
            if not check:
                found = found or self.create(arguments["name"], wanted)
                self.start(found["Id"])
        return {"changed": bool(actions), "actions": actions, "container": found}

    def create(self, name, settings):
        key = next(self.ids)
        modes = dict.fromkeys(("NetworkMode", "PidMode", "IpcMode", "AutoRemove"), "")
        rest = {"HostConfig": modes, "State": {"Running": False, "Status": "created"}}
        return self.containers.setdefault(key, {"Id": key, "Name": f"/{name}", "Config": settings, **rest})

    def shares(self, running_only):
        listed = [c for c in self.containers.values() if c["State"]["Running"] or not running_only]
        return [share for c in listed if (share := Share.from_labels(c["Name"], c["Config"]["labels"] or {}))]

    def assert_within_limits(self, running_only=True):
        for gpu in GPUS:
            here = [share for share in self.shares(running_only) if gpu.uuid in share.gpus]
            assert sum(share.booked_mib for share in here) <= TOTAL, here
            assert sum(share.processes for share in here) <= CLIENTS, here
            assert len(here) == 1 or all(share.mode != DEDICATED for share in here), here


class KilledError(Exception):
    pass


class Deploy:
    """Makes one module run at each call of `step`."""

    owners = map(str, itertools.count())

    def __init__(self, engine, containers, prune=False):
        self.engine, self.result, self.error, self.over, self.killed = engine, None, None, False, False
        self.go, self.paused = threading.Semaphore(0), threading.Semaphore(0)
        terms = {"containers": containers, "defaults": {}, "group": "default", "prune": prune, "min_uptime": 0}
        terms |= {"lease_seconds": 600, "require_healthy": False, "owner": next(self.owners)}
        threading.Thread(target=self.work, args=(terms,), daemon=True).start()
        self.paused.acquire()

    def work(self, terms):
        try:
            with suppress(KilledError):
                self.result = Deployment(self, terms, check_mode=False).run()
        except Exception as error:  # noqa: BLE001 (raised again in the test's own thread)
            self.error = error
        self.over = True
        self.paused.release()

    def wait(self):
        self.paused.release()
        self.go.acquire()
        if self.killed:
            raise KilledError

    def step(self, kill=False):
        if self.over:
            return
        self.killed = kill
        self.go.release()
        self.paused.acquire()
        if self.error:
            raise self.error
        self.engine.assert_within_limits()

    def finish(self):
        while not self.over:
            self.step()
        return self.result

    def request(self, request):
        self.wait()
        try:
            return json.loads(json.dumps(stages.run(json.loads(json.dumps(request)), None, check_mode=False)))
        except MpsError as error:
            return {"failed": True, "msg": str(error)}

    def call(self, module, arguments, check=False):
        self.wait()
        return self.engine.docker_container(arguments, check=check)

    def predict(self, module, arguments):
        return self.call(module, arguments, check=True)


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0, monotonic=lambda: now.seconds)
    for module in (leases, booking):
        monkeypatch.setattr(module, "time", now)
    return now


@pytest.fixture
def engine(monkeypatch, tmp_path, clock):
    engine = Engine()
    for name in ("inspect", "start", "stop", "rename", "remove"):
        monkeypatch.setattr(docker, name, getattr(engine, name))
    monkeypatch.setattr(docker, "containers", engine.listed)
    for name in ("LEASES", "DEPLOYED"):
        monkeypatch.setattr(documents, name, getattr(documents, name).under(str(tmp_path)))
    for name in ("HOST_LOCK", "RUN"):
        monkeypatch.setattr(paths, name, str(tmp_path / name))
    for module, name, answer in [
        (docker, "is_installed", True),
        (docker, "image", Image("image")),
        (docker, "log_tail", ""),
        (booking, "examine", booking.Host(None, Inventory("555.42", GPUS, 0, None, len(GPUS)))),
        (booking, "why_closed", None),
        (booking, "why_not_green", None),
        (config, "require", None),
        (launch, "load", None),
        (drain, "detach_for_stop", []),
        (signals, "refresh_ledger", None),
    ]:
        monkeypatch.setattr(module, name, lambda *_args, answer=answer, **_options: answer)
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    return engine


def mps(name, memory, command="serve", **limits):
    return {"name": name, "image": "image", "command": command, "mps": {"memory": memory, **limits}}


def random_list(dice, faults=0.0):
    def entry(name):
        command = "false" if dice.random() < faults else dice.choice(["serve", "serve", "serve --fast"])
        kind = dice.random()
        if kind < 0.15:
            return {"name": name, "state": "absent"}
        if kind < 0.25:
            return {"name": name, "image": "image", "command": command, "gpus": 1}
        return mps(name, dice.choice([2, 4, 8, 10]), command, gpu=dice.choice([None, None, 0, 1]))

    return [entry(name) for name in dice.sample(NAMES, dice.randint(1, 4))]


def one_history(dice, engine, clock):
    for _round in range(6):
        alone = Deploy(engine, random_list(dice, faults=0.2), prune=dice.random() < 0.2)
        alone.finish()
        running = [Deploy(engine, random_list(dice, faults=0.1), prune=dice.random() < 0.2) for _ in range(3)]
        while running := [deploy for deploy in running if not deploy.over]:
            deploy = dice.choice(running)
            for _ in range(dice.choice([1, 1, 2, 6])):
                if not deploy.over:
                    deploy.step(kill=dice.random() < 0.03)
            if dice.random() < 0.3:
                leases.drop_fulfilled()
        clock.seconds += dice.choice([0, 601])


@pytest.mark.parametrize("seed", range(150))
def test_overlapping_failing_and_killed_deploys_never_overcommit(engine, clock, seed):
    dice = random.Random(seed)
    one_history(dice, engine, clock)

    clock.seconds += 601
    last = [mps("one", 10), mps("two", 8), mps("three", 4)]
    assert not Deploy(engine, last, prune=True).finish().get("failed")
    assert sorted(share.name for share in engine.shares(running_only=True)) == ["one", "three", "two"]
    engine.assert_within_limits(running_only=False)
    assert not Deploy(engine, last, prune=True).finish()["changed"]


SWAP = [mps("one", 8, gpu=1), mps("two", 8, gpu=0), mps("three", 4, gpu=0)]


@pytest.mark.parametrize("runs", range(1, 11))
@pytest.mark.parametrize("command", ["serve", "false"])
def test_the_rerun_of_a_killed_swap_waits_for_no_lease_and_can_still_go_back(engine, runs, command):
    Deploy(engine, [mps("one", 10, gpu=0), mps("two", 10, gpu=1)]).finish()
    killed = Deploy(engine, SWAP)
    for _ in range(runs):
        killed.step()
    killed.step(kill=True)

    result = Deploy(engine, [SWAP[2], {**SWAP[0], "command": command}, SWAP[1]]).finish()

    assert bool(result.get("failed")) == (command == "false")
    assert "being deployed" not in result.get("msg", "")
    assert {"one", "two"} <= {share.name for share in engine.shares(running_only=True)}
    engine.assert_within_limits(running_only=False)


def test_a_container_has_no_claim_to_room_that_another_deploy_is_taking_from_it(engine):
    Deploy(engine, [mps("one", 10, gpu=0)]).finish()
    shrinking = Deploy(engine, [mps("one", 2, gpu=0), mps("two", 10, gpu=0)])
    shrinking.step()
    keeping = Deploy(engine, [mps("one", 10, "serve --fast", gpu=0)])
    keeping.step()

    assert not shrinking.finish().get("failed")
    assert "held by two (being deployed)" in keeping.finish()["msg"]


def test_a_replacement_that_is_gone_before_docker_container_sees_it_is_undone(engine, monkeypatch):
    Deploy(engine, [mps("one", 10)]).finish()
    before = set(engine.containers)
    real = engine.docker_container

    def with_auto_remove(arguments, *, check):
        result = real(arguments, check=check)
        if not check:
            engine.remove(result.pop("container")["Id"])
        return result

    monkeypatch.setattr(engine, "docker_container", with_auto_remove)

    assert "one exited at once.\nThe previous one was put back." in Deploy(engine, [mps("one", 8)]).finish()["msg"]
    assert set(engine.containers) == before
