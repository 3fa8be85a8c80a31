"""The playbook verify, on the simulated CUDA."""

import json
import shlex

from integration.doc_examples import blocks
from testbed import WORKLOAD_IMAGE, Gpu, gpu_uuid
from testbed.observe import await_status, containers, eventually
from testbed.plays import entry

PLAYBOOK = "gpushare.mps.verify"
NAME = "gpushare-mps-verify"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"


def commands(heading):
    return [line[2:] for line in blocks("docs/gpu.md", heading, "console")[0].splitlines() if line.startswith("$ ")]


def refusal(ansible, *options, **variables):
    variables = {f"mps_verify_{name}": value for name, value in variables.items()}
    return ansible.playbook(PLAYBOOK, *options, variables=variables, succeeds=False).output


def traces(host):
    """Everything that a run could leave behind."""
    leases = host.run("cat /run/gpushare-mps/leases.json", check=False).stdout
    return {
        "containers": sorted(containers(host)),
        "images": host.run("docker images --all --quiet").stdout,
        "leases": json.loads(leases)["leases"] if leases else [],
        "files": host.run("find /tmp /var/tmp -type f").stdout,
    }


def use_real_libcuda(host):
    host.run(f"cp -P {LIBRARIES}/real-libcuda.so.1 {LIBRARIES}/libcuda.so.1")


def test_without_a_gpu_the_real_driver_reaches_the_daemon_and_the_step_is_named(start_host, controller_for):
    host, plain = start_host(ssh=True), start_host("cpu", gpus=[])
    ansible = controller_for(host, plain)
    before = traces(host)
    # The controller supplies the inventory.
    first, second = (shlex.split(command)[3:] for command in commands("Verify a host"))

    check = ansible.playbook(*first, "--check")
    assert f"{host.name}: would try a cap of 1024 MiB on GPU-" in check.output
    assert f"{plain.name}: skipped, since this host has no NVIDIA GPU" in check.output
    assert not host.exists("/run/gpushare-mps")
    assert "Run gpushare.mps.rollout first" in refusal(ansible)

    ansible.rollout()
    use_real_libcuda(host)
    run = ansible.playbook(*second, succeeds=False)
    assert 'the step "become an MPS client": cuInit returned 805 (CUDA_ERROR_MPS_CONNECTION_FAILED)' in run.output
    assert "NEW CLIENT" in host.read("/run/gpushare-mps/daemon.log")
    assert run.recap[plain.name]["skipped"] == 1
    assert not run.changed
    assert traces(host) == before


def test_a_closed_gate_a_full_ledger_and_bad_values_refuse(start_host, controller_for):
    host = start_host(driver="535", gpus=[Gpu()])
    ansible = controller_for(host)
    ansible.rollout()
    ansible.deploy([entry("big", 21000, user="1234", command="cuda-hold 512")], mps_workloads_min_uptime=0)
    before = traces(host)

    assert "needs 2048 MiB (2 x 1024), but the roomiest GPU has" in refusal(ansible)
    assert "serves one user at a time, which is now 1234 and not root" in refusal(ansible, memory=256, user="root")
    assert "mps_verify_memory must be a size" in refusal(ansible, memory="lots")
    assert "mps_verify_image is absent:1, which this host does not have" in refusal(ansible, image="absent:1")
    no_python = refusal(ansible, image=WORKLOAD_IMAGE, memory=256)
    assert 'the step "start a container"' in no_python
    assert "python3" in no_python

    host.run("systemctl stop nvidia-mps")
    closed = refusal(ansible, memory=512, user=1234)
    assert 'the step "start a container"' in closed
    assert "mps control daemon probe failed" in closed
    assert traces(host) == before


def test_only_an_mps_client_that_the_cap_itself_refuses_passes(host, ansible):
    ansible.rollout()
    before = traces(host)

    passed = ansible.playbook(PLAYBOOK, variables={"mps_verify_gpu": 1, "mps_verify_user": 1234})
    assert f"{host.name}: the cap is enforced on {gpu_uuid(1)}" in passed.output
    assert '"allocate under the cap": 17 MiB were refused' in refusal(ansible, memory=140)
    host.set_cuda_fault("ignores_cap")
    assert '"be refused above the cap": 1025 MiB were granted under a cap of 1024 MiB' in refusal(ansible)
    host.set_cuda_fault("bypasses_mps")
    assert '"become an MPS client": CUDA works, but the daemon does not list' in refusal(ansible)
    assert traces(host) == before


def test_a_killed_run_holds_nothing_and_a_users_image_is_kept(host, ansible):
    # Without a server, no probe needs the simulated driver.
    ansible.rollout(mps_host_prove_caps=False)
    # The container waits in cuInit meanwhile.
    host.run("systemctl start testbed-driver && systemctl kill --kill-whom=main --signal=STOP testbed-driver")
    process = ansible.start(PLAYBOOK)
    eventually(lambda: host.run("docker ps --quiet").stdout, "verify's container")
    host.run(f"docker export {NAME} | docker import - own:1")
    eventually(lambda: not traces(host)["leases"], "the lease to end")

    module = host.run(
        "lslocks --noheadings --notruncate --output PID,PATH | awk '$2 == \"/run/gpushare-mps/proof.lock\" {print $1}'"
    )
    host.run("kill", "-9", module.stdout.strip())
    process.communicate()
    host.run("systemctl kill --signal=CONT testbed-driver")
    eventually(lambda: not containers(host), "the container to go by itself")

    # An image of the user's own needs the link python3.
    host.run("docker create --name own own:1 none && docker cp /usr/bin/python3 own:/usr/bin")
    host.run("docker commit own own:1 && docker rm own")
    assert "the cap is enforced" in ansible.playbook(PLAYBOOK, variables={"mps_verify_image": "own:1"}).output
    assert sorted(host.run("docker images --format {{.Repository}}").stdout.split()) == ["own", "testbed/cuda"]
    await_status(host, "OK")
