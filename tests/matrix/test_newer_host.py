"""What only a newer systemd and Docker do, on Debian 13. The CDI specification has the toolkit's names."""

import json
import uuid

import pytest

from integration.deploying import running
from integration.rollouts import deploy, outcomes, reaches_mps, run_killed
from testbed import WORKLOAD_IMAGE, Host, docker_service, gpu_uuid
from testbed.controller import Controller
from testbed.observe import containers, env_of
from testbed.plays import entry

SPECIFICATION = {
    "cdiVersion": "0.5.0",
    "kind": "nvidia.com/gpu",
    "devices": [
        {"name": name, "containerEdits": {"deviceNodes": [{"path": f"/dev/nvidia{index}"} for index in indexes]}}
        for name, indexes in {"0": [0], "1": [1], gpu_uuid(0): [0], gpu_uuid(1): [1], "all": [0, 1]}.items()
    ],
    "containerEdits": {"env": ["NVIDIA_VISIBLE_DEVICES=void"], "deviceNodes": [{"path": "/dev/nvidiactl"}]},
}


@pytest.fixture
def host():
    with Host.start(f"matrix-{uuid.uuid4().hex[:6]}", suite="trixie") as started:
        yield started


def test_docker_with_cdi(host, tmp_path):
    host.write("/etc/cdi/nvidia.json", json.dumps(SPECIFICATION))
    docker_service.configure(host, {"features": {"cdi": True}})
    for name, device in (("theirs", "0"), ("exporter", "all")):
        host.run("docker", "run", "--detach", f"--name={name}", f"--device=nvidia.com/gpu={device}", WORKLOAD_IMAGE)
    ansible = Controller([host], tmp_path)
    ansible.rollout()

    assert [deploy(ansible, entry("app", "12G")).changed for _ in range(2)] == [True, False]
    assert env_of(containers(host)["app"])["NVIDIA_VISIBLE_DEVICES"] == gpu_uuid(1)
    assert "(held by theirs)" in deploy(ansible, entry("late", 512, gpu=0), succeeds=False).output

    host.run("echo '# drift' >>/etc/systemd/system/mps-health.timer")
    assert outcomes(ansible.rollout())[host.name][0] == "changed"
    assert running(host) == {"theirs", "exporter", "app"}
    assert reaches_mps(host, "app")


def test_someone_elses_unit_that_was_enabled_without_a_reload_is_no_change(host, tmp_path):
    ansible = Controller([host], tmp_path)
    ansible.rollout()
    host.write(
        "/etc/systemd/system/other.service", "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=default.target\n"
    )
    host.run("systemctl enable --no-reload other.service")
    assert host.run("systemctl show --value --property=NeedDaemonReload nvidia-mps").stdout == "yes\n"

    assert "1 unchanged" in ansible.rollout().output

    host.run("echo '# drift' >>/etc/systemd/system/mps-health.timer")
    run_killed(host, ansible, "daemon-reload")
    assert outcomes(ansible.rollout())[host.name] == ("changed", "reload systemd")


def test_a_real_reload_leaves_our_containers_their_gpu(tmp_path, monkeypatch):
    """Under systemd's cgroup driver and Debian 12's runc, which loses a device that has no link under /dev/char."""
    monkeypatch.setenv("TESTBED_CGROUP", "2")
    with Host.start(f"matrix-{uuid.uuid4().hex[:6]}", suite="bookworm") as host:
        # No driver has this number, so opening the node says only whether the cgroup allows it.
        host.run("umount /dev/nvidia0 && rm /dev/nvidia0 && mknod /dev/nvidia0 c 60 0 && mknod /dev/other c 60 1")
        ansible = Controller([host], tmp_path)
        ansible.rollout()
        deploy(ansible, entry("app", 512, gpu=0, devices=["/dev/other"]))

        def allowed():
            tried = (
                host.run("docker", "exec", "app", "cat", node, check=False) for node in ("/dev/nvidia0", "/dev/other")
            )
            return ["No such device" in result.stderr for result in tried]

        assert allowed() == [True, True]
        host.run("systemctl daemon-reload")
        assert allowed() == [True, False]
