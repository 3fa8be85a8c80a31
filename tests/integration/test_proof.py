"""The proof as part of a rollout and a deploy, on the simulated CUDA."""

import json

from testbed import SIMULATED_DRIVER, Gpu, gpu_uuid
from testbed.observe import await_status, containers, env_of, events, eventually, status
from testbed.plays import entry

METRICS = "/var/lib/metrics"


def proofs(host):
    return [gpu["capProof"] for gpu in json.loads(host.run("mps-health gpus --json").stdout)]


def deploy(ansible, *entries, **options):
    return ansible.deploy(entries, mps_workloads_min_uptime=0, **options)


def test_a_rollout_proves_each_gpu_once_and_the_record_outlives_a_reboot(host, ansible):
    ansible.rollout(mps_host_metrics_directory=METRICS)
    assert (status(host)["overallStatus"], proofs(host), containers(host)) == ("OK", ["PROVEN"] * 2, {})
    assert f'mps_gpu_cap_proven{{gpu="{gpu_uuid(1)}"}} 1' in host.read(f"{METRICS}/gpushare_mps.prom")
    assert " 2/2 " in ansible.playbook("gpushare.mps.health").output
    assert "INSUFFICIENT_DATA" not in json.dumps(events(host))

    host.reboot()
    await_status(host, "OK")
    # A second proof would now fail.
    host.set_cuda_fault("ignores_cap")
    assert not ansible.rollout(mps_host_metrics_directory=METRICS).changed


def test_a_host_that_ignores_the_cap_is_impaired_until_a_rollout_after_the_repair(host, ansible):
    step = 'failed at the step "be refused above the cap": 1025 MiB were granted'
    host.set_cuda_fault("ignores_cap")
    output = ansible.rollout(succeeds=False).output
    assert step in output
    assert "mps_host_prove_caps: false" in output
    assert (status(host)["overallStatus"], proofs(host)) == ("IMPAIRED", ["FAILED"] * 2)
    assert step in host.run("mps-health status", check=False).stdout

    host.set_cuda_fault(None)
    assert step in deploy(ansible, entry("app", "1G"), succeeds=False).output
    assert not containers(host)
    ansible.rollout()
    assert (status(host)["overallStatus"], proofs(host)) == ("OK", ["PROVEN"] * 2)


def test_a_hard_limit_does_not_hide_a_client_that_goes_around_mps(start_host, controller_for):
    host = start_host(driver=SIMULATED_DRIVER, cgroup_v2=True)
    ansible = controller_for(host)
    host.set_cuda_fault("bypasses_mps")
    assert 'the step "become an MPS client"' in ansible.rollout(succeeds=False).output
    host.set_cuda_fault(None)
    ansible.rollout()
    assert proofs(host) == ["PROVEN"] * 2


def test_the_proof_can_be_turned_off_and_the_table_says_so(host, ansible):
    host.set_cuda_fault("bypasses_mps")
    assert "mps_host_prove_caps: false" in ansible.rollout(succeeds=False).output
    ansible.rollout(mps_host_prove_caps=False)
    assert "not proven: GPU 0, 1: mps_host_prove_caps is false" in ansible.playbook("gpushare.mps.health").output
    deploy(ansible, entry("app", "1G"))


def test_a_full_gpu_is_not_proven_until_it_has_room_and_another_user_is_not_disturbed(start_host, controller_for):
    host = start_host(driver="535")
    ansible = controller_for(host)
    ansible.rollout(mps_host_prove_caps=False)
    deploy(ansible, entry("big", 21000, gpu=0, user="1234", command="cuda-hold 20000"))
    eventually(lambda: host.run("docker logs big").stdout, "the client to hold its memory")
    before = containers(host)["big"]["State"]

    assert f"not proven on {gpu_uuid(0)}, since it had no room" in ansible.rollout().output
    assert (status(host)["overallStatus"], proofs(host)) == ("OK", ["NOT_PROVEN", "PROVEN"])
    assert (containers(host)["big"]["State"], host.terminations()) == (before, [])
    assert not ansible.rollout().changed

    deploy(ansible, {"name": "big", "state": "absent"})
    assert ansible.rollout().changed
    assert proofs(host) == ["PROVEN"] * 2


def test_a_gpu_on_which_verify_fails_takes_no_container_and_the_other_does(host, ansible):
    ansible.rollout()
    deploy(ansible, entry("app", "1G"))
    assert env_of(containers(host)["app"])["NVIDIA_VISIBLE_DEVICES"] == gpu_uuid(0)
    host.set_cuda_fault("ignores_cap")
    ansible.playbook("gpushare.mps.verify", variables={"mps_verify_gpu": 0}, succeeds=False)
    assert (status(host)["overallStatus"], proofs(host)) == ("IMPAIRED", ["FAILED", "PROVEN"])

    assert "on GPU 0 failed at the step" in deploy(ansible, entry("app", "1G", gpu=0), succeeds=False).output
    deploy(ansible, entry("app", "1G"))
    assert env_of(containers(host)["app"])["NVIDIA_VISIBLE_DEVICES"] == gpu_uuid(1)


def test_after_a_driver_upgrade_the_host_is_unknown_until_a_deploy_has_proven_it(host, ansible):
    ansible.rollout()
    host.install_driver("550")
    host.reboot()
    await_status(host, "INSUFFICIENT_DATA", reason="the memory cap is not proven")
    deploy(ansible, entry("app", "1G"))
    assert (status(host)["overallStatus"], proofs(host)) == ("OK", ["PROVEN"] * 2)


def test_after_maintenance_a_booked_gpu_is_proven_before_its_container_starts(start_host, controller_for):
    host = start_host(gpus=[Gpu()])
    ansible = controller_for(host)
    ansible.rollout()
    deploy(ansible, entry("big", 20500))
    ansible.rollout(mps_host_state="maintenance")
    host.install_driver("550")
    host.set_cuda_fault("ignores_cap")

    assert "1025 MiB were granted" in ansible.rollout(succeeds=False).output
    assert (status(host)["overallStatus"], containers(host)["big"]["State"]["Running"]) == ("IMPAIRED", False)
    host.set_cuda_fault(None)
    ansible.rollout()
    assert (proofs(host), containers(host)["big"]["State"]["Running"]) == (["PROVEN"], True)
