"""Checks of the testbed itself. Run them after changing a stand-in: `pytest tests/testbed`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pynvml
import pytest

from integration.doc_examples import ROOT, blocks
from testbed import DRIVERS, WORKLOAD_IMAGE, Client, Gpu, Host, NvmlFault, Process, Server, gpu_uuid, write_inventory
from testbed.by_hand import ask, nvml, start_daemon

NAME = f"tb-{os.getpid()}"
MIB = 2**20


@pytest.fixture
def host() -> Iterator[Host]:
    with Host.start(NAME) as started:
        yield started


def cuinit(host: Host, options: str = "") -> str:
    return host.run(f"docker run --rm --gpus device={gpu_uuid(1)} {options} {WORKLOAD_IMAGE} cuinit").stdout.strip()


def pci_vendors(host: Host) -> list[str]:
    return host.run("cat /sys/bus/pci/devices/*/vendor").stdout.split()


@pytest.mark.parametrize("ssh", [False, True])
def test_ansible_reaches_a_host_across_a_reboot(tmp_path: Path, ssh: bool) -> None:
    with Host.start(NAME, ssh=ssh) as host:
        inventory = write_inventory([Host(NAME)], tmp_path / "hosts.yml")
        ansible = [sys.executable, "-m", "ansible", "adhoc", "-i", str(inventory), "all"]
        whoami = [*ansible, "-m", "shell", "-a", "echo $(id -u):$SUDO_USER:"]
        for _ in range(2):
            result = subprocess.run(whoami, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
            assert (result.stdout.split()[-1], result.stderr) == ("0:deploy:" if ssh else "0::", "")
            host.reboot()


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_container_reaches_the_real_daemon(host: Host, driver: str) -> None:
    host.install_driver(driver)
    assert nvml(host, "nvmlSystemGetDriverVersion()")[0].startswith(f"{driver}.")
    assert cuinit(host, "--device /dev/nvidia1 --device /dev/nvidiactl --device /dev/nvidia-uvm") == "100"
    start_daemon(host)
    assert ask(host, "get_default_active_thread_percentage") == "100.0\n"
    for user in (0, 1234):
        assert cuinit(host, f"--user {user} -v /run/mps:/mps:ro -e CUDA_MPS_PIPE_DIRECTORY=/mps") == "805"


def test_the_hook_refuses_an_unknown_gpu(host: Host) -> None:
    assert "unknown device" in host.run(f"docker run --gpus device=GPU-none {WORKLOAD_IMAGE}", check=False).stderr


def test_nvml_reports_the_gpus(host: Host) -> None:
    odd = Gpu(name="A 100", reserved_mib=None, virtualization="vgpu", mig=True, minor=5)
    host.set_gpus([Gpu(), odd, Gpu(lost=True), Gpu(total_mib=None, virtualization=None)])
    host.set_processes([Process(7, 100), Process(8, None, mps=True), Process(9, gpu=gpu_uuid(1))])
    expected = {
        "nvmlDeviceGetCount()": 4,
        "nvmlDeviceGetUUID(gpu(1))": gpu_uuid(1),
        f"nvmlDeviceGetName(nvmlDeviceGetHandleByUUID('{gpu_uuid(1)}'))": "A 100",
        "nvmlDeviceGetMinorNumber(gpu(1))": 5,
        "nvmlDeviceGetMemoryInfo(gpu(0), nvmlMemory_v2).reserved": 471 * MIB,
        "nvmlDeviceGetMemoryInfo(gpu(0), nvmlMemory_v2).free": 22463 * MIB,
        "nvmlDeviceGetMemoryInfo(gpu(1), nvmlMemory_v2)": "Not Supported",
        "nvmlDeviceGetMemoryInfo(gpu(1)).total": 23034 * MIB,
        "nvmlDeviceGetMemoryInfo(gpu(3))": "Not Supported",
        "nvmlDeviceGetVirtualizationMode(gpu(1))": pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU,
        "nvmlDeviceGetVirtualizationMode(gpu(3))": "Not Supported",
        "nvmlDeviceGetMigMode(gpu(0))": "Not Supported",
        "nvmlDeviceGetMigMode(gpu(1))": [1, 1],
        "gpu(2)": "GPU is lost",
        "[(p.pid, p.usedGpuMemory) for p in nvmlDeviceGetComputeRunningProcesses(gpu(0))]": [[7, 100 * MIB]],
        "[(p.pid, p.usedGpuMemory) for p in nvmlDeviceGetMPSComputeRunningProcesses(gpu(0))]": [[8, None]],
        "nvmlShutdown()": None,
    }
    assert dict(zip(expected, nvml(host, *expected), strict=True)) == expected
    assert host.exists("/dev/nvidia5")


def test_nvml_faults(host: Host) -> None:
    faults: dict[NvmlFault, str] = {"version_mismatch": "mismatch", "driver_not_loaded": "Driver Not Loaded"}
    for fault, text in faults.items():
        host.set_nvml_fault(fault)
        assert text in nvml(host, "0")[0]
    assert "0x10de" in pci_vendors(host)
    assert not host.exists("/dev/nvidiactl")
    host.set_nvml_fault("init_hangs")
    init = "import ctypes, signal; nvml = ctypes.CDLL('libnvidia-ml.so.1'); signal.alarm(1); nvml.nvmlInit_v2()"
    assert host.run("python3", "-c", init, check=False).returncode == 128 + signal.SIGALRM
    host.set_nvml_fault(None)
    assert nvml(host, "0") == [0]


def test_a_host_without_a_gpu_has_nothing_of_nvidia() -> None:
    with Host.start(NAME, gpus=[]) as host:
        assert "0x10de" not in pci_vendors(host)
        assert nvml(host, "0") == ["NVML Shared Library Not Found"]
        assert not host.run("ls -d /dev/nvidia* /usr/*bin/nvidia*", check=False).stdout


def test_a_reboot_resets_what_a_real_one_does(host: Host) -> None:
    boot_id = host.read("/proc/sys/kernel/random/boot_id")
    assert nvml(host, "nvmlDeviceSetComputeMode(gpu(0), 3)") + nvml(host, "nvmlDeviceGetComputeMode(gpu(0))") == [
        None,
        3,
    ]
    host.run(f"docker run -d --name app --restart always --gpus all --device /dev/nvidia0 {WORKLOAD_IMAGE}")
    host.reboot()
    assert host.read("/proc/sys/kernel/random/boot_id") != boot_id
    assert nvml(host, "nvmlDeviceGetComputeMode(gpu(0))") == [0]
    assert host.run("docker exec app cuinit").stdout == "100\n"
    assert host.run("docker stop app >/dev/null; docker wait app").stdout == "0\n"


def test_scripted_servers(host: Host) -> None:
    host.script_servers([Server(900, [Client(1), Client(77777, terminate_result=1)], status="FAULT")])
    assert "Cannot find MPS control daemon" in ask(host, "get_server_list")
    start_daemon(host)
    assert ask(host, "get_default_active_thread_percentage") == "100.0\n"
    answers = ask(host, "get_server_list", "get_default_active_thread_percentage", "get_server_status 900")
    assert answers == "900\n100.0\nFAULT\n"
    assert ask(host, "ps").splitlines()[1].split()[:4] == ["1", "0", "900", gpu_uuid(0)[:22]]
    assert ask(host, "terminate_client 900 1", "terminate_client 900 77777", "get_client_list 900") == "0\n1\n77777\n"
    assert [(call.client, call.alive) for call in host.terminations()] == [(1, True), (77777, False)]
    host.install_driver("535")
    host.run("systemctl stop mps")
    start_daemon(host)
    assert ask(host, "get_server_status 900").startswith("Unknown command")
    host.script_servers(None)
    assert ask(host, "ps") == "Server not found\n"


def test_boto3_installs_offline(host: Host) -> None:
    assert host.run("python3 -c 'import boto3'", check=False).returncode != 0
    host.run("apt-get update && apt-get install --yes python3-boto3 && python3 -c 'import boto3'")


def test_a_host_reaches_receivers_and_mounts(tmp_path: Path) -> None:
    (tmp_path / "note").write_text("hello")
    server = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", f"--directory={tmp_path}", "8080"]
    with Host.start(NAME, mounts={tmp_path: "/mnt"}) as host, host.serve(server, port=8080):
        assert host.run("busybox wget -qO- http://127.0.0.1:8080/note").stdout == "hello"
        assert host.read("/mnt/note") == "hello"


def test_the_manuals_examples(tmp_path: Path) -> None:
    def own(text: str) -> str:
        return text.replace("gpu-a", NAME).replace("gpu-b", f"{NAME}-b")

    lines = own(blocks("docs/testbed.md", "Test hosts", "console")[0]).splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    with Host(NAME), Host(f"{NAME}-b"):
        printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, stdin=subprocess.DEVNULL, text=True)
    assert {line for line in lines if not line.startswith("$ ")} <= set(printed.splitlines())

    exec(own(blocks("docs/testbed.md", "Python", "python")[0]), {"tmp_path": tmp_path})
