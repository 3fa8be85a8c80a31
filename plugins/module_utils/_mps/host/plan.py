"""Works out what a rollout has to do on this host, and changes nothing."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import capability, config, launch, paths, storage
from ..adapters import control, nvml, systemd
from ..config import Config, Daemon
from ..deploy import suspended
from ..errors import MpsError
from ..health import gate, inspection, probe, surroundings, toolkit
from ..health.status import IMPAIRED
from ..ledger import holders
from ..ledger.holders import Container
from ..ledger.share import DEDICATED
from . import disruption, files, gpu_modes, pipes, release, shm
from .settings import Settings


class Payload(NamedTuple):
    """What the controller offers. `directory` holds its release, as installed or as sent."""

    units: Mapping[str, str]
    release_digest: str
    directory: str


class Work(NamedTuple):
    """What a rollout has to do. `config` is the one to store, and `restart` lists the reasons to restart now.

    `reload_due` says that systemd has an old unit, and `reload` that this rollout may have it read the new one.
    """

    config: Config
    previous: Config | None
    files: files.Files
    new_release: bool
    reload_due: bool
    reload: bool
    restart: list[str]
    suspend: bool
    other: list[str]

    def describe(self) -> list[str]:
        return [
            *(["install the health reporter"] if self.new_release else []),
            *(f"{'write' if file else 'remove'} {path}" for path, file in self.files.items()),
            *(["reload systemd"] if self.reload else []),
            *(["drain and stop the MPS containers"] if self.suspend else []),
            *([f"restart the daemon ({'; '.join(self.restart)})"] if self.restart else []),
            *self.other,
        ]


def stored_config() -> Config | None:
    """The stored configuration, or None if it is missing or damaged, which a rollout mends."""
    try:
        return config.load()
    except storage.DamagedError:
        return None


def make_plan(settings: Settings, payload: Payload) -> Work | None:
    """The work on this host, or None if it has no GPU. Raises if the host cannot take these settings."""
    previous = stored_config()
    new_release = not release.is_installed(payload.release_digest)
    if previous and settings.config.maintenance:
        # The driver may be half replaced.
        inventory, daemon = nvml.Inventory(None, [], 0, None, 0), previous.daemon
    else:
        inventory = nvml.read(payload.directory)
        if not inventory.has_gpu and not os.path.exists(paths.CONFIG):
            return None
        daemon = _preflight(settings.config.daemon, previous, inventory)

    units = dict(zip(files.UNIT_NAMES, systemd.show(*files.UNIT_NAMES)))
    _refuse_foreign_units(units)
    containers = holders.containers_if_running()
    if not settings.config.maintenance and (unmet := toolkit.unmet()):
        raise MpsError(f"{unmet[0]}.")
    _refuse_stranding(daemon, containers, inventory)
    host = _Host(settings, units, containers, inventory, previous)

    rewritten = files.differing(files.wanted(settings.config, settings.secrets, payload.units))
    reload, pending = host.decide_reload(rewritten)
    reload_due = reload or bool(pending)
    restart: list[str] = []
    if settings.config.maintenance:
        suspend = host.daemon_is_up or any(container.is_mps and container.running for container in containers)
    else:
        unit = None if pending else zlib.crc32(payload.units[paths.DAEMON_UNIT].encode())
        daemon, restart, suspend, waiting = host.decide_restart(daemon, unit)
        pending += waiting
    stored = settings.config._replace(daemon=daemon, pending=pending)
    changed_files = files.differing(files.wanted(stored, settings.secrets, payload.units))
    return Work(
        stored, previous, changed_files, new_release, reload_due, reload, restart, suspend, host.other_work(stored)
    )


def _preflight(asked: Daemon, previous: Config | None, inventory: nvml.Inventory) -> Daemon:
    """The daemon's settings with its GPUs as UUIDs, if this host can run it."""
    shared = None
    if asked.gpus and not inventory.error:
        chosen = {capability.resolve(inventory, selector, "mps_host_gpus").uuid for selector in asked.gpus}
        shared = [gpu.uuid for gpu in inventory.gpus if gpu.uuid in chosen]
    elif previous and len(inventory.gpus) < len(previous.daemon.gpus):
        # "All" must not quietly come to mean fewer. A replaced GPU, as after a cloud instance's stop, is accepted.
        shared = previous.daemon.gpus
    if unmet := capability.unmet(inventory, shared, capability.missing_binaries()):
        raise MpsError(f"This host cannot run MPS: {'; and '.join(unmet)}.")
    in_use = previous is not None and previous.daemon.pipe_directory == asked.pipe_directory
    pipes.refuse_unfit(asked.pipe_directory, in_use=in_use)
    return asked._replace(gpus=shared or [gpu.uuid for gpu in inventory.gpus])


def _refuse_foreign_units(units: Mapping[str, Mapping[str, str]]) -> None:
    for unit in units.values():
        if os.path.exists(unit["FragmentPath"]) and not os.path.isdir(paths.ETC):
            raise MpsError(f"{unit['FragmentPath']} is someone else's unit. Stop and remove it, then roll out again.")


def _refuse_stranding(daemon: Daemon, containers: Sequence[Container], inventory: nvml.Inventory) -> None:
    for gpu in inventory.gpus:
        for container in containers:
            if container.share is None or gpu.uuid not in container.share.gpus:
                continue
            where = f"{container.name} is on {capability.describe(gpu)}"
            if container.is_mps and gpu.uuid not in daemon.gpus:
                raise MpsError(f"{where}, which mps_host_gpus leaves out. Move or remove the container first.")
            if container.share.mode == DEDICATED and gpu.uuid in daemon.exclusive_gpus:
                raise MpsError(f"{where}, which exclusive mode would take from it. Leave it out of mps_host_gpus.")


class _Host(NamedTuple):
    settings: Settings
    units: Mapping[str, Mapping[str, str]]
    containers: Sequence[Container]
    inventory: nvml.Inventory
    previous: Config | None

    @property
    def daemon_is_up(self) -> bool:
        return self.units[paths.DAEMON_UNIT]["ActiveState"] not in {"inactive", "failed"}

    def decide_reload(self, rewritten: files.Files) -> tuple[bool, list[str]]:
        """Whether to reload systemd now, and what stays pending. Only a unit that systemd knows needs a reload."""
        known = {name: unit for name, unit in self.units.items() if unit["LoadState"] != "not-found"}
        stale = any(f"{paths.UNITS}/{name}" in rewritten for name in known)
        if not stale and any(unit["NeedDaemonReload"] == "yes" for unit in known.values()):
            stale = os.path.exists(paths.RELOAD_DUE) or not systemd.flags_every_unit()
        if stale and not self.settings.allow_disruption and (names := disruption.endangered_by_reload(self.containers)):
            return False, [f"reload pending: a unit changed, but a reload could take the GPU from {', '.join(names)}"]
        return stale, []

    def decide_restart(self, wanted: Daemon, unit: int | None) -> tuple[Daemon, list[str], bool, list[str]]:
        """The settings in force afterwards, the reasons to restart now, whether to suspend, and what stays pending."""
        started = launch.load() if self.daemon_is_up else None
        in_force = started.daemon if started else self.previous.daemon if self.previous else wanted
        reasons = [f"mps_host_{name} changed" for name, new, old in zip(Daemon._fields, wanted, in_force) if new != old]
        is_active = self.units[paths.DAEMON_UNIT]["ActiveState"] == "active"
        shares_shm = is_active and capability.needs_shared_shm(self.inventory.driver)
        lost_shm = shares_shm and surroundings.has_lost_shm(in_force.pipe_directory)
        ailments = ["its shared /dev/shm was unmounted"] if lost_shm else []
        obstacles = []
        if self.daemon_is_up:
            ailments += _ailments(self.settings.config._replace(daemon=in_force))
            reasons += [*_why_restart(started, unit), *ailments]
            if reasons and (clients := disruption.attached_clients(in_force.pipe_directory, self.inventory.gpus)):
                obstacles.append(f"{clients} client(s) are attached")
        moves = lost_shm or wanted.pipe_directory != in_force.pipe_directory
        if moves and any(container.is_mps and container.running for container in self.containers):
            obstacles.append("running containers hold the old directory")
        if obstacles and not self.settings.allow_disruption:
            if ailments:
                raise MpsError(_needs_disruption(ailments[0], obstacles))
            return in_force, [], False, [f"restart pending: {'; '.join(reasons)}; but {' and '.join(obstacles)}"]
        return wanted, reasons if self.daemon_is_up else [], bool(obstacles), []

    def other_work(self, stored: Config) -> list[str]:
        running = not stored.maintenance
        modes = [gpu.compute_mode for gpu in self.inventory.gpus if gpu.uuid in stored.daemon.exclusive_gpus]
        needed = {
            **{f"reset the mode of {path}": True for path in files.closed_directories(stored.daemon.pipe_directory)},
            "set exclusive mode": running and any(mode != nvml.EXCLUSIVE_PROCESS for mode in modes),
            "turn persistence mode on": running and gpu_modes.lack_persistence(self.inventory.gpus),
            "start the daemon": running and not self.daemon_is_up,
            "stop the daemon": not running and self.daemon_is_up,
            "renew the clients' sockets": running
            and self.daemon_is_up
            and pipes.links_are_stale(stored.daemon.pipe_directory),
            "resize the shared /dev/shm": running and shm.size_mib() not in {None, stored.shm_mib},
            f"reset the mode of {paths.SHM}": running and surroundings.shm_is_closed(),
            "start the reporter's timer": self.units[paths.TIMER_UNIT]["ActiveState"] != "active",
            "start the suspended containers": running and bool(suspended.ids()),
        }
        return [task for task, is_needed in needed.items() if is_needed]


def _needs_disruption(ailment: str, obstacles: Sequence[str]) -> str:
    # What follows the semicolon in a reason is its own remedy.
    return (
        f"The daemon needs a restart because {ailment.partition('; ')[0]}, but {' and '.join(obstacles)}, so set "
        "mps_host_allow_disruption to true to have the MPS containers stopped for it and started again."
    )


def _why_restart(started: launch.Launch | None, unit: int | None) -> list[str]:
    if started is None:
        return ["its settings are unknown"]
    changes = {
        launch.DRIVER_CHANGED: started.driver != launch.installed_driver(),
        "its unit changed": unit not in {None, started.unit},
    }
    return [reason for reason, applies in changes.items() if applies]


def _ailments(current: Config) -> list[str]:
    """The faults that keep the host IMPAIRED until the daemon is restarted. Stale links alone are none."""
    daemon = current.daemon
    # Through its own directory, and by thresholds that a bounce cannot meet.
    own = probe.Pipes(daemon.pipe_directory, daemon.pipe_directory, paths.DAEMON_LOG)
    timeout = max(current.thresholds.timeout, config.Thresholds().timeout)
    verdict = gate.confirm(lambda: probe.probe(own, timeout), config.Thresholds(), None).verdict
    if verdict.status == IMPAIRED:
        return [str(verdict.reason)]
    try:
        return list(filter(None, [inspection.inspect(daemon, current.thresholds.timeout).fault]))
    except control.ControlError:
        return []
