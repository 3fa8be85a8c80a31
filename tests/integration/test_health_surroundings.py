"""Faults that leave the daemon answering root, while a container's promise does not hold."""

from integration.health_steps import BRISK, await_reason, await_recovery
from integration.rollouts import deploy, outcomes, started_at
from testbed import WORKLOAD_IMAGE, docker_service
from testbed.observe import daemon_pid, events, eventually, status
from testbed.plays import entry

HOOK = "/usr/bin/nvidia-container-runtime-hook"


def gate(ansible):
    [result] = ansible.module("gpushare.mps.mps_probe", retry_delay=0).values()
    return result.get("status_reason")


def findings(host):
    return {finding["kind"]: finding["reason"] for finding in status(host).get("findings", [])}


def restart_docker(host):
    # Without the reset, Docker's unit would reach its limit on starts.
    host.run("systemctl reset-failed docker; systemctl restart docker")


def test_a_closed_directory_is_named_and_a_rollout_opens_it(host, ansible):
    settings = {**BRISK, "mps_host_pipe_directory": "/srv/mps/pipes"}
    ansible.rollout(**settings)
    pid = daemon_pid(host)
    # The reason names the innermost directory on the way to the daemon, and /dev/shm only after those.
    for directory in ("/run/gpushare-mps/shm", "/srv", "/srv/mps/pipes"):
        host.run("chmod", "700", directory)
        reason = await_reason(host, f"{directory} is closed to other users")
    assert gate(ansible) == reason

    host.run("chmod 755 /srv")
    ansible.rollout(**settings)
    assert daemon_pid(host) == pid


def test_an_unmounted_shm_closes_the_gate_until_the_daemon_is_restarted(host, ansible):
    ansible.rollout(**BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0))
    host.run("umount --lazy /run/gpushare-mps/shm")
    reason = await_reason(host, "was unmounted")
    host.run("mount -t tmpfs other /run/gpushare-mps/shm")
    assert gate(ansible) == reason
    assert "set mps_host_allow_disruption" in outcomes(ansible.rollout(succeeds=False, **BRISK))[host.name][1]

    ansible.rollout(mps_host_allow_disruption=True, **BRISK)
    host.run("docker exec whisper touch /dev/shm/segment")
    assert host.exists(f"/proc/{daemon_pid(host)}/root/dev/shm/segment")


def test_a_container_that_kept_the_old_shm_is_found_and_restarted(host, ansible):
    ansible.rollout(**BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0, restart_policy="always"))
    before = started_at(host)["whisper"]
    host.run("umount --lazy /run/gpushare-mps/shm; systemctl restart nvidia-mps")
    eventually(lambda: started_at(host).get("whisper", before) > before, "the container's restart")
    assert "was deleted or replaced" in str(events(host))
    host.run("docker exec whisper touch /dev/shm/segment")
    assert host.exists(f"/proc/{daemon_pid(host)}/root/dev/shm/segment")


def test_a_driver_that_needs_no_shared_shm_does_not_miss_it(start_host, controller_for):
    host = start_host(driver="615")
    ansible = controller_for(host)
    ansible.rollout(**BRISK)
    host.run("umount --lazy /run/gpushare-mps/shm")
    assert gate(ansible) is None


def test_without_the_toolkits_hook_the_host_is_not_ok_until_docker_has_it_again(host, ansible):
    ansible.rollout(**BRISK)
    host.run("mv", HOOK, "/srv/hook")
    restart_docker(host)
    reason = await_reason(host, "is not installed", check="CONTAINER_RUNTIME")
    assert outcomes(ansible.rollout(succeeds=False, **BRISK))[host.name] == ("failed", f"{reason}.")
    assert gate(ansible) == reason

    host.run("mv", "/srv/hook", HOOK)
    await_reason(host, "it started before", check="CONTAINER_RUNTIME")
    restart_docker(host)
    await_recovery(host)


def test_a_daemon_on_cudas_default_directory_is_named(host, ansible):
    host.run("systemd-run --unit=other nvidia-cuda-mps-control -f")
    eventually(lambda: host.exists("/tmp/nvidia-mps/control"), "the other daemon")
    pid = host.run("systemctl show --property=MainPID --value other").stdout.strip()
    run = ansible.rollout(**BRISK)
    reason = findings(host)["FOREIGN_DAEMON"]
    assert f"pid {pid}," in reason
    assert f"{host.name}: {reason}" in run.output
    host.run("systemctl stop other")
    eventually(lambda: not findings(host), "the finding to clear")


def test_an_inspect_that_hangs_leaves_the_containers_unaudited(host, ansible):
    ansible.rollout(**BRISK)
    host.run("docker", "create", WORKLOAD_IMAGE)
    eventually(lambda: "GPU-" in host.run("mps-health gpus").stdout, "the ledger")
    host.run(docker_service.HANG_INSPECT)
    assert "does not finish" in eventually(lambda: findings(host).get("UNAUDITED"), "the finding")
    ledger = host.run("mps-health gpus", check=False)
    assert (ledger.returncode, ledger.stdout, "is unknown" in ledger.stderr) == (3, "", True)


def test_a_rollout_on_a_wedged_daemon_with_a_client_names_the_opt_in(host, ansible):
    settings = {"mps_host_health_retry_delay": 0.2}
    ansible.rollout(**settings)
    deploy(ansible, entry("whisper", 1024, gpu=0, command=["cuda-hold", "100"]))
    eventually(lambda: "holding" in host.run("docker logs whisper").stdout, "the client")
    before = started_at(host)
    host.run(f"kill -STOP {daemon_pid(host)}")
    sentence = (
        "The daemon needs a restart because mps control daemon probe timed out after 3s (daemon wedged?), but "
        "1 client(s) are attached, so set mps_host_allow_disruption to true to have the MPS containers stopped for it "
        "and started again."
    )
    assert outcomes(ansible.rollout(succeeds=False, **settings))[host.name] == ("failed", sentence)
    assert started_at(host) == before

    ansible.rollout(mps_host_allow_disruption=True, **settings)
    assert started_at(host)["whisper"] > before["whisper"]
