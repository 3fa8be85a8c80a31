"""Docker and docker_container in memory, as far as a deploy uses them.

What a container does is in its command: `serve` stays up, `crash` exits after three seconds, and `sick` fails its
health check after three. Every call is a turn of its actor, and may fail before or after it takes effect.
"""

import itertools
import json

from _mps.adapters.community_docker import Answer
from _mps.adapters.docker import NotFoundError
from _mps.adapters.docker_options import read_access
from _mps.adapters.docker_types import SHARING, Container, Image, RestartPolicy
from _mps.errors import MpsError
from model import scheduler

TROUBLE_AFTER = 3
COMPARED = ("command", "labels", "env", "auto_remove")


def call(method):
    def called(self, *arguments, **options):
        actor = scheduler.current()
        if actor:
            actor.pause()
        self.clock.now += 0.01
        self.advance()
        failure = self.failure(method.__name__) if actor else None
        if failure == "before" and method.__name__ == "remove":
            self.mark_dead(arguments[0])
        if failure != "before":
            result = method(self, *arguments, **options)
            self.on_change()
        if failure:
            raise MpsError(f"Docker answered: {method.__name__} failed")
        return result

    return called


class Engine:
    def __init__(self, clock):
        self.clock = clock
        self.all = {}
        self.options = {}
        self.stopped_by_hand = set()
        # Each call that took effect, as (actor, verb, container).
        self.log = []
        self.failure = lambda _call: None
        self.on_change = lambda: None
        self._ids = (f"{number:06x}f" for number in itertools.count(1))

    def named(self, name):
        return next((c for c in self.all.values() if c.name == name.lstrip("/")), None)

    def command(self, container):
        return self.options[container.id].get("command") or "serve"

    def advance(self):
        """Lets the containers do what their commands say."""
        for c in list(self.all.values()):
            troubled = c.status == "running" and self.clock.now - c.started_at >= TROUBLE_AFTER
            if troubled and self.command(c).startswith("sick"):
                self._set(c.id, health="unhealthy")
            elif troubled and c.health == "starting":
                self._set(c.id, health="healthy")
            elif troubled and self.command(c).startswith("crash") and c.restart_policy.name != "no":
                self._set(c.id, restart_count=c.restart_count + 1, started_at=self.clock.now)
            elif troubled and self.command(c).startswith("crash"):
                self._exit(c, 3)

    def reboot(self):
        """Docker starts what its restart policies say, providers first."""
        for container in [c for c in self.all.values() if c.running]:
            self._exit(container, 255)
        for c in list(self.all.values()):
            policy = c.restart_policy.name
            if c.started_at and (policy == "always" or (policy != "no" and c.id not in self.stopped_by_hand)):
                try:
                    self._start(c)
                except MpsError as error:
                    self._set(c.id, error=str(error))

    def mark_dead(self, key):
        """As Docker does before it removes a container's files, which can fail."""
        if key in self.all and not self.all[key].running:
            self._set(key, status="dead")

    def _set(self, key, **fields):
        changed = self.all[key]._replace(**fields)
        self.all[key] = changed._replace(settings=json.dumps([key, changed.status, changed.restart_policy]))

    def _get(self, key):
        if found := self.all.get(key) or self.named(key):
            return found
        raise NotFoundError(f"Docker answered: no such container {key}")

    def _note(self, verb, container):
        self.log.append((scheduler.current(), verb, container))

    def _exit(self, container, status):
        self._set(container.id, status="exited", exit_code=status)
        if container.auto_remove:
            del self.all[container.id]

    def _start(self, container):
        if not all(key in self.all and self.all[key].running for key in container.providers):
            raise MpsError("Docker answered: cannot join network of a non running container")
        self.clock.now += 0.01
        has_check = self.command(container).startswith("sick") or self.options[container.id].get("healthcheck")
        health = "starting" if has_check else None
        self._set(container.id, status="running", started_at=self.clock.now, restart_count=0, health=health, error="")
        self.stopped_by_hand.discard(container.id)
        self._note("start", container)

    def _create(self, name, options, providers):
        if self.named(name):
            raise MpsError("Docker answered: the name is in use")
        key = next(self._ids)
        self.options[key] = options
        self.all[key] = Container(
            key,
            name,
            "created",
            options.get("labels") or {},
            "image",
            restart_policy=RestartPolicy(options.get("restart_policy") or "no"),
            auto_remove=bool(options.get("auto_remove")),
            providers=providers,
            access=read_access(options, options.get("env") or {}, None),
        )
        self._set(key)
        return key

    def is_installed(self):
        return True

    def image(self, _reference):
        return Image("image")

    def log_tail(self, _container, _lines):
        return ""

    def last_exit_code(self, _container):
        return 3

    @call
    def names(self):
        return [container.name for container in self.all.values()]

    @call
    def containers(self):
        return sorted(self.all.values(), key=lambda container: container.name)

    @call
    def inspect(self, key):
        return self.all.get(key) or self.named(key)

    @call
    def copy(self, key, name, providers):
        old = self._get(key)
        return self._create(name, self.options[key], tuple(providers.get(each, each) for each in old.providers))

    @call
    def start(self, key):
        if not self._get(key).running:
            self._start(self._get(key))

    @call
    def stop(self, key, _seconds=None, _signal=None):
        if (container := self._get(key)).running:
            self.stopped_by_hand.add(key)
            self._note("stop", container)
            self._exit(container, 143)

    @call
    def restart(self, key, _seconds=None):
        self._start(self._get(key))

    @call
    def set_paused(self, key, paused):
        self._set(key, status="paused" if paused else "running")

    @call
    def set_restart_policy(self, key, policy):
        if self._get(key).status == "dead":
            raise MpsError("Docker answered: the container is marked for removal and cannot be updated")
        self._set(key, restart_policy=policy)

    @call
    def rename(self, key, name):
        if self.named(name):
            raise MpsError("Docker answered: the name is in use")
        self._note("rename", self._get(key))
        self._set(key, name=name)

    @call
    def remove(self, key, volumes=False):
        if container := self.all.pop(key, None):
            self._note("remove", container)

    def require(self, *_modules):
        """The engine also stands in for the modules of community.docker."""

    @call
    def run(self, _module, options, check_mode=False):
        mode = str(options.get("network_mode"))
        provider = self.named(mode.removeprefix(SHARING)) if mode.startswith(SHARING) else None
        providers = (provider.id if provider else mode.removeprefix(SHARING),) * mode.startswith(SHARING)
        found = self.named(options["name"])
        differs = found and any(
            options.get(key) is not None and options[key] != self.options[found.id].get(key) for key in COMPARED
        )
        differs = differs and (options.get("comparisons") or {}).get("*") != "ignore"
        remake = not found or differs or options.get("recreate") or (providers and providers != found.providers)
        policy = RestartPolicy(options.get("restart_policy") or (found.restart_policy.name if found else "no"))
        updates = {"restart_policy": policy.name} if not remake and policy != found.restart_policy else {}
        if check_mode:
            wanted = {
                "created": remake,
                "started": options["state"] == "started" and (remake or not found.running),
                "stopped": options["state"] == "stopped" and found and found.running,
            }
            return Answer(actions=frozenset(word for word, applies in wanted.items() if applies), after=updates)
        assert options["state"] == "present", "the deploy starts and stops containers itself"
        if not remake:
            self._set(found.id, restart_policy=policy)
            self.options[found.id] = {**self.options[found.id], "restart_policy": policy.name}
            self._note("update", found)
            return Answer(changed=True, container_id=found.id)
        assert not (found and found.started_at), f"docker_container would destroy {found.name}"
        self.all.pop(found and found.id, None)
        return Answer(changed=True, container_id=self._create(options["name"], options, providers))
