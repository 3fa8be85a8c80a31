"""The rules between an entry and its container, by tables."""

import re

import pytest

from _mps.adapters.docker_types import read_access
from _mps.adapters.nvml import Gpu, GpuProcess, Inventory
from _mps.audit import findings
from _mps.deploy import allocation, conflicts
from _mps.deploy.entry import parse_all
from _mps.errors import MpsError
from _mps.ledger import holders
from _mps.ledger.accounts import Holding, Usage
from _mps.ledger.placement import Effort
from _mps.ledger.share import DEDICATED, NVIDIA_MPS, Share

GPUS = [Gpu(n, f"GPU-{n}", "L4", n, 1000, False, False, 0, []) for n in range(2)]
INVENTORY = Inventory("555.42", GPUS, 0, None, 2)
CAPACITY = allocation.Capacity(INVENTORY, ["GPU-0", "GPU-1"], False, [])
CONSTRAINTS = conflicts.Constraints("/srv/pipes", 64, selinux=False)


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
        (shared(max_compute=40), "did you mean max_compute_percent"),
        ({"gpus": 0}, "gpus must be a whole number"),
        ({"name": "a b"}, "is not a container name"),
    ],
)
def test_a_bad_entry_is_named(item, message):
    with pytest.raises(MpsError, match=re.escape(message)):
        entries(item)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({**shared(), "env": {"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": ""}}, "would undo"),
        ({**shared(), "labels": {"gpushare.mps.memory-mib": "1"}}, "belongs to the ledger"),
        ({**shared(), "privileged": "yes"}, "privileged"),
        ({**shared(), "devices": ["nvidia.com/gpu=all"]}, "outside its share"),
        ({**shared(), "device_requests": [{"driver": "cdi", "device_ids": ["nvidia.com/gpu=1"]}]}, "outside its share"),
        ({**shared(), "tmpfs": ["/var/run/nvidia-mps:size=1m"]}, "would hide the MPS daemon"),
        ({**shared(), "volumes": ["/run:/host:ro"]}, "stop the MPS daemon"),
        ({**shared(), "pid_mode": "host"}, "stop the MPS daemon"),
        ({"gpus": 1, "mounts": [{"source": "/srv/pipes", "target": "/tmp/nvidia-mps"}]}, "stop the MPS daemon"),
        ({**shared(), "runtime": "runsc"}, "keep it from the MPS daemon"),
        ({**shared(), "runtime": "nvidia"}, None),
        ({**shared(), "ipc_mode": "host"}, "mps_host_shm_size"),
        ({**shared(), "shm_size": "65M"}, "raise mps_host_shm_size"),
        ({**shared(), "shm_size": 64 << 20, "tmpfs": ["/run"], "volumes": ["/srv/pipes2:/data"]}, None),
        ({"gpus": 1, "ipc_mode": "host", "pid_mode": "host"}, None),
    ],
)
def test_what_would_undo_a_limit_is_refused(item, message):
    [entry] = entries(item)
    if message is None:
        conflicts.refuse(entry, "", CONSTRAINTS)
    else:
        with pytest.raises(MpsError, match=message):
            conflicts.refuse(entry, "", CONSTRAINTS)


@pytest.mark.parametrize(
    "options", [None, ["no-new-privileges"], ["label=type:container_t"], ["label=type:svirt_lxc_net_t"]]
)
def test_a_container_that_selinux_would_keep_from_the_daemon_is_refused(options):
    confining = CONSTRAINTS._replace(selinux=True)
    fine = [{"gpus": 1}, *({**shared(), "security_opts": [label]} for label in ("label=disable", "label:type:mps_t"))]
    refused, *accepted = entries({**shared(), "security_opts": options}, *fine)
    for entry in accepted:
        conflicts.refuse(entry, "", confining)
    with pytest.raises(MpsError, match="add label=disable to security_opts"):
        conflicts.refuse(refused, "", confining)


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


def test_only_a_search_that_gave_up_says_that_a_fit_may_exist():
    wanted = entries(shared(600), shared(600), shared(600))
    with pytest.raises(MpsError, match=r"^app\d needs 600 MiB, but the roomiest GPU has 400 MiB left"):
        allocation.allocate(wanted, allocation.Claims(), [], [], CAPACITY)

    with pytest.raises(MpsError, match=r"gave up, though one may exist.* app\d needs 600 MiB"):
        allocation.allocate(wanted, allocation.Claims(), [], [], CAPACITY._replace(effort=Effort(exact=0, repacking=0)))


@pytest.mark.parametrize(
    ("process", "attached", "kinds"),
    [
        (GpuProcess(7, 100, True), ([7], [1], {7: 1}), []),
        (GpuProcess(7, 100, False), ([7], [1], {}), []),
        (GpuProcess(7, 101, True), ([7], [1], {7: 1}), ["OVERRUN"]),
        (GpuProcess(7, 100, False), ([], [1], {}), ["ESCAPED"]),
        (GpuProcess(7, 100, False), (None, None, {}), ["ESCAPED"]),
        (GpuProcess(7, 100, True), (None, None, {7: 1}), []),
        (GpuProcess(7, 100, True), ([], [], {}), ["SERVER_LOST"]),
        (GpuProcess(7, 100, False, only_draws=True), ([], [1], {}), []),
        (GpuProcess(7, 101, False, only_draws=True), ([], [1], {}), ["OVERRUN"]),
        (None, ([], [2], {7: 1}), ["SERVER_LOST"]),
        (None, ([], [1], {7: 1}), []),
    ],
)
def test_findings(process, attached, kinds):
    usage = [Usage("GPU-0", process, "id", False)] if process else []
    share = Share("app", NVIDIA_MPS, ("GPU-0",), 50, 2)
    assert list(findings.judge(share, usage, list(attached[2]), findings.Attachments(*attached))) == kinds


@pytest.mark.parametrize(
    ("shares", "said"),
    [
        ([(NVIDIA_MPS, 250, 2), (NVIDIA_MPS, 500, 1)], ""),
        ([(NVIDIA_MPS, 251, 2), (NVIDIA_MPS, 500, 1)], "GPU 0 (L4) has 2 MiB less than was promised to app0, app1"),
        ([(DEDICATED, 0, 0)], ""),
        ([(DEDICATED, 0, 0), (NVIDIA_MPS, 1, 1)], "GPU 0 (L4) was promised whole, but is shared by app0, app1"),
    ],
)
def test_an_overcommitted_gpu(shares, said):
    held = [Holding(f"app{n}", Share("app", mode, ("GPU-0",), *size)) for n, (mode, *size) in enumerate(shares)]
    assert (findings.overcommitted(CAPACITY.accounts(held)[0]) or "").partition(";")[0] == said
