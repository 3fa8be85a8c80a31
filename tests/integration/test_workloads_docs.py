"""The examples of docs/workloads.md."""

from integration.deploying import ids, promised, run_role
from integration.doc_examples import blocks, example
from testbed import Gpu
from testbed.observe import await_status, containers, env_of, eventually, status
from testbed.plays import play

PAGE = "docs/workloads.md"
PLAN = "gpushare.mps.mps_container_plan"
UNCONFINED = ["label=disable"]
MEMORY = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"
COMPUTE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"


def test_the_lists_of_entries(start_host, controller_for):
    host = start_host(gpus=[Gpu()] * 3)
    ansible = controller_for(host)
    ansible.rollout()
    headings = ("Entries", "vLLM", "Triton", "A server with several processes")
    listed = [entry for heading in headings for entry in example(PAGE, heading)["mps_workloads_containers"]]

    # The test image has none of these servers, and no curl for the health check that the deploy waits for.
    host.write("/srv/curl", "#!/bin/sh\n", mode=0o755)
    stand_ins = {"entrypoint": ["idle"], "mounts": [{"type": "bind", "source": "/srv/curl", "target": "/bin/curl"}]}
    run_role(ansible, [{**entry, **stand_ins} for entry in listed])
    ansible.playbook("gpushare.mps.deploy", variables=example(PAGE, "Coming from ECS"))

    envs = {name: env_of(details) for name, details in containers(host).items()}
    assert {name: (env.get(MEMORY), env.get(COMPUTE)) for name, env in envs.items()} == {
        "whisper": ("0=6144M", "40"),
        "embed": ("0=2048M", None),
        "train": (None, None),
        "proxy": (None, None),
        "vllm": ("0=12288M", "60"),
        "triton": ("0=8192M", "50"),
        "rerank": ("0=2048M", "25"),
        "speech": ("0=4096M", "50"),
    }
    assert envs["embed"]["CUDA_MPS_CLIENT_PRIORITY"] == "1"
    eventually(lambda: promised(host) == 40 * 1024 + 22563, "the ledger")


def test_your_own_task_is_idempotent_and_notices_a_withdrawn_ceiling(host, ansible):
    ansible.rollout()
    tasks = example(PAGE, "Your own task")
    tasks[0][PLAN]["containers"][0]["security_opts"] = UNCONFINED
    ansible.playbook(play(*tasks))
    assert not ansible.playbook(play(*tasks)).changed
    assert env_of(containers(host)["whisper"])[COMPUTE] == "40"
    assert containers(host)["whisper"]["HostConfig"]["SecurityOpt"] == UNCONFINED

    del tasks[0][PLAN]["containers"][0]["mps"]["max_compute_percent"]
    ansible.playbook(play(*tasks))

    env = env_of(containers(host)["whisper"])
    assert (env["MODEL"], env[MEMORY], env.get(COMPUTE)) == ("small", "0=6144M", None)


def test_docker_compose(host, ansible):
    ansible.rollout()
    host.write("/srv/speech/compose.yaml", blocks(PAGE, "Docker Compose")[0])
    tasks = example(PAGE, "Docker Compose", 1)
    tasks[0][PLAN]["containers"][0]["security_opts"] = UNCONFINED

    ansible.playbook(play(*tasks))

    first = ids(host)
    [name] = first
    assert env_of(containers(host)[name])[MEMORY] == "0=6144M"
    assert containers(host)[name]["HostConfig"]["SecurityOpt"] == UNCONFINED
    assert not ansible.playbook(play(*tasks)).changed
    eventually(lambda: promised(host) == 6144, "the ledger")
    compose = "docker compose --project-directory /srv/speech"
    host.run(f"{compose} up --detach --scale whisper=4")
    await_status(host, "OK", reason="has 2013 MiB less than was promised to speech-whisper-1, speech-whisper-2")
    assert [found["kind"] for found in status(host)["findings"]] == ["OVERCOMMITTED"]
    host.run(f"{compose} up --detach --scale whisper=1")
    eventually(lambda: "findings" not in status(host), "the finding to clear")
    [name] = ids(host)
    assert host.run("docker", "exec", name, "cuinit").stdout == "805\n"

    host.run(f"{compose} down && systemctl stop nvidia-mps")
    assert host.run(f"{compose} up --detach", check=False).returncode != 0
    assert not host.exists("/run/gpushare-mps/daemon")
