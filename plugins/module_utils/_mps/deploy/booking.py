"""Plans a list of entries on this host: the gate, the shares and the leases. The role and the module both use it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from .. import capability, config, launch, paths
from ..adapters import docker, nvml
from ..errors import MpsError
from ..health import gate
from ..health.status import OK
from ..ledger import accounts, holders, leases
from ..ledger.accounts import Holding, Lease
from ..ledger.holders import Container
from ..ledger.share import NVIDIA_MPS, Share
from ..locks import host_lock
from . import conflicts, limits
from .allocation import Capacity, allocate
from .entry import Entry, read_env_file
from .limits import Settings

LEASE_BOUNDS = (1, 86400)

_CONTROL_NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")


class Leasing(NamedTuple):
    """`owner` is None where the plan is only looked at, and so leases nothing."""

    owner: str | None
    lease_seconds: float
    check_mode: bool


class Host(NamedTuple):
    """`config` is None before the first rollout."""

    config: config.Config | None
    inventory: nvml.Inventory

    @property
    def served(self) -> list[str]:
        return self.config.daemon.gpus if self.config else [gpu.uuid for gpu in self.inventory.gpus]


class Plan(NamedTuple):
    """`held` is what each name holds now, and `others` all that this run leaves alone."""

    shares: dict[str, Share]
    settings: dict[str, Settings]
    containers: list[Container]
    others: list[Holding]
    capacity: Capacity
    held: dict[str, list[Share]]


def examine(entries: Sequence[Entry], pynvml_directory: str | None) -> Host:
    """Also refuses the entries that would undo their own limits here."""
    host = Host(config.load(), nvml.read(pynvml_directory))
    pipe_directory = host.config.daemon.pipe_directory if host.config else limits.PIPE_TARGET
    shares_shm = host.config and host.inventory.driver and capability.needs_shared_shm(host.inventory.driver)
    shm_mib = host.config.shm_mib if host.config and shares_shm else None
    constraints = conflicts.Constraints(pipe_directory, shm_mib, docker.confines_with_selinux())
    for entry in entries:
        conflicts.refuse(entry, read_env_file(entry), constraints)
    return host


def why_no_gpu(host: Host) -> str | None:
    """Why no entry can have a GPU, whole or shared."""
    if docker.is_podman():
        return f"{docker.SOCKET} leads to Podman, which may start a container without its GPU; install Docker"
    usable = host.inventory.gpus and not host.inventory.error
    return None if usable else "; ".join(capability.unmet(host.inventory, None, []))


def why_closed(host: Host, *, check_mode: bool) -> str | None:
    """Why the gate lets no MPS container through. A check run looks past a rollout that has yet to happen."""
    if host.config and host.config.maintenance:
        return why_not_green(host.config)
    shared = host.config.daemon.gpus if host.config else None
    if unmet := capability.unmet(host.inventory, shared, capability.missing_binaries()):
        return "; ".join(unmet)
    if host.config is None:
        return None if check_mode else "MPS is not rolled out on this host; run gpushare.mps.rollout first"
    if not os.path.exists(paths.DAEMON_ENABLED):
        return f"{paths.DAEMON_UNIT} is not enabled, so the limits would end at the next boot; roll out again"
    return why_not_green(host.config)


def why_not_green(current: config.Config) -> str | None:
    verdict = gate.decide(current, config.Thresholds()).verdict
    return None if verdict.status == OK else verdict.reason


def gives_up(entry: Entry, container: Container) -> bool:
    """An entry that is passed on as written may keep GPUs that it names by itself."""
    return bool(container.share) or entry.needs_gpu or entry.state == "absent"


def plan(
    entries: Sequence[Entry],
    host: Host,
    leasing: Leasing,
    owns: Callable[[Sequence[Container]], Mapping[str, Collection[Container]]],
) -> Plan:
    """`owns` gives, by name, the containers that this run replaces or removes, whose room it may therefore use."""
    with host_lock() if leasing.owner else nullcontext():
        # In this order: a lease that is gone by now has left its container in the list.
        stored = leases.load()
        containers = holders.containers() if docker.is_installed() else []
        owned = owns(containers)
        predecessors = {name: next(iter(found)) for name, found in owned.items() if found}
        freed = {container.id for found in owned.values() for container in found}
        holdings = holders.holdings(containers, host.inventory)
        others = [holding for holding in holdings if holding.container_id not in freed]
        by_id = {holding.container_id: holding.share for holding in holdings}
        held = {name: [by_id[c.id] for c in found if c.id in by_id] for name, found in owned.items()}
        exclusive = bool(host.config and host.config.daemon.exclusive_mode)
        capacity = Capacity(
            host.inventory, host.served, exclusive, accounts.outsiders(holders.usage(host.inventory), holdings)
        )

        live = [lease for lease in leases.in_force(stored, containers) if lease.owner != leasing.owner]
        users = _users(entries, others, live)
        current = {name: container.share for name, container in predecessors.items() if container.share}
        shares = allocate(entries, current, others, live, capacity)
        if leasing.owner:
            expires = time.monotonic() + leasing.lease_seconds
            given = [n for n, old in held.items() if not all(n in shares and shares[n].covers(s) for s in old)]
            new = [
                Lease(share, leasing.owner, expires, users.get(name), [c.id for c in owned[name]], given)
                for name, share in shares.items()
            ]
            leases.save([*live, *new])
        in_progress = accounts.leased(live, [*shares.values(), *(h.share for h in others)])
        settings = {entry.name: _settings(entry, shares[entry.name], host) for entry in entries}
        return Plan(shares, settings, containers, [*others, *in_progress], capacity, held)


def _settings(entry: Entry, share: Share, host: Host) -> Settings:
    own = [f"/dev/nvidia{gpu.minor}" for gpu in host.inventory.gpus if gpu.uuid in share.gpus]
    # Docker cannot start a container whose device is missing, and at boot only our unit makes them in time.
    named = host.config is not None and all(map(os.path.exists, own))
    nodes = [*own, *filter(os.path.exists, _CONTROL_NODES)] if named else []
    return limits.render(share, entry.mps, nodes, shared_shm=capability.needs_shared_shm(host.inventory.driver))


def _users(entries: Sequence[Entry], others: Sequence[Holding], live: Sequence[Lease]) -> dict[str, str]:
    """The user of each MPS entry, where the daemon serves one at a time. A second user's clients would hang."""
    if (started := launch.load()) is None or started.multiuser:
        return {}
    users = {entry.name: user for entry in entries if entry.mps and (user := _user_of(entry))}
    present = {lease.share.name: lease.user for lease in live if lease.user and lease.share.name not in users}
    for holding in others:
        if holding.share.mode == NVIDIA_MPS and (details := docker.inspect(str(holding.container_id))):
            present[holding.holder] = _uid(details.user)
    first, first_user = next(iter({**present, **users}.items()), ("", ""))
    for name, user in users.items():
        if user != first_user:
            raise MpsError(
                f"{name} runs as user {user} and {first} as {first_user}, but this driver's MPS daemon serves one "
                f"user at a time, so {name} would hang. Give both the same numeric user, or upgrade to driver 555."
            )
    return users


def _user_of(entry: Entry) -> str | None:
    """None until the image has been pulled."""
    if entry.options.get("user") not in {None, ""}:
        return _uid(entry.options["user"])
    if not entry.options.get("image"):
        return _uid("")
    image = docker.image(str(entry.options["image"]))
    return _uid(image.user) if image else None


def _uid(user: object) -> str:
    name = str(user).partition(":")[0]
    return "0" if name in {"", "root"} else name
