"""Day two on a busy host: restarts that wait, upgrades of the collection and the driver, and removal."""

import os
import shutil
from pathlib import Path

import pytest

from integration.health_steps import await_rounds
from integration.rollouts import (
    BRISK,
    SERVER_PID,
    attach,
    compute_modes,
    deploy,
    detach,
    footprint,
    outcomes,
    reaches_mps,
    started_at,
    type_command,
)
from testbed import WORKLOAD_IMAGE, Client, Server, gpu_uuid
from testbed.observe import await_status, containers, daemon_pid, events, eventually, status
from testbed.plays import entry

RELEASE = "/usr/local/lib/gpushare-mps/current"


@pytest.fixture
def next_version(tmp_path, monkeypatch):
    """Appends to a file of a copy of the collection, which Ansible uses from then on."""
    installed = Path(os.environ["ANSIBLE_COLLECTIONS_PATH"], "ansible_collections/gpushare/mps")
    copy = shutil.copytree(installed, tmp_path / "ansible_collections/gpushare/mps")
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(tmp_path))

    def append(name, text):
        (copy / name).write_text((copy / name).read_text() + text)

    return append


def announced(host):
    return [event["detail"]["overallStatus"] for event in events(host)]


def test_a_restart_waits_for_an_idle_host_or_permission(start_host, controller_for):
    host = start_host(driver="550")
    ansible = controller_for(host)
    ansible.rollout(**BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0), entry("resting", 1024, gpu=0, state="present"))
    client, pid, before = attach(host, "whisper"), daemon_pid(host), started_at(host)
    narrowed = {"mps_host_gpus": [0], "mps_host_instance_id": "i-0abc", **BRISK}

    assert outcomes(ansible.rollout(**narrowed))[host.name] == (
        "restart pending",
        "restart pending: mps_host_gpus changed; but 1 client(s) are attached",
    )
    again = ansible.rollout(**narrowed)
    assert (again.changed, outcomes(again)[host.name][0]) == (False, "restart pending")
    assert (daemon_pid(host), started_at(host), host.terminations()) == (pid, before, [])
    assert "i-0abc" in host.read("/etc/gpushare-mps/config.json")
    table = ansible.playbook("gpushare.mps.health").output
    assert "  restart pending: mps_host_gpus changed" in table

    host.run("kill", "-KILL", str(pid))
    pid = eventually(lambda: daemon_pid(host) not in {0, pid} and daemon_pid(host), "systemd's restart")
    eventually(lambda: gpu_uuid(1) in host.read(f"/proc/{pid}/environ"), "the daemon, on the old GPUs")
    host.run("systemctl start nvidia-mps")
    await_rounds(host)
    await_status(host, "OK")
    eventually(lambda: announced(host)[-1] == "OK", "the event")

    earlier = announced(host)
    type_command(ansible, "Rollout", 2, variables=narrowed)
    assert [(call.client, call.alive) for call in host.terminations()] == [(client, True)]
    assert started_at(host).keys() == {"whisper"}
    assert started_at(host) != before
    assert gpu_uuid(1) not in host.read(f"/proc/{daemon_pid(host)}/environ")
    assert announced(host) == earlier

    attach(host, "whisper")
    pid = daemon_pid(host)
    host.install_driver("555")
    assert "the driver was upgraded" in host.run("mps-health status", check=False).stdout
    assert "the driver was upgraded" in outcomes(ansible.rollout(**narrowed))[host.name][1]
    assert daemon_pid(host) == pid

    detach(host, "whisper")
    before = started_at(host)
    assert outcomes(ansible.rollout(**narrowed))[host.name][0] == "changed"
    assert "-multiuser-server" in host.read(f"/proc/{daemon_pid(host)}/cmdline")
    assert "pending" not in host.run("mps-health status").stdout
    assert started_at(host) == before


def test_a_new_collection_disturbs_nobody(host, ansible, next_version):
    def reloads():
        host.run("journalctl --sync")
        return host.run("journalctl --output=cat _PID=1").stdout.count("Reloading.")

    host.run("docker", "run", "--detach", "--name=theirs", "--gpus=device=1", WORKLOAD_IMAGE)
    ansible.rollout(**BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0))
    attach(host, "whisper")
    pid, before = daemon_pid(host), started_at(host)

    next_version("plugins/module_utils/_mps/cli.py", "# The next version.\n")
    next_version("roles/mps_host/files/nvidia-mps.service", "[Service]\nLimitNOFILE=12345\n")
    outcome, remark = outcomes(ansible.rollout(**BRISK))[host.name]
    assert outcome == "restart pending"
    assert "a reload could take the GPU from theirs" in remark
    assert "The next version" in host.read(f"{RELEASE}/_mps/cli.py")
    assert (reloads(), daemon_pid(host), started_at(host)) == (0, pid, before)

    host.run("docker rm --force theirs")
    assert "its unit changed; but 1 client(s)" in outcomes(ansible.rollout(**BRISK))[host.name][1]
    assert (reloads(), daemon_pid(host)) == (1, pid)

    detach(host, "whisper")
    ansible.rollout(**BRISK)
    assert "12345" in host.read(f"/proc/{daemon_pid(host)}/limits")

    working = host.run("readlink", RELEASE).stdout
    next_version(
        "plugins/module_utils/_mps/adapters/nvml_child.py", "if 'lib/gpushare-mps' in __file__:\n    sys.exit(1)\n"
    )
    assert "NVML crashed" in ansible.rollout(succeeds=False, **BRISK).output
    assert (host.run("readlink", RELEASE).stdout, status(host)["overallStatus"]) == (working, "OK")
    assert host.run("ls -d /usr/local/lib/gpushare-mps/release-*").stdout.count("\n") == 1
    assert announced(host) == ["OK"]


def test_a_driver_upgrade_in_maintenance(start_host, controller_for):
    host = start_host(driver="535")
    ansible = controller_for(host)
    settings = {"mps_host_exclusive_mode": True, **BRISK}
    ansible.rollout(**settings)
    entries = [
        entry("whisper", 1024, gpu=0, restart_policy="always"),
        entry("embed", 1024, gpu=0, restart_policy="unless-stopped"),
        entry("job", 1024, gpu=0),
    ]
    deploy(ansible, *entries)
    client = attach(host, "whisper")

    type_command(ansible, "Upgrade the driver", 0, variables=settings)
    assert [(call.client, call.alive) for call in host.terminations()] == [(client, True)]
    assert (started_at(host), daemon_pid(host), compute_modes(host)) == ({}, 0, [0, 0])

    host.script_servers(None)
    host.install_driver("555")
    host.set_nvml_fault("version_mismatch")
    assert not type_command(ansible, "Upgrade the driver", 0, variables=settings).changed
    assert "the NVIDIA driver does not work" in ansible.rollout(succeeds=False, **settings).output
    host.set_nvml_fault(None)
    host.reboot()
    await_status(host, "INITIALIZING", reason="in maintenance")
    host.run("systemctl start nvidia-mps; docker start job", check=False)
    assert outcomes(deploy(ansible, *entries))[host.name] == ("maintenance", "passed over")
    assert "1 MAINTENANCE" in ansible.playbook("gpushare.mps.health").output
    assert (started_at(host), daemon_pid(host)) == ({}, 0)

    type_command(ansible, "Upgrade the driver", 1, variables=settings)
    assert started_at(host).keys() == {"whisper", "embed", "job"}
    assert "-multiuser-server" in host.read(f"/proc/{daemon_pid(host)}/cmdline")
    assert (compute_modes(host), announced(host)) == ([3, 3], ["OK"])
    assert not deploy(ansible, *entries).changed
    assert reaches_mps(host, "whisper")


def test_removal_leaves_nothing(start_host, controller_for):
    host = start_host(ssh=True)
    ansible = controller_for(host)
    host.run("mkdir /var/lib/metrics")
    ansible.module("ansible.builtin.ping", "--become")
    before = footprint(host)
    ansible.rollout(mps_host_exclusive_mode=True, mps_host_metrics_directory="/var/lib/metrics", **BRISK)

    host.script_servers([Server(SERVER_PID, [Client(1)])])
    assert "1 client(s) are attached" in type_command(ansible, "Remove", 0, succeeds=False).output
    host.script_servers(None)
    deploy(
        ansible,
        entry("whisper", 1024, gpu=0),
        entry("resting", 1024, gpu=0, state="present"),
        entry("proxy"),
    )
    client = attach(host, "whisper")
    assert "resting, whisper would have no limits" in type_command(ansible, "Remove", 0, succeeds=False).output
    assert type_command(ansible, "Remove", 1, "--check").changed
    assert (status(host)["overallStatus"], started_at(host).keys()) == ("OK", {"whisper", "proxy"})

    type_command(ansible, "Remove", 1, variables={"mps_host_state": "present"})
    assert [(call.client, call.alive) for call in host.terminations()] == [(client, True)]
    assert (containers(host).keys(), started_at(host).keys()) == ({"proxy"}, {"proxy"})
    assert (footprint(host) - before, before - footprint(host), compute_modes(host)) == (set(), set(), [0, 0])
    assert "probe failed" not in host.run("journalctl --identifier=mps-health").stdout
    assert not type_command(ansible, "Remove", 0).changed
