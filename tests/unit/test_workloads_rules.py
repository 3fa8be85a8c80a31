"""The rules between an entry and its container, by tables."""

import re

import pytest

from _mps.adapters.docker_types import read_access
from _mps.adapters.nvml import Gpu, Inventory
from _mps.deploy import allocation
from _mps.deploy.entry import parse_all
from _mps.errors import MpsError
from _mps.ledger import holders
from _mps.ledger.accounts import Holding
from _mps.ledger.placement import Effort
from _mps.ledger.share import NVIDIA_MPS, Share

GPUS = [Gpu(n, f"GPU-{n}", "L4", n, 20_000, False, False, 0, []) for n in range(2)]
INVENTORY = Inventory("555.42", GPUS, 0, None, 2)
CAPACITY = allocation.Capacity(INVENTORY, ["GPU-0", "GPU-1"], False, [])


def entries(*items):
    return parse_all([{"name": f"app{number}", **item} for number, item in enumerate(items)], "containers")


def shared(memory=1, **limits):
    return {"mps": {"memory": memory, **limits}}


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"mps": None}, "mps.memory is required"),
        ({**shared(), "gpus": 1}, "not both"),
        (shared(max_compute_percent=0), "from 1 to 100"),
        (shared(max_compute_percent=""), "mps.max_compute_percent is empty text"),
        (shared(processes=" "), "mps.processes is empty text"),
        (shared(max_compute=40), "did you mean max_compute_percent"),
        ({"gpus": 0}, "gpus must be a whole number"),
        ({"name": "a b"}, "is not a container name"),
    ],
)
def test_a_bad_entry_is_named(item, message):
    with pytest.raises(MpsError, match=re.escape(message)):
        entries(item)


def request(driver="", count=0, ids=None):
    capabilities = None if driver == "cdi" else [["gpu"]]
    return {"DeviceRequests": [{"Driver": driver, "Count": count, "DeviceIDs": ids, "Capabilities": capabilities}]}


@pytest.mark.parametrize(
    ("settings", "held", "endangered"),
    [
        ({}, [], False),
        (request(count=-1), [], True),
        (request(count=1), [0], True),
        (request("nvidia", ids=["GPU-1"]), [1], True),
        (request("cdi", ids=["nvidia.com/gpu=1"]), [1], False),
        (request("cdi", ids=["runtime.nvidia.com/gpu=GPU-0"]), [0], False),
        (request("cdi", ids=["nvidia.com/gpu=all"]), [], False),
        (request("cdi", ids=["example.com/nic=0"]), [], False),
        ({"Runtime": "nvidia"}, [1], True),
        ({"Devices": [{"PathOnHost": "/dev/nvidia0"}]}, [0], False),
    ],
)
def test_a_stranger_holds_the_gpus_that_it_names(settings, held, endangered):
    access = read_access(settings, ["NVIDIA_VISIBLE_DEVICES=1"])
    assert holders.named_gpus(access, INVENTORY) == tuple(f"GPU-{number}" for number in held)
    assert holders.loses_gpu_on_reload(access) == endangered


def test_the_limit_on_clients_counts_processes():
    crowd = [Holding(f"crowd{n}", Share(f"crowd{n}", NVIDIA_MPS, (f"GPU-{n}",), 1, 45)) for n in range(2)]
    assert allocation.allocate(entries(shared(processes=3)), allocation.Claims(), crowd, [], CAPACITY)
    with pytest.raises(MpsError, match="needs 4 of a GPU's 48 MPS clients, but 3 are left"):
        allocation.allocate(entries(shared(processes=4)), allocation.Claims(), crowd, [], CAPACITY)


def test_the_ledger_leaves_room_for_each_context_and_for_a_server_that_has_not_started():
    most = (20_000 - 64) // 2 - 256
    assert allocation.allocate(entries(shared(most, processes=2)), allocation.Claims(), [], [], CAPACITY)
    with pytest.raises(MpsError, match=f"the roomiest GPU has {2 * most} MiB left"):
        allocation.allocate(entries(shared(most + 1, processes=2)), allocation.Claims(), [], [], CAPACITY)


def test_containers_that_were_packed_without_the_margin_stay_where_they_are():
    current = {f"app{n}": Share(f"app{n}", NVIDIA_MPS, ("GPU-0",), 10_000, 1) for n in range(2)}
    wanted = entries(shared(10_000), shared(9_999), shared(1))
    shares = allocation.allocate(wanted, allocation.Claims(current), [], [], CAPACITY)
    assert [shares[entry.name].gpus for entry in wanted] == [("GPU-0",), ("GPU-0",), ("GPU-1",)]


def test_only_a_search_that_gave_up_says_that_a_fit_may_exist():
    wanted = entries(*[shared(12_000)] * 3)
    with pytest.raises(MpsError, match=r"^app\d needs 12000 MiB, but the roomiest GPU has 7424 MiB left"):
        allocation.allocate(wanted, allocation.Claims(), [], [], CAPACITY)

    with pytest.raises(MpsError, match=r"gave up, though one may exist.* app\d needs 12000 MiB"):
        allocation.allocate(wanted, allocation.Claims(), [], [], CAPACITY._replace(effort=Effort(exact=0, repacking=0)))
