"""Who gets room: beside strangers, beside another deploy, and after a deploy has died."""

from integration.deploying import ROLE, promised, run_role, running, settings, watching
from testbed import Gpu, Process, gpu_uuid
from testbed.observe import containers, env_of, eventually
from testbed.plays import entry, play

PLAN = "gpushare.mps.mps_container_plan"


def test_strangers_hold_the_gpus_that_they_name_and_the_memory_that_they_use(start_host, controller_for):
    host = start_host(gpus=[Gpu()] * 3)
    ansible = controller_for(host)
    # The proof would leave a server, which takes memory too.
    ansible.rollout(mps_host_prove_caps=False)
    host.run("docker run --detach --name exporter --gpus all testbed/cuda:1")
    displays = [Process(2, 1000, gpu_uuid(1), graphics=True), Process(2, 4, gpu_uuid(2), graphics=True)]
    host.set_processes([Process(1, 9000, gpu_uuid(1)), *displays])
    legacy = entry("legacy", device_requests=[{"driver": "nvidia", "count": 0, "device_ids": ["0"]}])
    legacy["device_requests"][0]["capabilities"] = [["gpu"]]
    run_role(ansible, [legacy])
    wanted = [legacy, entry("whole", gpus=1), entry("pair", "4G", mps={"processes": 2})]

    refused = run_role(ansible, [*wanted, entry("big", "30G"), entry("many", gpus=3)], succeeds=False)
    assert "big needs 30720 MiB" in refused.output
    assert "other processes using 10000 MiB" in refused.output
    assert "many needs 3 whole GPU(s)" in refused.output
    assert running(host) == {"exporter", "legacy"}
    run_role(ansible, wanted)

    def ledger():
        [info] = ansible.module("gpushare.mps.mps_health_info").values()
        return [(gpu["sharingMode"], gpu["remainingMemoryInMiB"], gpu["containerCount"]) for gpu in info["gpus"]]

    expected = [("DEDICATED", 0, 1), ("NVIDIA_MPS", 22563 - 10_000 - 8192 - 3 * 256 - 64, 1), ("DEDICATED", 0, 1)]
    eventually(lambda: ledger() == expected, "the ledger")
    assert not [name for name in env_of(containers(host)["whole"]) if "MPS" in name]
    assert host.run("docker exec whole cuinit").stdout == "100\n"


def test_of_deploys_and_plans_at_once_only_one_gets_the_room(start_host, controller_for):
    host = start_host(gpus=[Gpu()])
    ansible = controller_for(host)
    ansible.rollout()
    rivals = [ansible.start(play(ROLE), variables=settings([entry(name, "16G")])) for name in ("left", "right")]
    rivals.append(ansible.start(play({PLAN: {"containers": [entry("own", "16G")]}})))

    outputs = [rival.communicate()[0] for rival in rivals]

    assert sorted(rival.returncode for rival in rivals) == [0, 2, 2], outputs
    assert sum("needs 16384 MiB" in output for output in outputs) == 2
    assert len(containers(host)) == (rivals[2].returncode != 0)


def test_a_deploy_holds_the_room_that_it_planned_until_it_dies(start_host, controller_for):
    host = start_host(gpus=[Gpu()])
    ansible = controller_for(host)
    ansible.rollout()
    run_role(ansible, [entry("app", "12G")])
    rival = [entry("rival", "8G")]

    with watching(host, ansible, [entry("app", "12G", env={"V": "2"}), entry("late", "8G")]):
        [refused] = ansible.module(PLAN, "--check", containers=rival).values()

    assert "MiB left (held by app, late (being deployed)" in refused["msg"]
    run_role(ansible, rival)
    eventually(lambda: promised(host) == 20480, "the ledger")


def test_a_plan_holds_room_only_until_its_lease_ends(start_host, controller_for):
    ansible = controller_for(host := start_host(gpus=[Gpu()]))
    ansible.rollout()

    [leased] = ansible.module(PLAN, containers=[entry("late", "16G")], lease_seconds=1).values()

    assert not leased["failed"]
    rival = [entry("rival", "16G")]
    eventually(lambda: not ansible.module(PLAN, containers=rival)[host.name]["failed"], "the lease to end")


def test_a_daemon_for_one_user_refuses_a_second(start_host, controller_for):
    host = start_host(driver="535")
    ansible = controller_for(host)
    ansible.rollout()
    run_role(ansible, [entry("first", 512, user="1000:1000")])

    run = run_role(ansible, [entry("second", 512)], succeeds=False)

    assert "second runs as user 0 and first as 1000" in run.output
    run_role(ansible, [entry("second", 512, user=1000)])
