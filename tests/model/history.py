"""One seeded history: two deploys and the reporter at once, with kills, reboots and failing engine calls."""

import random
from collections import Counter

from _mps.deploy import namespaces, record
from _mps.ledger.holders import Container, base_name
from _mps.ledger.share import DEDICATED
from model.host import GPUS, TOTAL_MIB, mps, plain
from model.scheduler import Actor

NAMES = ["one", "two", "three"]
MIN_UPTIME = 10
ROUNDS = 4
# Of each kind of trouble, at each turn.
ODDS = {"kill": 0.004, "reboot": 0.002, "failure": 0.01, "gate": 0.004}


class BrokenPromiseError(AssertionError):
    pass


def promise(holds, what):
    if not holds:
        raise BrokenPromiseError(what)


class History:
    def __init__(self, host, seed):
        self.host, self.engine, self.dice = host, host.docker, random.Random(seed)
        self.counts = Counter()
        # The names that have had a good container, and the ids of those containers.
        self._good = set()
        self._passed = set()
        self._removable = set()
        self._odds = {}
        self.engine.on_change = self._check
        self.engine.failure = self._failure

    def run(self):
        self._alone([self._entry(name, faults=0) for name in NAMES[:2]] + [self._follower()], must_work=False)
        for _round in range(ROUNDS):
            self._odds = {kind: odds for kind, odds in ODDS.items() if self.dice.random() < 0.5}
            names = self.dice.sample(NAMES, 3)
            # Deploys of different names do not wait for each other, and compete for room.
            shares = [names[:1], names[1:]] if self.dice.random() < 0.3 else [names, self.dice.sample(NAMES, 3)]
            self._interleave([self._list(share[: self.dice.randint(1, 3)]) for share in shares])
            self._odds, self.host.closed = {}, None
            self.host.report()
            self._check_at_rest()
        last = [mps("one", 10), mps("two", 8), mps("three", 4), self._follower()]
        self._alone(last, must_work=True)
        promise(self.host.running() == {*NAMES, "front"} == set(self.host.ids()), "one more deploy converges")
        promise(not self.host.deploy(last)["changed"], "the deploy after that changes nothing")

    def _alone(self, entries, must_work):
        result = self.host.deploy(entries, allow_disruption=True)
        promise(not (must_work and result.get("failed")), f"one more deploy converges: {result}")

    def _entry(self, name, faults):
        dice = self.dice
        command = dice.choice(["crash", "sick"]) if dice.random() < faults else f"serve {dice.randrange(3)}"
        options = dice.choice([{}, {"restart_policy": "always"}, {"restart_policy": "always"}, {"healthcheck": "yes"}])
        kind = dice.random()
        if kind < 0.15:
            return plain(name, command, **options)
        if kind < 0.25:
            return plain(name, command, gpus=1, **options)
        return mps(name, dice.choice([2, 4, 8, 10]), command, gpu=dice.choice([None, None, 0, 1]), **options)

    def _follower(self):
        return plain("front", network_mode="container:one", restart_policy="always")

    def _list(self, names):
        entries = [self._entry(name, faults=0.3) for name in names]
        if entries[-1]["name"] == "three" and self.dice.random() < 0.3:
            entries[-1] = {"name": "three", "state": "absent"}
            self._removable.add("three")
        return entries + [self._follower()] * (self.dice.random() < 0.5 and bool(self.engine.named("one")))

    def _happens(self, kind):
        happens = self.dice.random() < self._odds.get(kind, 0)
        self.counts[kind] += happens
        return happens

    def _failure(self, _call):
        return self.dice.choice(["before", "after"]) if self._happens("failure") else None

    def _interleave(self, lists):
        def deploy(entries):
            allow = self.dice.random() < 0.5
            return Actor("deploy", lambda: self.host.deploy(entries, MIN_UPTIME, allow_disruption=allow))

        deploys = [deploy(entries) for entries in lists]
        reporter = Actor("reporter", self.host.report)
        try:
            while any(not actor.over for actor in deploys):
                reporter = (
                    Actor("reporter", self.host.report) if reporter.over and self.dice.random() < 0.1 else reporter
                )
                self._turn([actor for actor in [*deploys, reporter] if not actor.over])
        finally:
            for actor in [*deploys, reporter]:
                actor.kill()

    def _turn(self, alive):
        clock = self.host.clock
        clock.now = max(clock.now, min(actor.wakes_at for actor in alive))
        actor = self.dice.choice([each for each in alive if each.wakes_at <= clock.now])
        if self._happens("gate"):
            self.host.closed = None if self.host.closed else "the daemon is down"
        if self._happens("reboot"):
            for each in alive:
                each.kill()
            self.host.reboot()
            self._check()
        elif self._happens("kill"):
            actor.kill()
        else:
            for _ in range(self.dice.choice([1, 1, 3, 10])):
                if not actor.over and actor.wakes_at <= clock.now:
                    actor.step()
            if actor.over and actor.result:
                self._check_result(actor)

    def _containers(self):
        return [Container(*container) for container in self.engine.all.values()]

    def _check(self):
        """After every call of the engine."""
        listed = self._containers()
        running = [container for container in listed if container.running]
        twice = [name for name, count in Counter(base_name(c.name) for c in running).items() if count > 1]
        promise(not twice, f"old and new never run at once: {twice}")
        self._check_room(running)
        for container in running:
            is_sound = self.engine.command(container).startswith("serve") and container.name == base_name(
                container.name
            )
            if is_sound and self.host.clock.now - container.started_at >= MIN_UPTIME - 0.5:
                self._passed.add(container.id)
                self._good.add(container.name)
        for name in self._good - {base_name(c.name) for c in listed if c.id in self._passed}:
            promise(name in self._removable, f"the last good container exists unless a better one passed: {name}")
            self._good.remove(name)

    def _check_room(self, containers):
        for gpu in GPUS:
            here = [c.share for c in containers if c.share and gpu.uuid in c.share.gpus]
            is_alone = len(here) == 1 or all(share.mode != DEDICATED for share in here)
            promise(is_alone and sum(s.booked_mib for s in here) <= TOTAL_MIB, f"no GPU is overcommitted: {here}")

    def _check_at_rest(self):
        """When every deploy is over, and the reporter has had a turn."""
        listed = self._containers()
        promise(not record.load_all(self.host.root), "no change stays open")
        promise(all(base_name(c.name) == c.name for c in listed), f"nothing stays parked: {self.host.ids()}")
        self._check_room(listed)
        for container in listed:
            promise(all(namespaces.find(key, listed) for key in container.providers), "a follower has its provider")
            policy = self.engine.options[container.id].get("restart_policy") or "no"
            promise(container.restart_policy.name == policy, f"{container.name} keeps its restart policy")
            can_run = all(provider.running for provider in namespaces.providers(container, listed))
            if container.id in self._passed and policy == "always" and can_run:
                promise(container.running, f"a good service is not left stopped: {container.name}")
        self._removable.clear()

    def _check_result(self, actor):
        """Against what the engine saw this deploy do."""
        result = actor.result
        done = [(verb, container) for who, verb, container in self.engine.log if who is actor]
        # Making a container and removing it again, before it ever ran, changes nothing.
        in_service = [(verb, c) for verb, c in done if verb == "start" or c.started_at]
        promise(result["changed"] or not in_service, f"a change is reported: {result} {in_service}")
        promise(done or not result["changed"] or self._odds, f"no change is made up: {result}")
        for name, told in result["containers"].items():
            own = [(verb, container) for verb, container in done if base_name(container.name) == name]
            started = [container.id for verb, container in own if verb == "start"]
            removed = [container.id for verb, container in own if verb == "remove"]
            self.counts[told["outcome"]] += 1
            if told["outcome"] == "put back":
                stopped = [container.id for verb, container in own if verb == "stop"]
                renamed = [container.id for verb, container in own if verb == "rename" and container.started_at]
                old = [key for key in renamed + stopped if key not in removed]
                promise(old or not own, f"what is said to be put back was: {name} {result}")
            elif told["outcome"] in {"created", "replaced"} and not result.get("failed"):
                promise(started and started[-1] not in removed, f"what is said to be made runs: {name} {result}")
            elif told["outcome"] in {"unchanged", "refused", "not reached"} and "interrupted" not in str(result):
                promise(not [c for verb, c in own if verb == "start" or c.started_at], f"{name} was changed: {result}")
            if told["outcome"] in {"created", "replaced", "started"} and not result.get("failed"):
                command = self.engine.options[started[-1]]["command"]
                promise(command.startswith("serve"), f"a bad container never passes: {name} {result}")
