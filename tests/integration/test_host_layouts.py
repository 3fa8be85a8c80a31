"""Hosts that are set up otherwise than Debian's default: other distributions' paths, a locale, other engines."""

import pytest

from integration.health_steps import await_rounds
from integration.rollouts import BRISK, deploy, outcomes
from testbed import docker_service
from testbed.observe import await_status, containers, daemon_pid, status
from testbed.plays import entry

# Where each distribution's packages put what the collection looks for.
LAYOUTS = {
    "ubuntu": r"""
        mv /usr/sbin/nvidia-cuda-mps-server /usr/bin
        mv /sbin/ldconfig /sbin/ldconfig.real
        printf '#!/bin/sh\nexec /sbin/ldconfig.real "$@"\n' | install /dev/stdin /sbin/ldconfig
    """,
    "rhel": """
        mv /usr/sbin/nvidia-cuda-mps-server /usr/bin
        rm /etc/debian_version /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1
        cp /opt/testbed/libnvidia-ml.so.1 /usr/lib64
        mv /usr/lib/x86_64-linux-gnu/libffi.so.8* /usr/lib64
        echo /usr/lib64 >/etc/ld.so.conf.d/lib64.conf && ldconfig
        echo 'Defaults secure_path=/sbin:/bin:/usr/sbin:/usr/bin, umask=0077' >/etc/sudoers.d/rhel
    """,
}
GERMAN = """
    localedef --inputfile=de_DE --charmap="$1" "de_DE.$1"
    echo "LANG=de_DE.$1" | tee /etc/default/locale >/etc/locale.conf
    sed -i /^AcceptEnv/d /etc/ssh/sshd_config
"""
WORDS = "Gerät läuft heiß ✓"


@pytest.mark.parametrize(("layout", "encoding"), [("ubuntu", "UTF-8"), ("rhel", "ISO-8859-1")])
def test_another_distributions_layout_in_german(start_host, controller_for, layout, encoding):
    host = start_host(ssh=True)
    host.run("sh", "-ec", LAYOUTS[layout] + GERMAN, "sh", encoding)
    host.reboot()
    ansible = controller_for(host)
    [spoken] = ansible.module("ansible.builtin.command", argv=["/usr/bin/printf", "%.1f", "1"]).values()
    assert (spoken["stdout"], "LANG=de_DE" in host.run("systemctl show-environment").stdout) == ("1,0", True)
    check = {"type": "HEAT", "argv": ["sh", "-c", 'echo "$0"; exit 1', WORDS]}
    settings = {**BRISK, "mps_host_checks": [check], "mps_host_metrics_directory": "/var/lib/metrics"}

    for changed in (True, False):
        runs = [ansible.rollout(**settings), ansible.deploy([entry("app", "1.5G", env={"WORDS": WORDS})])]
        assert [run.changed for run in runs] == [changed, changed]

    assert status(host)["details"][-1]["statusReason"] == WORDS
    assert WORDS in ansible.playbook("gpushare.mps.health").output
    assert "\nmps_health_interval_seconds 5.0\n" in host.read("/var/lib/metrics/gpushare_mps.prom")
    assert host.run("mps-health", "status", user="nobody").stdout.startswith("OK")
    assert "the cap is enforced" in ansible.playbook("gpushare.mps.verify").output
    host.run("systemctl stop nvidia-mps")
    await_status(host, "IMPAIRED", reason="Cannot find MPS control daemon process")


def test_containers_that_outlive_docker_are_not_left_without_the_daemon(host, ansible):
    docker_service.configure(host, {"live-restore": True})
    ansible.rollout(**BRISK)
    deploy(ansible, entry("app", 1024))
    docker_service.stop(host, "docker.socket docker.service")

    refused = ansible.rollout(succeeds=False, mps_host_state="maintenance", **BRISK)
    assert "Docker is not running, but containers are" in outcomes(refused)[host.name][1]
    assert daemon_pid(host)

    host.run("systemctl start docker")
    await_rounds(host)
    await_status(host, "OK")
    deploy(ansible, entry("brief", 1024, auto_remove=True))
    assert "brief has auto_remove" in ansible.rollout(mps_host_state="maintenance", **BRISK).output
    assert not containers(host)["app"]["State"]["Running"]


def test_podman_in_dockers_place_gets_no_gpu_entry(host, ansible):
    ansible.rollout(**BRISK)
    host.run(
        "mkdir /run/podman && mv /run/docker.sock /run/podman/podman.sock && ln -s podman/podman.sock /run/docker.sock"
    )

    assert "leads to Podman" in deploy(ansible, entry("app", 1024), entry("whole", gpus=1), succeeds=False).output
    [plan] = ansible.module("gpushare.mps.mps_container_plan", containers=[entry("app", 1024)]).values()
    assert "leads to Podman" in plan["msg"]
    assert not containers(host)


def test_device_nodes_get_the_links_that_keep_them_across_a_reload(host, ansible):
    host.run("mknod /dev/nvidia7 c 195 7")
    ansible.rollout(**BRISK)
    assert host.run("realpath /dev/char/195:7").stdout == "/dev/nvidia7\n"
    host.run("rm -r /dev/char && touch /dev/char && systemctl restart nvidia-mps")


def test_a_python_that_cannot_see_the_distributions_boto3_is_refused(host, ansible):
    host.run("python3 -m venv --without-pip /opt/own")
    sinks = [{"type": "eventbridge", "region": "eu-west-1", "endpoint_url": "http://127.0.0.1:9"}]

    run = ansible.rollout(succeeds=False, mps_host_sinks=sinks, ansible_python_interpreter="/opt/own/bin/python")

    assert "needs boto3, which /opt/own/bin/python cannot import" in run.output
    assert not host.exists("/etc/gpushare-mps")
