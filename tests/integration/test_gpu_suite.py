"""tests/gpu on the simulated CUDA, so that time on a real GPU is not spent on our own typing errors."""

import json
import re

import pytest

from gpu.runner import claims
from integration.doc_examples import ROOT, blocks
from testbed import SIMULATED_DRIVER, Gpu


@pytest.fixture
def run_suite(start_host):
    """The manual's command, on a host that has neither pytest nor pynvml. Returns its outcome and its file."""

    def run(options, prepare="true", user="root", **host_options):
        host = start_host(mounts={ROOT: "/checkout"}, **host_options)
        command = blocks("docs/gpu.md", "Run the GPU tests", "console")[0].strip().removeprefix("$ ")
        host.run(prepare)
        script = f"cd /checkout && {command} --output /var/tmp/results.json {options} 2>&1"
        finished = host.run(script, user=user, check=False, timeout=580)
        assert not host.run("ls /tmp /sys/fs/cgroup | grep ^mps-; pgrep nvidia-cuda", check=False).stdout
        return finished, json.loads(host.read("/var/tmp/results.json"))

    return run


def test_every_claim_and_the_benchmark_pass_and_are_called_simulated(run_suite):
    # Large enough for the most clients that the driver allows.
    gpus = [Gpu("NVIDIA H100", total_mib=81559)] * 2
    finished, report = run_suite("--seconds 0.5", driver=SIMULATED_DRIVER, cgroup_v2=True, gpus=gpus)
    results = {claim["name"]: claim.get("reason", claim["result"]) for claim in report["claims"]}
    assert (finished.returncode, results) == (0, dict.fromkeys(claims(), "passed")), finished.stdout
    assert (report["benchmark"]["result"], len(report["benchmark"]["rows"])) == ("passed", 8)
    assert report["hardware"]["simulated"]
    assert any("NAMESPACE" in line for line in report["claims"][0]["daemon_answers"])


def test_a_claim_fails_with_its_figures_when_cuda_ignores_the_cap_and_needs_no_root(run_suite):
    fault = "echo ignores_cap >/var/lib/testbed/cuda_fault"
    finished, report = run_suite("--only the_cap_grants", fault, user="deploy", driver="535")
    [claim] = report["claims"]
    assert (finished.returncode, claim["result"]) == (1, "failed")
    assert any(re.search(r"allocate 2049 -> \d+", line) for line in claim["figures"])


def test_it_names_what_is_missing(run_suite):
    finished, report = run_suite("", "rm /usr/sbin/nvidia-cuda-mps-server")
    assert finished.returncode == 2
    assert "nvidia-cuda-mps-server is not installed" in report["missing"]
    assert report["missing"] in finished.stdout


def test_the_manual_has_a_row_for_each_claim():
    assert sorted(re.findall(r"`(test_\w+)`", (ROOT / "docs/gpu.md").read_text())) == sorted(claims())
