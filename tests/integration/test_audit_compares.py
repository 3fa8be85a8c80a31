"""The audit compares each container and GPU with what was promised, on the simulated CUDA."""

import json

import pytest

from integration.deploying import ids, run_role
from integration.health_steps import BRISK, await_rounds
from testbed import WORKLOAD_IMAGE, Gpu, Process, gpu_uuid
from testbed.observe import containers, env_of, events, eventually, status
from testbed.plays import entry, play

METRICS = "/var/lib/node_exporter"


def reasons(host):
    return {(found["container"], found["kind"]): found["reason"] for found in status(host).get("findings", [])}


def await_findings(host, *expected):
    try:
        eventually(lambda: set(reasons(host)) == set(expected), "the findings", timeout=60)
    finally:
        print(reasons(host))
    return reasons(host)


def gpus(host):
    return json.loads(host.run("mps-health gpus --json").stdout)


def derive_image(host, name, change):
    host.run("docker", "import", '--change=CMD ["idle"]', f"--change={change}", "/opt/testbed/workload.tar", name)


def test_a_refusal_and_a_finding_say_the_same(host, ansible):
    ansible.rollout(**BRISK)
    host.run("ln -s /run/nvidia-mps /srv/link")
    wrong = {
        "visible": {"env": {"CUDA_VISIBLE_DEVICES": "1hush"}},
        "node": {"volumes": ["/dev/nvidia1:/dev/gpu"]},
        "linked": {"volumes": ["/srv/link:/data"]},
        "several": {"pid_mode": "host", "ipc_mode": "host"},
    }
    # As a user's own task could: it passes on the plan's settings, and adds what the plan never saw.
    planned = [entry(name, 512, 0) for name in [*wrong, "sound"]]
    [plan] = ansible.module("gpushare.mps.mps_container_plan", containers=planned).values()
    tasks = []
    for name, settings in plan["containers"].items():
        ours = {key: settings[key] for key in ("env", "mounts", "device_requests", "devices", "labels")}
        options = wrong.get(name, {"volumes": ["/srv:/srv", "cache:/cache"], "tmpfs": ["/tmp"]})
        merged = {**entry(name), **ours, **options, "env": {**ours["env"], **options.get("env", {})}}
        tasks.append({"community.docker.docker_container": merged})
    ansible.playbook(play(*tasks))

    found = await_findings(host, *((name, "MISCONFIGURED") for name in wrong))
    refused = run_role(ansible, [entry(n, 512, **options) for n, options in wrong.items()], succeeds=False).output
    for (name, _kind), reason in found.items():
        for problem in reason.split("; also, "):
            assert f"{name}: {problem}." in refused
    assert "hush" not in refused + str(found)


def test_one_run_lists_what_is_wrong_in_every_entry_image_and_env_file(start_host, controller_for):
    host = start_host(driver="535")
    ansible = controller_for(host)
    ansible.rollout()
    derive_image(host, "slow", "ENV CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=7hush")
    derive_image(host, "other", "USER 1000")
    host.write("/srv/app.env", "CUDA_VISIBLE_DEVICES=1hush\n")
    entries = [
        entry("baked", 512, image="slow"),
        entry("filed", "lots", env_file="/srv/app.env", mps={"max_compute_percent": ""}),
        entry("lender", volumes=["/dev:/host"]),
        entry("second", 512, image="other", volumes_from=["lender:ro"]),
    ]

    refused = run_role(ansible, entries, succeeds=False).output

    for problem in (
        "baked: the variable CUDA_MPS_ACTIVE_THREAD_PERCENTAGE would undo",
        "filed: mps.memory must be a size",
        "filed: mps.max_compute_percent is empty text",
        "filed: the variable CUDA_VISIBLE_DEVICES would hide",
        "second: mounting /dev would give it GPUs",
        "second runs as user 1000 and baked as 0",
    ):
        assert problem in refused
    assert "hush" not in refused
    assert not containers(host)


def test_every_process_is_named_and_one_that_takes_promised_memory_is_an_intruder(host, ansible):
    ansible.rollout(**BRISK, mps_host_metrics_directory=METRICS)
    host.run(f"docker run --name done --gpus 1 {WORKLOAD_IMAGE} true")
    # The first is at its cap, of which the simulated context takes 128 MiB.
    run_role(ansible, [entry("full", "20G", 0, command=f"cuda-hold {20480 - 128}"), entry("idle", "20G", 1)])
    host.run(f"docker run --detach --name small --gpus all {WORKLOAD_IMAGE} cuda-hold 100")
    eventually(lambda: len(gpus(host)[0]["processes"]) == 3, "two processes and the server")
    await_rounds(host, 2)
    assert gpus(host)[0]["containers"][0]["usedMemoryInMiB"] > 20480
    assert not reasons(host)

    host.run(f"docker run --detach --name named --gpus device=1 {WORKLOAD_IMAGE}")
    host.run(f"docker run --detach --name big --gpus all -e CUDA_VISIBLE_DEVICES=1 {WORKLOAD_IMAGE} cuda-hold 3000")
    odd = '/srv/a"b\x1b\\'
    host.run("sh", "-c", 'cp "$(command -v cuda-hold)" "$0"', odd)
    host.write("/srv/job", f"CUDA_VISIBLE_DEVICES=1 exec '{odd}' 4000")
    host.run("systemd-run --unit=job sh /srv/job")

    found = await_findings(host, ("named", "INTRUDER"), ("big", "INTRUDER"), ("*", "INTRUDER"))
    assert 'the process a"b?\\ has no share' in found["*", "INTRUDER"]
    assert all("GPU 1 (NVIDIA L4), which is promised to idle" in reason for reason in found.values())
    rows = [line.split()[2:] for line in host.run("mps-health gpus").stdout.splitlines()]
    assert ["cuda-hold", "small", "428"] in rows
    assert ['a"b?\\', "-", "4328"] in rows
    series = f'mps_process_memory_used_bytes{{gpu="{gpu_uuid(1)}",container="",process="a\\"b?\\\\"}} {4328 << 20}\n'
    assert series in host.read(f"{METRICS}/gpushare_mps.prom")
    host.run("docker rm --force big && docker kill named && systemctl stop job")
    await_findings(host)


def test_a_container_on_a_lost_or_renumbered_gpu_is_a_finding_until_a_deploy_mends_it(start_host, controller_for):
    host = start_host(gpus=[Gpu()] * 3)
    ansible = controller_for(host)
    ansible.rollout(**BRISK)
    run_role(ansible, [entry("app", 1024, 0), entry("embed", 1024, 2)])

    host.set_gpus([Gpu(minor=1), Gpu(minor=0), Gpu(lost=True)])
    ansible.rollout(**BRISK, mps_host_gpus=[0, 1])

    found = await_findings(host, ("app", "MISCONFIGURED"), ("embed", "MISCONFIGURED"))
    assert "/dev/nvidia0 in devices" in found["app", "MISCONFIGURED"]
    assert f"its GPU {gpu_uuid(2)} is gone" in found["embed", "MISCONFIGURED"]
    run_role(ansible, [entry("app", 1024), entry("embed", 1024)])
    await_findings(host)


def test_a_container_that_uses_another_gpu_is_a_finding_until_a_deploy_replaces_it(host, ansible):
    ansible.rollout(**BRISK)
    entries = [entry("whole", gpus=1), entry("app", 1024, 1, comparisons={"env": "strict", "labels": "strict"})]
    run_role(ansible, entries)
    before = ids(host)

    host.set_processes([Process(containers(host)["whole"]["State"]["Pid"], gpu=gpu_uuid(1))])

    found = await_findings(host, ("whole", "MISCONFIGURED"))
    assert "it uses GPU 1 (NVIDIA L4), which is outside its share" in found["whole", "MISCONFIGURED"]
    run_role(ansible, entries)
    assert {name for name, key in ids(host).items() if key != before[name]} == {"whole"}
    await_findings(host)


def test_a_container_that_drops_to_a_second_user_is_a_finding_on_a_daemon_for_one(start_host, controller_for):
    host = start_host(driver="535")
    ansible = controller_for(host)
    ansible.rollout(**BRISK)
    drop = "echo app:x:$PUID:$PUID::/: >/etc/passwd; start-stop-daemon -S -c app -x /bin/cuda-hold -- 10; idle"
    second = entry("second", 512, env={"PUID": "1000"}, command=["sh", "-c", drop])

    run_role(ansible, [entry("first", 512, command="cuda-hold 10"), second])

    found = await_findings(host, ("second", "MISCONFIGURED"))
    assert "it runs as user 1000" in found["second", "MISCONFIGURED"]
    assert "holding" not in host.run("docker logs second").stdout


def test_a_service_that_is_down_or_unhealthy_is_a_finding_and_does_not_serve(host, ansible):
    ansible.rollout(**BRISK)
    until_told = "until [ -e /tmp/end ]; do sleep 0.2; done; exit $0"
    check = {"test": ["CMD-SHELL", "test ! -e /tmp/end"], "interval": "1s", "retries": 1}
    entries = [
        entry("well", 512, restart_policy="always"),
        entry("sick", 512, healthcheck=check),
        entry("failed", 512, command=["sh", "-c", until_told, "3"]),
        entry("proxy", command=["sh", "-c", until_told, "0"], restart_policy="always"),
        entry("done", 512, command=["sh", "-c", until_told, "0"]),
        entry("resting", 512, restart_policy="always", state="stopped"),
    ]
    run_role(ansible, entries)
    assert not reasons(host)

    host.run("for name in sick failed proxy done; do docker exec $name sh -c 'mkdir -p /tmp; touch /tmp/end'; done")

    found = await_findings(host, ("sick", "UNHEALTHY"), ("failed", "DOWN"), ("proxy", "DOWN"))
    assert "exited with status 3" in found["failed", "DOWN"]
    assert "keeps restarting" in found["proxy", "DOWN"]
    expected = {each["name"]: [host.name] * (each["name"] == "well") for each in entries}
    health = {"ansible.builtin.import_playbook": "gpushare.mps.health", "vars": {"mps_health_fail": False}}
    check = {
        "ansible.builtin.assert": {"that": ["mps_serving == expected", "hostvars.localhost.mps_serving == expected"]}
    }
    ansible.playbook([health, *play(check)], variables={"expected": expected})


def test_neither_a_change_nor_maintenance_is_ever_a_finding(host, ansible):
    ansible.rollout(**BRISK)
    check = {"test": ["CMD", "true"], "interval": "6s"}
    follower = entry("app", 512, restart_policy="always", network_mode="container:db")
    run_role(ansible, [entry("db", 512, healthcheck=check), follower])

    # The follower is stopped under its own name for as long as its provider takes to be healthy again.
    run_role(ansible, [entry("db", 512, healthcheck=check, restart=True), follower])
    ansible.rollout(**BRISK, mps_host_state="maintenance")
    ansible.rollout(**BRISK)

    await_rounds(host, 2)
    assert not [event for event in events(host) if "findings" in event["detail"]]


@pytest.mark.parametrize("old_toolkit", [False, True])
def test_a_share_is_a_hard_limit_where_the_driver_can_also_after_a_restart(start_host, controller_for, old_toolkit):
    host = start_host(driver="615", cgroup_v2=True)
    host.set_old_toolkit(old_toolkit)
    ansible = controller_for(host)
    ansible.rollout(**BRISK)
    run_role(ansible, [entry("app", 1024, mps={"processes": 2})])

    def is_capped():
        unlimited = "unset CUDA_MPS_PINNED_DEVICE_MEM_LIMIT; timeout 2 cuda-hold 3000"
        return host.run("docker", "exec", "app", "sh", "-c", unlimited, check=False).returncode == 2

    eventually(lambda: "app (2048) hard" in host.run("mps-health gpus").stdout, "the limit to be read back")
    assert is_capped()
    limits = {"NVIDIA_GPU_MEMORY_REQUEST": "0", "NVIDIA_GPU_MEMORY_LIMIT": "2048"}
    assert env_of(containers(host)["app"]).items() >= limits.items()
    host.run("docker restart --time 0 app")
    eventually(is_capped, "the limit to be there again")
    assert not reasons(host)


def test_a_hard_limit_that_cannot_be_set_is_not_claimed(start_host, controller_for):
    host = start_host(driver="615", cgroup_v2=True)
    host.set_old_toolkit(True)
    host.run("ln -s /bin/false /usr/local/bin/systemd-run")
    ansible = controller_for(host)
    ansible.rollout(**BRISK)

    run_role(ansible, [entry("app", 1024)])

    eventually(lambda: "no hard limit for app" in host.run("mps-health status", check=False).stdout, "a word of it")
    assert "app (1024) cooperative" in host.run("mps-health gpus").stdout
