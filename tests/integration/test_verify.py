"""The playbook verify, on the simulated CUDA."""

import json
import re
import shlex
import site
from pathlib import Path

import pytest

from integration.doc_examples import ROOT, blocks
from testbed import WORKLOAD_IMAGE, Gpu, gpu_uuid
from testbed.observe import await_status, containers, eventually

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
    host.run(f"cp -P {LIBRARIES}/libcuda-real.so.1 {LIBRARIES}/libcuda.so.1")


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
    ansible.deploy(
        [{"name": "big", "image": WORKLOAD_IMAGE, "user": "1234", "mps": {"memory": 21000}}], mps_workloads_min_uptime=0
    )
    before = traces(host)

    assert "needs 2048 MiB (2 x 1024), but the roomiest GPU has 1563 MiB left (held by big)" in refusal(
        ansible, user=1234
    )
    assert "serves one user at a time" in refusal(ansible, "--check", memory=512)
    assert "mps_verify_memory must be a size" in refusal(ansible, memory="lots")
    assert "mps_verify_image is absent:1, which this host does not have" in refusal(ansible, image="absent:1")
    no_python = refusal(ansible, image=WORKLOAD_IMAGE, memory=512, user=1234)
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
    ansible.rollout()
    # The container waits in cuInit meanwhile.
    host.run("systemctl start testbed-driver && systemctl kill --kill-whom=main --signal=STOP testbed-driver")
    process = ansible.start(PLAYBOOK)
    eventually(lambda: host.run("docker ps --quiet").stdout, "verify's container")
    host.run(f"docker export {NAME} | docker import - own:1")
    eventually(lambda: not traces(host)["leases"], "the lease to end")

    module = host.run("lslocks --noheadings --output PID,PATH | awk '$2 == \"/etc/gpushare-mps\" {print $1}'")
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


@pytest.mark.parametrize("gpus", [[], [Gpu()]], ids=["no GPU", "a GPU on which no server starts"])
def test_the_gpu_suite_and_the_benchmark_run_as_the_manual_says(start_host, gpus):
    host = start_host(gpus=gpus, mounts={ROOT: "/checkout", Path(site.getsitepackages()[0]): "/packages"})
    if gpus:
        use_real_libcuda(host)
    # The host borrows pytest and pynvml, and writes to neither directory. Hypothesis is built for another Python.
    host.write(
        "/usr/lib/python3/dist-packages/borrowed.pth", "/packages\nimport sys; sys.modules['hypothesis'] = None\n"
    )
    env = {
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "-p no:cacheprovider -k restricted_directory",
    }
    [suite], [benchmark] = commands("Run the GPU tests"), commands("Compare MPS with time-slicing")
    tested, measured = (host.run(f"cd /checkout && {line} 2>&1", env=env, check=False) for line in (suite, benchmark))

    assert measured.returncode == 1
    if gpus:
        assert tested.returncode == 1
        assert "cuInit returned 805" in tested.stdout, tested.stdout
        assert "cuInit returned" in measured.stdout
    else:
        assert tested.returncode == 0
        assert "this host has no NVIDIA GPU" in tested.stdout
        assert "this host has no NVIDIA GPU" in measured.stdout
    assert not host.run("ls /tmp | grep mps; grep -l ^nvidia-cuda /proc/*/comm", check=False).stdout


def test_the_manual_has_a_claim_for_each_gpu_test():
    suite = "".join(file.read_text() for file in (ROOT / "tests/gpu").glob("test_*.py"))
    claimed = re.findall(r"`(test_\w+)`", (ROOT / "docs/gpu.md").read_text())
    assert sorted(claimed) == sorted(re.findall(r"^def (test_\w+)", suite, re.MULTILINE))
