"""Checks of the simulated CUDA against what NVIDIA documents. No code of the collection runs here."""

import os

import pytest

from testbed import SIMULATED_DRIVER, WORKLOAD_IMAGE, Host, gpu_uuid
from testbed.by_hand import ask, nvml, start_daemon
from testbed.observe import containers, eventually

NAME = f"sim-{os.getpid()}"
REACHES_MPS = "-v /run/mps:/mps:ro -e CUDA_MPS_PIPE_DIRECTORY=/mps"
CLIENT = f"{REACHES_MPS} -v /dev/shm:/dev/shm"
CAP = "-e CUDA_MPS_PINNED_DEVICE_MEM_LIMIT="
HARD_LIMIT = "-e NVIDIA_GPU_MEMORY_REQUEST=0 -e NVIDIA_GPU_MEMORY_LIMIT=1024"
HOLDING, REFUSED = "holding", "cuMemAlloc_v2 returned 2"
MIB = 2**20


@pytest.fixture
def host():
    with Host.start(NAME) as started:
        start_daemon(started)
        yield started


@pytest.fixture
def new_host():
    with Host.start(NAME, driver=SIMULATED_DRIVER, cgroup_v2=True) as started:
        yield started


def start(host, name, options, mib=512):
    host.run(f"docker run -d --name {name} --gpus device=1 {options} {WORKLOAD_IMAGE} cuda-hold {mib}")


def outcome(host, name):
    said = eventually(lambda: host.run(f"docker logs {name} 2>&1").stdout, f"{name} to speak", timeout=30)
    return HOLDING if said.startswith(HOLDING) else said.strip()


def hold(host, name, options, mib=512):
    start(host, name, options, mib)
    return outcome(host, name)


def pid_of(host, name):
    return containers(host)[name]["State"]["Pid"]


def in_ps(host):
    return [int(line.split()[0]) for line in ask(host, "ps").splitlines()[1:]]


def in_nvml(host, kind):
    [listed] = nvml(host, f"[(p.pid, p.usedGpuMemory >> 20) for p in nvmlDeviceGet{kind}RunningProcesses(gpu(1))]")
    return dict(listed)


def limits(host, name, soft_and_hard=None):
    """The soft limit, the hard limit and the use of a container's cgroup, after setting the first two if given."""
    cgroup = f"b'/sys/fs/cgroup/system.slice/docker-{containers(host)[name]['Id']}.scope'"
    setting = f"nvmlDeviceSetMemoryLimits_v1(gpu(1), c_nvmlSetMemoryLimits_v1_t({cgroup}, *{soft_and_hard}))"
    getting = f"nvmlDeviceGetMemoryLimits_v1(gpu(1), got := c_nvmlGetMemoryLimits_v1_t({cgroup}))"
    return nvml(
        host, setting if soft_and_hard else "0", f"{getting} or (got.softLimit, got.hardLimit, got.currentUsed)"
    )[1]


def test_a_client_is_listed_under_its_host_pid_until_it_is_killed(host):
    assert hold(host, "app", CLIENT) == HOLDING
    pid, server = pid_of(host, "app"), int(ask(host, "get_server_list"))
    assert ask(host, "ps").splitlines()[1].split()[:4] == [str(pid), "0", str(server), gpu_uuid(1)[:22]]
    assert (in_nvml(host, "MPSCompute"), in_nvml(host, "Compute")) == ({pid: 840}, {server: 30})
    host.run("docker kill app")
    assert (in_ps(host), in_nvml(host, "MPSCompute")) == ([], {})


def test_terminate_client_takes_the_gpu_and_leaves_the_process(host):
    hold(host, "app", CLIENT)
    pid, server = pid_of(host, "app"), int(ask(host, "get_server_list"))
    assert ask(host, f"terminate_client {server} {pid}") == "0\n"
    assert (in_ps(host), in_nvml(host, "MPSCompute"), pid_of(host, "app")) == ([], {}, pid)
    assert [(call.client, call.alive) for call in host.terminations()] == [(pid, True)]


def test_the_cap_and_its_traps(host):
    cases = {
        "above": (f"{CLIENT} {CAP}0=1G", 1024, REFUSED),
        "under": (f"{CLIENT} {CAP}0=1G", 896, HOLDING),
        "the-hosts-device-number": (f"{CLIENT} {CAP}1=1G", 2048, HOLDING),
        "one-device-too-many": (f"{CLIENT} {CAP}0=1G,1=4G", 2048, HOLDING),
        "no-mount": (f"-e CUDA_MPS_PIPE_DIRECTORY=/run/mps {CAP}0=1G", 2048, HOLDING),
        "own-shm": (f"{REACHES_MPS} {CAP}0=1G", 512, "cuInit returned 805"),
        "full-gpu": (CLIENT, 20000, REFUSED),
    }
    got = {name: hold(host, name, options, mib) for name, (options, mib, _expected) in cases.items()}
    assert got == {name: expected for name, (_options, _mib, expected) in cases.items()}
    assert host.run("docker wait above").stdout == "2\n"
    assert in_nvml(host, "MPSCompute")[pid_of(host, "under")] > 1024
    assert pid_of(host, "no-mount") in set(in_nvml(host, "Compute")) - set(in_ps(host))


@pytest.mark.parametrize(("fault", "listed"), [("ignores_cap", True), ("bypasses_mps", False)])
def test_a_fault_lifts_the_cap_until_it_is_ended(host, fault, listed):
    host.set_cuda_fault(fault)
    assert hold(host, "during", f"{CLIENT} {CAP}0=1G", 2048) == HOLDING
    assert (pid_of(host, "during") in in_ps(host)) == listed
    host.set_cuda_fault(None)
    assert hold(host, "after", f"{CLIENT} {CAP}0=1G", 2048) == REFUSED


def test_a_second_user_waits_for_the_first_to_leave(host):
    hold(host, "first", CLIENT)
    start(host, "second", f"{CLIENT} --user 1234")
    assert hold(host, "third", CLIENT) == HOLDING
    assert in_ps(host) == [pid_of(host, "first"), pid_of(host, "third")]
    host.run("docker kill first third")
    assert outcome(host, "second") == HOLDING


def test_a_multiuser_server_serves_two_users_and_ends_with_its_daemon(new_host):
    start_daemon(new_host, "-multiuser-server")
    assert [hold(new_host, f"user{uid}", f"{REACHES_MPS} --user {uid}") for uid in (1234, 0)] == [HOLDING] * 2
    assert len(in_ps(new_host)) == 2
    new_host.run("systemctl stop mps")
    start_daemon(new_host)
    assert (ask(new_host, "get_server_list"), in_nvml(new_host, "Compute")) == ("", {})


def test_the_hook_sets_a_hard_limit_that_covers_all_processes(new_host):
    assert hold(new_host, "app", HARD_LIMIT, 256) == HOLDING
    assert limits(new_host, "app") == [0, 1024 * MIB, 584 * MIB]
    assert new_host.run("docker exec app cuda-hold 256", check=False, timeout=30).returncode == 2
    assert hold(new_host, "one-variable", "-e NVIDIA_GPU_MEMORY_LIMIT=1024", 2048) == HOLDING


def test_nvml_sets_the_hard_limit_that_an_old_toolkit_does_not(new_host):
    new_host.set_old_toolkit(True)
    hold(new_host, "app", HARD_LIMIT, 256)
    assert limits(new_host, "app")[1] == 2**64 - 1
    assert limits(new_host, "app", (0, 1024 * MIB))[1] == 1024 * MIB
    assert new_host.run("docker exec app cuda-hold 256", check=False, timeout=30).returncode == 2
    new_host.install_driver("555")
    assert limits(new_host, "app") == "Function Not Found"
