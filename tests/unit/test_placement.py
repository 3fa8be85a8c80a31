"""Placement, by example, against brute force, and on large hosts that are known to have a fit."""

import itertools
import random

import pytest

from _mps.ledger.packing.layout import Room
from _mps.ledger.placement import Demand, Effort, place


def room(gpu, mib=10, **changes):
    return Room(gpu, mib, 48, shareable=True, dedicable=True, served=True, idle=True)._replace(**changes)


def mps(name, mib, on="", **changes):
    return Demand(name, mib, clients=1, current=tuple(on))._replace(**changes)


def whole(name, count=1, on=""):
    return Demand(name, whole=count, current=tuple(on))


def valid(demands, rooms, gpus):
    """Whether those demands that have GPUs may have them."""
    placed = [demand for demand in demands if demand.name in gpus]
    if any(len(set(gpus[demand.name])) != max(demand.whole, 1) for demand in placed):
        return False
    for gpu in rooms:
        here = [demand for demand in placed if gpu.gpu in gpus[demand.name]]
        if any(demand.whole for demand in here):
            if len(here) > 1 or not gpu.dedicable:
                return False
        elif here and not (
            gpu.shareable
            and sum(demand.mib for demand in here) <= gpu.free_mib
            and sum(demand.clients for demand in here) <= gpu.free_clients
            and all(demand.pinned in (None, gpu.gpu) for demand in here)
        ):
            return False
    return True


def cost(demands, rooms, gpus):
    """Demands moved, GPUs left behind by them, idle GPUs used, served GPUs given whole."""
    left = [min(len(d.current), len(gpus[d.name])) - len(set(d.current) & set(gpus[d.name])) for d in demands]
    used = {gpu for given in gpus.values() for gpu in given}
    dedicated = {gpu for demand in demands if demand.whole for gpu in gpus[demand.name]}
    return (
        sum(map(bool, left)),
        sum(left),
        sum(gpu.idle for gpu in rooms if gpu.gpu in used),
        sum(gpu.served for gpu in rooms if gpu.gpu in dedicated),
    )


def options(demand, rooms):
    return itertools.combinations([gpu.gpu for gpu in rooms], max(demand.whole, 1))


def all_fits(demands, rooms):
    fits = [{}]
    for demand in demands:
        grown = ({**fit, demand.name: given} for fit in fits for given in options(demand, rooms))
        fits = [fit for fit in grown if valid(demands, rooms, fit)]
    return fits


def small_host(seed):
    dice = random.Random(seed)
    names = "ABCD"[: dice.randint(2, 4)]
    rooms = [
        Room(
            name,
            dice.choice((-1, 6, 10, 10, 10, 12)),
            dice.choice((2, 4, 48)),
            *(dice.random() < p for p in (0.9, 0.8, 0.7, 0.7)),
        )
        for name in names
    ]
    demands = []
    for name in "abcdef"[: dice.randint(1, 6)]:
        on = dice.sample(names, dice.choice((0, 0, 1, 1, 1, 2)))
        if dice.random() < 0.15:
            demands.append(whole(name, dice.choice((1, 1, 2)), on))
        else:
            pinned = dice.choice(names) if dice.random() < 0.1 else None
            demands.append(mps(name, dice.randint(1, 7), on, clients=dice.choice((1, 1, 2)), pinned=pinned))
    return demands, rooms


def planted(seed, gpus, each, *, step=1, slack=0, mib=24576, clients=48):
    """Cut every GPU's memory into `each` demands. Returns them shuffled, each with its GPU as `current`."""
    dice = random.Random(seed)
    rooms = [room(f"GPU-{n}", mib + slack, free_clients=clients) for n in range(gpus)]
    demands = []
    for gpu in rooms:
        cuts = [0, *sorted(dice.sample(range(step, mib, step), each - 1)), mib]
        demands += [mps(f"{gpu.gpu}-{low}", high - low, [gpu.gpu]) for low, high in itertools.pairwise(cuts)]
    dice.shuffle(demands)
    return demands, rooms


def fresh(demands):
    return [demand._replace(current=()) for demand in demands]


A, B, C = room("A"), room("B"), room("C")
EXAMPLES = {
    "nothing to place": ([], [A], {}),
    "no GPU": ([mps("a", 1), whole("w")], [], {}),
    "to the last MiB": ([mps("a", 4), mps("b", 6)], [A, B], {"a": "A", "b": "A"}),
    "a used GPU before an idle one": ([mps("a", 4)], [A, room("B", idle=False)], {"a": "B"}),
    "one large GPU before two small": ([mps("a", 8), mps("b", 8)], [A, B, room("C", 16)], {"a": "C", "b": "C"}),
    "staying beats idleness": ([mps("a", 1, "A"), mps("b", 1, "B")], [A, B], {"a": "A", "b": "B"}),
    "one moves to make room": (
        [mps("a", 2, "A"), mps("b", 3, "B"), mps("c", 3, "B"), mps("new", 9)],
        [A, B],
        {"a": "B", "b": "B", "c": "B", "new": "A"},
    ),
    "a pin beats staying": ([mps("a", 1, "A", pinned="B")], [A, B], {"a": "B"}),
    "a pin to an unknown GPU": ([mps("a", 1, pinned="Z")], [A], {}),
    "its GPU is gone": ([mps("a", 1, "Z")], [A], {"a": "A"}),
    "clients run out": ([mps("a", 1, clients=48), mps("b", 1)], [A], {"a": "A"}),
    "already overcommitted": ([mps("a", 1, "A")], [room("A", -5)], {}),
    "whole prefers unserved": ([whole("w")], [A, room("B", served=False, shareable=False)], {"w": "B"}),
    "whole stays on served": ([whole("w", on="A")], [A, room("B", served=False)], {"w": "A"}),
    "whole grows in place": ([whole("w", 2, "C")], [A, B, C], {"w": "AC"}),
    "whole shrinks in place": ([whole("w", 1, "BC"), mps("a", 1, pinned="B")], [A, B, C], {"w": "C", "a": "B"}),
    "whole leaves the large GPU": ([whole("w"), mps("a", 15)], [room("A", 20), B], {"w": "B", "a": "A"}),
    "whole is all or nothing": ([mps("a", 1, "A"), whole("w", 2), whole("v")], [A, B], {"a": "A", "v": "B"}),
    "absurdly many GPUs": ([whole("w", 10**12)], [A], {}),
    "a newcomer displaces nobody": ([mps("new", 3), mps("a", 8, "A")], [A], {"a": "A"}),
}


@pytest.mark.parametrize(("demands", "rooms", "expected"), EXAMPLES.values(), ids=EXAMPLES)
def test_examples(demands, rooms, expected):
    result = place(demands, rooms)
    assert result.gpus == {name: tuple(gpus) for name, gpus in expected.items()}
    assert result.unplaced == tuple(demand.name for demand in demands if demand.name not in expected)
    assert result.exhaustive


def test_an_oversized_demand_is_the_only_one_blamed():
    demands = [mps(f"c{n}", mib) for n, mib in enumerate((5, 4, 3, 3, 3, 2))]
    assert place([*demands, mps("huge", 11)], [A, B]).unplaced == ("huge",)


def test_one_replica_too_many_is_proven_not_to_fit():
    result = place([mps(f"c{n}", 4096) for n in range(41)], [room(name, 22500) for name in "ABCDEFGH"])
    assert (result.unplaced, result.exhaustive) == (("c40",), True)


def check_against_brute_force(demands, rooms):
    result = place(demands, rooms)
    assert valid(demands, rooms, result.gpus)
    assert result.exhaustive
    fits = all_fits(demands, rooms)
    assert bool(fits) == (not result.unplaced)
    if fits:
        assert cost(demands, rooms, result.gpus) == min(cost(demands, rooms, fit) for fit in fits)
    for demand in demands:
        if demand.name in result.unplaced:
            assert not any(valid(demands, rooms, {**result.gpus, demand.name: g}) for g in options(demand, rooms))


@pytest.mark.parametrize("seed", range(0, 1500, 300))
def test_agrees_with_brute_force(seed):
    for offset in range(300):
        check_against_brute_force(*small_host(seed + offset))


def test_repacking_alone_breaks_no_rule():
    for seed in range(300):
        demands, rooms = small_host(seed)
        assert valid(demands, rooms, place(demands, rooms, Effort(exact=0, repacking=1000)).gpus)


@pytest.mark.parametrize(
    ("gpus", "each", "shape"),
    [(4, 4, {}), (8, 12, {}), (8, 6, {"step": 256}), (16, 12, {}), (2, 48, {}), (8, 12, {"clients": 12})],
)
def test_finds_a_planted_exact_fit_and_then_keeps_it(gpus, each, shape):
    demands, rooms = planted(1, gpus, each, **shape)
    result = place(fresh(demands), rooms)
    assert not result.unplaced
    assert valid(demands, rooms, result.gpus)
    assert place([demand._replace(current=result.gpus[demand.name]) for demand in demands], rooms) == result


def test_a_large_host_keeps_spare_gpus_idle_and_plans_the_same_twice():
    demands, rooms = planted(2, 5, 12, step=256)
    demands = [*fresh(demands), whole("train")]
    rooms += [room(name, 24576) for name in "XYZ"]
    result = place(demands, rooms)
    assert cost(demands, rooms, result.gpus) == (0, 0, 6, 1)
    assert place(demands, rooms) == result


@pytest.mark.parametrize("seed", range(3))
def test_a_full_host_moves_one_to_admit_one(seed):
    demands, rooms = planted(seed, 8, 12)
    new = max(demands, key=lambda demand: demand.mib)
    squatter = next(demand for demand in demands if demand.current != new.current)
    changes = {new: new._replace(current=()), squatter: squatter._replace(current=new.current)}
    demands = [changes.get(demand, demand) for demand in demands]
    assert cost(demands, rooms, place(demands, rooms).gpus)[0] == 1


def test_more_containers_than_python_has_frames():
    rooms = [room(f"GPU-{n}", 100, free_clients=70) for n in range(16)]
    assert not place([mps(f"c{n}", 1) for n in range(1100)], rooms).unplaced


def test_giving_up_is_admitted():
    demands, rooms = planted(3, 16, 5)
    result = place(fresh(demands), rooms, Effort(exact=100, repacking=100))
    assert result.unplaced
    assert not result.exhaustive
    assert valid(demands, rooms, result.gpus)
