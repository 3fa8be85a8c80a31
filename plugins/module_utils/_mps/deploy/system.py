"""All that a deploy uses of its host, in one object that is passed in."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from .. import capability, config, launch, locks, paths
from ..adapters import docker, docker_types, nvml
from ..clock import Clock
from ..health import gate, proofs, status_file
from ..health.proofs import Proof
from ..health.status import IMPAIRED, OK
from ..ledger.holders import Container
from . import drain


class Engine(Protocol):
    """The calls of adapters/docker.py that a deploy makes."""

    def is_installed(self) -> bool: ...
    def names(self) -> list[str]: ...
    def containers(self) -> list[docker_types.Container]: ...
    def inspect(self, container: str) -> docker_types.Container | None: ...
    def image(self, reference: str) -> docker_types.Image | None: ...
    def copy(self, container: str, name: str, providers: Mapping[str, str]) -> str: ...
    def start(self, container: str) -> None: ...
    def stop(self, container: str, seconds: int | None = None, signal: str | None = None) -> None: ...
    def restart(self, container: str, seconds: int | None = None) -> None: ...
    def set_paused(self, container: str, *, paused: bool) -> None: ...
    def set_restart_policy(self, container: str, policy: docker_types.RestartPolicy) -> None: ...
    def rename(self, container: str, name: str) -> None: ...
    def remove(self, container: str, *, volumes: bool = False) -> None: ...
    def last_exit_code(self, container: str) -> int | None: ...
    def log_tail(self, container: docker_types.Container, lines: int) -> str: ...


class Setup(NamedTuple):
    """The host's GPUs and daemon. `config` is None before the first rollout."""

    config: config.Config | None
    inventory: nvml.Inventory
    selinux: bool = False
    serves_one_user: bool = False
    proofs: Mapping[str, Proof] = {}

    @property
    def served(self) -> list[str]:
        return self.config.daemon.gpus if self.config else [gpu.uuid for gpu in self.inventory.gpus]


class System:
    """Docker, the clock, the root of the stored documents, the GPUs and the gate. By default, this host's own."""

    def __init__(
        self, pynvml_directory: str | None = None, engine: Engine = docker, clock: Clock = time, root: str = ""
    ) -> None:
        self._pynvml_directory = pynvml_directory
        self.docker = engine
        self.clock = clock
        self.root = root

    def containers(self) -> list[Container]:
        return [Container(*found) for found in self.docker.containers()] if self.docker.is_installed() else []

    def inspect(self, container_id: str | None) -> Container | None:
        found = self.docker.inspect(container_id) if container_id else None
        return Container(*found) if found else None

    def named(self, name: str) -> Container | None:
        """Docker would also answer with a container whose id starts like the name."""
        found = self.inspect(name)
        return found if found and found.name == name else None

    def host_lock(self) -> AbstractContextManager[None]:
        return locks.host_lock(self.root, self.clock)

    def name_locks(self) -> locks.NameLocks:
        return locks.NameLocks(self.root, self.clock)

    def drain(self, container: Container) -> list[str]:
        """Detaches its MPS clients. The result holds a warning for each failure."""
        return drain.detach_for_stop(container.id, container.name)

    def read_setup(self) -> Setup:
        started = launch.load()
        one_user = started is not None and not started.multiuser
        current, inventory = config.load(), nvml.read(self._pynvml_directory)
        recorded = proofs.load(current) if current else {}
        return Setup(current, inventory, docker.confines_with_selinux(), one_user, recorded)

    def why_no_gpu(self, setup: Setup) -> str | None:
        """Why no entry can have a GPU, whole or shared."""
        if docker.is_podman():
            return f"{docker.SOCKET} leads to Podman, which may start a container without its GPU; install Docker"
        usable = setup.inventory.gpus and not setup.inventory.error
        return None if usable else "; ".join(capability.unmet(setup.inventory, None, []))

    def why_no_mps(self, setup: Setup, *, check_mode: bool) -> str | None:
        """Why no entry can have a share. A check run looks past a rollout that has yet to happen."""
        if setup.config and setup.config.maintenance:
            return self.why_closed()
        shared = setup.config.daemon.gpus if setup.config else None
        if unmet := capability.unmet(setup.inventory, shared, capability.missing_binaries()):
            return "; ".join(unmet)
        if setup.config is None:
            return None if check_mode else "MPS is not rolled out on this host; run gpushare.mps.rollout first"
        if not os.path.exists(paths.DAEMON_ENABLED):
            return f"{paths.DAEMON_UNIT} is not enabled, so the limits would end at the next boot; roll out again"
        return self.why_closed() or proofs.why_no_share(setup.proofs, check_mode=check_mode)

    def why_impaired(self) -> str | None:
        """What the reporter holds against the host, a site's checks included. A failed proof closes only its GPU."""
        published = status_file.load()
        status = status_file.health_now(published)
        is_impaired = status["overallStatus"] == IMPAIRED and not published.get("checks_pass")
        return status_file.summary(status) if is_impaired else None

    def closed_gpus(self) -> Mapping[str, str]:
        """The GPUs that have failed their proof, each with the reason."""
        return proofs.closed(proofs.load(config.require()))

    def why_closed(self) -> str | None:
        """Asks the gate: why no MPS container may start at this moment."""
        verdict = gate.decide(config.require(), config.Thresholds()).verdict
        return None if verdict.status == OK else verdict.reason
