"""The daemon's settings, and boots with and without it."""

import re

from integration.doc_examples import ROOT, example
from integration.rollouts import BRISK, compute_modes, deploy, footprint, outcomes, reaches_mps, started_at
from testbed import engine, gpu_uuid
from testbed.observe import await_status, containers, daemon_pid, events, eventually
from testbed.plays import entry

DEFAULT, PROHIBITED, EXCLUSIVE = 0, 2, 3


def test_exclusive_mode_is_set_kept_and_restored(host, ansible):
    host.write(f"/run/testbed/compute-mode-{gpu_uuid(1)}", f"{PROHIBITED}\n")
    before = footprint(host)
    play = example("docs/host.md", "The role")
    preview = ansible.playbook(play, "--check", "--diff")
    assert preview.changed
    assert '+    "exclusive_mode": true' in preview.output
    assert (footprint(host), compute_modes(host)) == (before, [DEFAULT, PROHIBITED])

    assert "WARNING" not in ansible.playbook(play).output
    assert compute_modes(host) == [EXCLUSIVE, PROHIBITED]
    listed = re.findall(r"^\| `(/[^`]+)` \|", (ROOT / "docs/host.md").read_text(), re.MULTILINE)
    host.run("ls", "-d", *listed)

    pid = daemon_pid(host)
    host.write(f"/run/testbed/compute-mode-{gpu_uuid(0)}", f"{DEFAULT}\n")
    assert ansible.playbook(play).changed
    assert (compute_modes(host), daemon_pid(host)) == ([EXCLUSIVE, PROHIBITED], pid)

    ansible.rollout(mps_host_gpus=[gpu_uuid(1)], mps_host_exclusive_mode="yes")
    assert compute_modes(host) == [DEFAULT, EXCLUSIVE]
    host.run("systemctl restart nvidia-mps")
    ansible.rollout()
    assert compute_modes(host) == [DEFAULT, PROHIBITED]


def test_another_pipe_directory_waits_for_containers_and_keeps_them(host, ansible):
    ansible.rollout(**BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0))
    before, identity = started_at(host), containers(host)["whisper"]["Id"]
    moved = {"mps_host_pipe_directory": "/srv/mps pipes/", "mps_host_shm_size": "64MiB", **BRISK}

    host.write("/srv/mps pipes/logbook", "someone's")
    assert "holds logbook" in ansible.rollout(succeeds=False, **moved).output
    host.run("rm", "/srv/mps pipes/logbook")

    outcome, remark = outcomes(ansible.rollout(**moved))[host.name]
    assert (outcome, started_at(host)) == ("restart pending", before)
    assert "running containers hold the old directory" in remark
    assert "65536" in host.run("docker exec whisper df -k /dev/shm").stdout

    ansible.rollout(mps_host_allow_disruption=True, **moved)
    assert not host.exists("/run/nvidia-mps")
    assert containers(host)["whisper"]["Id"] == identity

    assert [event["detail"]["overallStatus"] for event in events(host)] == ["OK"]
    assert reaches_mps(host, "whisper")


def test_a_boot_without_the_daemon_starts_docker_and_no_mps_container(host, ansible):
    ansible.rollout(mps_host_exclusive_mode=True, mps_host_gpus=[0], **BRISK)
    proxy = entry("proxy", restart_policy="always")
    deploy(ansible, entry("whisper", 1024, gpu=0, restart_policy="always"), proxy)

    host.reboot()
    eventually(lambda: set(started_at(host)) == {"whisper", "proxy"}, "both containers")
    assert compute_modes(host) == [EXCLUSIVE, DEFAULT]

    # The slowest way to fail: it never answers, and only SIGKILL ends it.
    hang = """#!/bin/sh
        case $CUDA_MPS_PIPE_DIRECTORY in /dev/null/*) exit 1;; esac
        trap '' TERM; exec sleep 600
    """
    host.write("/usr/bin/nvidia-cuda-mps-control", hang, 0o755)
    # Not Host.reboot, which waits for systemd to have no job left. It always has one for this daemon or its reporter.
    engine.docker("restart", host.container)
    eventually(lambda: host.run("systemctl is-active multi-user.target", check=False).returncode == 0, "the boot")
    eventually(lambda: "proxy" in started_at(host), "Docker to start the container that needs no MPS")
    eventually(lambda: containers(host)["whisper"]["State"]["Error"], "Docker to give up on the MPS container")
    assert "whisper" not in started_at(host)

    host.install_driver("555")
    await_status(host, "OK")
    eventually(lambda: "whisper" in started_at(host), "the reporter to start the MPS container")
    assert reaches_mps(host, "whisper")
