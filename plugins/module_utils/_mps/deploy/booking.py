"""Books room for a list of entries in the ledger. The role and the module mps_container_plan both use it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .. import capability
from ..adapters import docker_options
from ..adapters.docker_types import Access
from ..errors import MpsError
from ..health import proofs
from ..ledger import accounts, holders, leases
from ..ledger.accounts import Holding, Lease, Usage
from ..ledger.holders import Container
from ..ledger.share import DEDICATED, NVIDIA_MPS, Share
from . import allocation, conflicts, limits, refusals
from .allocation import Capacity
from .entry import Entry, read_env_file
from .limits import Settings
from .system import Setup, System

LEASE_BOUNDS = (1, 86400)

_CONTROL_NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")


class Leasing(NamedTuple):
    """`owner` is None where the plan is only looked at, and so leases nothing.

    A lease lasts for `lease_seconds`, and for as long as its owner holds the name lock `leases.owner_key(owner)`.
    """

    owner: str | None
    lease_seconds: float = 0.0
    check_mode: bool = False


class Ledger(NamedTuple):
    """One look at who holds room. To book from it, take the host lock before the look."""

    leases: list[Lease]
    containers: list[Container]

    @classmethod
    def read(cls, system: System) -> Ledger:
        # In this order: a lease that is gone by now has left its container in the list.
        stored = leases.load(system.root)
        containers = system.containers()
        return cls(leases.in_force(stored, containers, system.root, system.clock), containers)


class Wish(NamedTuple):
    """`own` has, by name, the containers that this run replaces or removes, whose room it may therefore use.

    `has_changed` says whether an entry differs from its container, given the share and the settings that it has now.
    One that does not is moved to another GPU only with `allow_disruption`, which users know by the name `opt_in`.
    """

    entries: Sequence[Entry]
    own: Mapping[str, Sequence[Container]]
    has_changed: Callable[[Entry, Share, Settings], bool]
    allow_disruption: bool
    opt_in: str


class Booked(NamedTuple):
    """`held` is what each name holds now, and `others` all that this run leaves alone.

    `additions` has the `limits.additions` of each MPS entry. `amiss` names those whose container is not as its own
    share says, and so must be replaced even if its entry has not changed.
    """

    shares: dict[str, Share]
    settings: dict[str, Settings]
    others: list[Holding]
    capacity: Capacity
    held: dict[str, list[Share]]
    additions: dict[str, Settings]
    amiss: set[str]


def examine(system: System, entries: Sequence[Entry], *, pulled: bool = False) -> Setup | None:
    """Looks at the GPUs, unless no entry asks for one. Refuses the entries that would undo their own limits here."""
    setup = system.read_setup() if any(entry.needs_gpu or _asks_by_itself(entry) for entry in entries) else None
    if problems := refusals.problems(system, setup, entries, pulled=pulled):
        raise MpsError(" ".join(problems))
    return setup


def gives_up(entry: Entry, container: Container) -> bool:
    """An entry that is passed on as written may keep GPUs that it names by itself."""
    return bool(container.share) or entry.needs_gpu or entry.state == "absent"


def book(system: System, setup: Setup, ledger: Ledger, wish: Wish, leasing: Leasing) -> Booked:
    entries = [entry for entry in wish.entries if entry.needs_gpu]
    freed = {container.id for found in wish.own.values() for container in found}
    holdings = holders.holdings(ledger.containers, setup.inventory)
    others = [holding for holding in holdings if holding.container_id not in freed]
    by_id = {holding.container_id: holding.share for holding in holdings}
    held = {name: [by_id[c.id] for c in found if c.id in by_id] for name, found in wish.own.items()}
    exclusive = bool(setup.config and setup.config.daemon.exclusive_mode)
    outsiders = accounts.outsiders(holders.usage(setup.inventory), holdings)
    closed = proofs.closed(setup.proofs)
    capacity = Capacity(setup.inventory, setup.served, exclusive, outsiders, closed=closed)

    live = [lease for lease in ledger.leases if lease.owner != leasing.owner]
    users = _users(system, entries, ledger.containers, others, live) if setup.serves_one_user else {}
    labelled = {container.id for container in ledger.containers if container.share}
    promised = [h.share for h in others if h.container_id in labelled] + [x.share for x in live if not x.only_names]
    taken = _newly_named(wish.entries, setup, others, promised)
    current = {name: share for name, found in wish.own.items() if found and (share := found[0].share)}
    by_name = {entry.name: entry for entry in entries}

    def may_move(name: str) -> bool:
        entry, share = by_name[name], current[name]
        return wish.has_changed(entry, share, _settings(entry, share, setup))

    claims = allocation.Claims(current, may_move, None if wish.allow_disruption else wish.opt_in)
    shares = {**allocation.allocate(entries, claims, others, live, capacity, list(taken.values())), **taken}
    if leasing.owner:
        expires = system.clock.monotonic() + leasing.lease_seconds
        given = [n for n, old in held.items() if not all(n in shares and shares[n].covers(s) for s in old)]
        new = [
            Lease(share, leasing.owner, expires, users.get(name), [c.id for c in wish.own[name]], given, name in taken)
            for name, share in shares.items()
        ]
        leases.save([*live, *new], system.root)
    in_progress = accounts.leased(live, [*shares.values(), *(h.share for h in others)])
    settings = {entry.name: _settings(entry, shares[entry.name], setup) for entry in entries}
    hard = capability.has_hard_caps(setup.inventory.driver)
    additions = {e.name: limits.additions(shares[e.name], e.mps, hard=hard) for e in entries if e.mps}
    amiss = {e.name for e in entries for old in wish.own[e.name][:1] if _is_amiss(old, setup, outsiders)}
    return Booked(shares, settings, [*others, *in_progress], capacity, held, additions, amiss)


def _is_amiss(container: Container, setup: Setup, outsiders: Sequence[Usage]) -> bool:
    if (share := container.share) is None:
        return False
    strays = any(use.container_id == container.id for use in outsiders)
    constraints = conflicts.Constraints.of(setup.config, setup.inventory, selinux=setup.selinux)
    return strays or bool(conflicts.of_container(container, share, constraints))


def _asks_by_itself(entry: Entry) -> Access | None:
    """What an entry without a share would get of the GPUs, if anything."""
    if entry.needs_gpu or entry.state == "absent" or entry.is_remote:
        return None
    env_file = read_env_file(entry) if entry.options.get("runtime") == "nvidia" else ""
    access = docker_options.read_requests(entry.options, docker_options.variables(entry.options, env_file))
    asks = access.requests or access.runtime == "nvidia" or any("nvidia" in device for device in access.devices)
    return access if asks else None


def _newly_named(
    entries: Sequence[Entry], setup: Setup, others: Sequence[Holding], promised: Sequence[Share]
) -> dict[str, Share]:
    """The GPUs that entries without a share name, and that their containers do not hold yet."""
    taken = {}
    for entry in entries:
        access = _asks_by_itself(entry)
        has = {gpu for holding in others if holding.holder == entry.name for gpu in holding.share.gpus}
        gpus = tuple(gpu for gpu in holders.named_gpus(access, setup.inventory) if gpu not in has) if access else ()
        if rivals := [share for share in promised if not set(share.gpus).isdisjoint(gpus)]:
            how = "shared" if all(share.mode == NVIDIA_MPS for share in rivals) else "held"
            raise MpsError(
                f"{entry.name} names a GPU that is {how} by {', '.join(dict.fromkeys(s.name for s in rivals))}, and "
                "would use it without limits. Give it mps or gpus, or name another GPU."
            )
        if gpus:
            taken[entry.name] = Share(entry.name, DEDICATED, gpus)
    return taken


def _settings(entry: Entry, share: Share, setup: Setup) -> Settings:
    own = [holders.device_node(gpu) for gpu in setup.inventory.gpus if gpu.uuid in share.gpus]
    # Docker cannot start a container whose device is missing, and at boot only our unit makes them in time.
    named = setup.config is not None and all(map(os.path.exists, own))
    nodes = [*own, *filter(os.path.exists, _CONTROL_NODES)] if named else []
    return limits.render(share, entry.mps, nodes, shared_shm=capability.needs_shared_shm(setup.inventory.driver))


def _users(
    system: System,
    entries: Sequence[Entry],
    containers: Sequence[Container],
    others: Sequence[Holding],
    live: Sequence[Lease],
) -> dict[str, str]:
    """The user of each MPS entry, where the daemon serves one at a time. A second user's clients would hang."""
    users = refusals.users(system, entries)
    present = {lease.share.name: lease.user for lease in live if lease.user and lease.share.name not in users}
    staying = {holding.container_id for holding in others}
    present.update({c.name: refusals.uid(c.user) for c in containers if c.is_mps and c.id in staying})
    if problems := refusals.second_users(users, present):
        raise MpsError(" ".join(problems))
    return users
