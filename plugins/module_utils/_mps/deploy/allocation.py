"""Gives each entry a share, all at once, or says who does not fit and why. Pure rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .. import capability
from ..adapters.nvml import Inventory
from ..errors import MpsError, NoRoomError
from ..ledger import accounts
from ..ledger.accounts import MARGIN_MIB, Account, Holding, Lease, Usage
from ..ledger.packing.layout import Room
from ..ledger.placement import USUAL_EFFORT, Demand, Effort, Placement, place
from ..ledger.share import DEDICATED, NVIDIA_MPS, Share
from .entry import ALL_GPUS, Entry

_NAMED_HOLDERS = 8
_GAVE_UP = (
    "The search for a placement gave up, though one may exist; pin the largest containers with mps.gpu. "
    "In its best attempt:"
)


class Capacity(NamedTuple):
    """The host's GPUs, apart from who holds them. `closed` says why a served GPU takes no MPS container."""

    inventory: Inventory
    served: Sequence[str]
    exclusive_mode: bool
    outsiders: Sequence[Usage]
    effort: Effort = USUAL_EFFORT
    closed: Mapping[str, str] = {}

    def accounts(self, holdings: Sequence[Holding]) -> list[Account]:
        return accounts.accounts(self.inventory.gpus, holdings, self.outsiders)

    def room(self, account: Account) -> Room:
        served = account.gpu.uuid in self.served
        return Room(
            gpu=account.gpu.uuid,
            free_mib=account.room_mib(0),
            free_clients=capability.max_clients(self.inventory.driver) - account.clients,
            shareable=served and account.mode != DEDICATED and account.gpu.uuid not in self.closed,
            dedicable=account.is_unused and not account.gpu.mig and not (served and self.exclusive_mode),
            served=served,
            idle=account.is_unused,
        )

    def fits(self, share: Share, holdings: Sequence[Holding]) -> bool:
        rooms = [self.room(account) for account in self.accounts(holdings) if account.gpu.uuid in share.gpus]
        return not place([_demand(share, share.gpus[0])], rooms).unplaced


class Claims(NamedTuple):
    """`current` holds what each entry's container has now. `may_move` says whether it is being replaced anyway.

    Any other stays on its GPU, and the refusal names `opt_in`. Without an `opt_in`, any may move.
    """

    current: Mapping[str, Share] = {}
    may_move: Callable[[str], bool] = lambda _name: True
    opt_in: str | None = None


def allocate(  # noqa: PLR0913, PLR0917
    entries: Sequence[Entry],
    claims: Claims,
    others: Sequence[Holding],
    leases: Sequence[Lease],
    capacity: Capacity,
    taken: Sequence[Share] = (),
) -> dict[str, Share]:
    """`others` is every holding that this run leaves alone, and `taken` the GPUs that its other entries name."""
    current = claims.current
    others = [*others, *(Holding(share.name, share) for share in taken)]
    # A container has no claim to room that this or another deploy is about to take from it.
    lost = {name for lease in leases for name in lease.counts_on}
    lost |= {name for name, share in current.items() if any(set(share.gpus) & set(other.gpus) for other in taken)}
    pins = {entry.name: _pin(entry, capacity) for entry in entries}
    wishes = {entry.name: _wish(entry, current.get(entry.name), capacity) for entry in entries}
    # An entry takes over a lease of its name, so that a re-run need not wait for the run that died.
    inherited = {s.name: s.gpus for s in (lease.share for lease in leases) if _could_be(wishes.get(s.name), s)}
    while True:
        heirs = {name: wishes[name]._replace(gpus=gpus) for name, gpus in inherited.items()}
        holdings = [*others, *accounts.leased(leases, [*(holding.share for holding in others), *heirs.values()])]
        wanted = {**wishes, **heirs}
        able = {n: w for n, w in wanted.items() if n in current and _may_stay(w, current[n], pins[n], capacity)}
        staying = {name: wish for name, wish in able.items() if name not in lost}
        shares = _place(wanted, pins, claims._replace(current=staying), holdings, capacity)
        strayed = [name for name, gpus in inherited.items() if shares[name].gpus != gpus]
        if not strayed:
            _refuse_moves({n: shares[n] for n in able if set(shares[n].gpus) - set(current[n].gpus)}, claims, capacity)
            return shares
        # The lease's owner may be alive after all, and then needs its room where it planned it.
        del inherited[strayed[0]]


def _pin(entry: Entry, capacity: Capacity) -> str | None:
    if entry.mps is None or entry.mps.gpu is None:
        return None
    gpu = capability.resolve(capacity.inventory, entry.mps.gpu, f"{entry.name}: mps.gpu")
    if gpu.uuid not in capacity.served:
        raise MpsError(f"{entry.name}: mps.gpu names GPU {entry.mps.gpu}, which mps_host_gpus leaves out.")
    if gpu.uuid in capacity.closed:
        raise MpsError(f"{entry.name}: mps.gpu names GPU {entry.mps.gpu}, but {capacity.closed[gpu.uuid]}.")
    return gpu.uuid


def _wish(entry: Entry, current: Share | None, capacity: Capacity) -> Share:
    """The share that an entry asks for, on the GPUs that it has now. An empty name stands for a GPU yet to find."""
    if entry.mps:
        wish, count = Share(entry.name, NVIDIA_MPS, (), entry.mps.memory_mib, entry.mps.processes), 1
    else:
        wish = Share(entry.name, DEDICATED, ())
        count = len(capacity.inventory.gpus) if entry.gpus == ALL_GPUS else entry.gpus
    held = current.gpus if current else ()
    return wish._replace(gpus=(*held, *[""] * count)[:count])


def _could_be(wish: Share | None, lease: Share) -> bool:
    return wish is not None and (wish.mode, len(wish.gpus)) == (lease.mode, len(lease.gpus))


def _place(
    wishes: Mapping[str, Share],
    pins: Mapping[str, str | None],
    staying: Claims,
    holdings: Sequence[Holding],
    capacity: Capacity,
) -> dict[str, Share]:
    def attempt(fixed: Mapping[str, Share]) -> tuple[dict[str, Share], Placement]:
        rooms = [capacity.room(account) for account in capacity.accounts([*holdings, *_held(fixed)])]
        demands = [_demand(wish, pins[name]) for name, wish in wishes.items() if name not in fixed]
        placed = place(demands, rooms, capacity.effort)
        return {**fixed, **{name: wishes[name]._replace(gpus=gpus) for name, gpus in placed.gpus.items()}}, placed

    # What asks for no new room stays, even if someone else has crowded its GPU since. It moves as a last resort.
    shares, first = rearranged, last = attempt(staying.current)
    if first.unplaced and staying.current:
        unchanged = {name: share for name, share in staying.current.items() if not staying.may_move(name)}
        if 0 < len(unchanged) < len(staying.current):
            rearranged, last = attempt(unchanged)
        if last.unplaced:
            rearranged, last = attempt({})
    if not last.unplaced:
        return rearranged
    accounts = capacity.accounts([*holdings, *_held(shares)])
    misfits = [_explain(wishes[name], pins[name], accounts, capacity) for name in first.unplaced]
    misfits += [f"A GPU is left out, since {reason}." for reason in set(capacity.closed.values())]
    raise NoRoomError(" ".join(misfits if first.exhaustive and last.exhaustive else [_GAVE_UP, *misfits]))


def _refuse_moves(moved: Mapping[str, Share], claims: Claims, capacity: Capacity) -> None:
    numbers = {gpu.uuid: str(gpu.number) for gpu in capacity.inventory.gpus}

    def where(share: Share) -> str:
        return ", ".join(numbers[uuid] for uuid in share.gpus)

    moves = [
        f"{name} from GPU {where(claims.current[name])} to GPU {where(share)}"
        for name, share in moved.items()
        if claims.opt_in and not claims.may_move(name)
    ]
    if moves:
        raise MpsError(
            f"The list fits only by moving {' and '.join(moves)}, which restarts a container whose entry did not "
            f"change. Set {claims.opt_in}: true to allow that, or ask for less."
        )


def _held(shares: Mapping[str, Share]) -> list[Holding]:
    return [Holding(name, share) for name, share in shares.items()]


def _may_stay(wish: Share, current: Share, pin: str | None, capacity: Capacity) -> bool:
    present = {gpu.uuid for gpu in capacity.inventory.gpus}
    usable = present & (set(capacity.served) - set(capacity.closed)) if wish.mode == NVIDIA_MPS else present
    return current.covers(wish) and usable >= set(wish.gpus) and pin in {None, wish.gpus[0]}


def _demand(wish: Share, pin: str | None) -> Demand:
    current = tuple(filter(None, wish.gpus))
    if wish.mode == DEDICATED:
        return Demand(wish.name, whole=len(wish.gpus), current=current)
    return Demand(wish.name, wish.booked_mib + wish.processes * MARGIN_MIB, wish.processes, pinned=pin, current=current)


def _explain(wish: Share, pin: str | None, accounts: Sequence[Account], capacity: Capacity) -> str:
    if wish.mode == DEDICATED:
        free = sum(capacity.room(account).dedicable for account in accounts)
        scope = " outside mps_host_gpus, as exclusive mode requires" if capacity.exclusive_mode else ""
        return (
            f"{wish.name} needs {len(wish.gpus)} whole GPU(s), but {free} of {len(accounts)} are free{scope}"
            f"{_holders(accounts)}. Lower gpus or remove a container."
        )
    allowed = [
        account for account in accounts if account.gpu.uuid in capacity.served and pin in {None, account.gpu.uuid}
    ]
    allowed = [account for account in allowed if account.gpu.uuid not in capacity.closed]
    roomy = [account for account in allowed if account.room_mib(wish.processes) >= wish.booked_mib]
    if roomy:
        limit = capability.max_clients(capacity.inventory.driver)
        left = max(0, *(limit - account.clients for account in roomy))
        return (
            f"{wish.name} needs {wish.processes} of a GPU's {limit} MPS clients, but {left} are left where its memory "
            f"fits{_holders(roomy)}. Lower mps.processes or remove a container."
        )
    best = sorted(allowed, key=lambda account: -account.room_mib(0))[:1]
    size = f" ({wish.processes} x {wish.memory_mib})" if wish.processes > 1 else ""
    return (
        f"{wish.name} needs {wish.booked_mib} MiB{size}, but {'its' if pin else 'the roomiest'} GPU has "
        f"{max([0, *(account.room_mib(wish.processes) for account in best)])} MiB left{_holders(best)}. "
        "Lower mps.memory or remove one."
    )


def _holders(accounts: Sequence[Account]) -> str:
    names = list(dict.fromkeys(holding.holder for account in accounts for holding in account.holdings))
    if len(names) > _NAMED_HOLDERS:
        names[_NAMED_HOLDERS:] = [f"{len(names) - _NAMED_HOLDERS} more"]
    if any(account.outsiders for account in accounts):
        names.append(f"other processes using {sum(account.outside_mib for account in accounts)} MiB")
    return f" (held by {', '.join(names)})" if names else ""
