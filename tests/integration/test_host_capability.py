"""Which hosts a rollout skips, refuses and accepts."""

from integration.doc_examples import example
from integration.rollouts import BRISK, deploy, footprint, outcomes
from testbed import Gpu, gpu_uuid
from testbed.observe import await_status, daemon_pid, eventually
from testbed.plays import entry


def test_hosts_that_cannot_run_mps_stay_untouched(start_host, controller_for):
    plain = start_host("plain", gpus=[])
    unfit = {
        "libnvidia-ml.so.1 is not installed": start_host(driver=None),
        "GPU 1 (NVIDIA L4) is a vGPU": start_host(gpus=[Gpu(), Gpu(virtualization="vgpu")]),
        "GPU 0 (Tesla P40) is older than Volta": start_host(gpus=[Gpu("Tesla P40", compute_capability=6)]),
        "nvidia-cuda-mps-server is not installed": start_host(),
        "is someone else's unit": start_host(),
        "An MPS daemon that is not ours": start_host(),
    }
    _, virtual, _, incomplete, occupied, by_hand = unfit.values()
    incomplete.run("rm /usr/sbin/nvidia-cuda-mps-server")
    occupied.write("/etc/systemd/system/nvidia-mps.service", "[Service]\nExecStart=/bin/true\n")
    by_hand.run("systemd-run --setenv=CUDA_MPS_PIPE_DIRECTORY=/run/nvidia-mps nvidia-cuda-mps-control -f")
    eventually(lambda: by_hand.exists("/run/nvidia-mps/control_privileged"), "the other daemon")
    eventually(lambda: by_hand.exists("/run/nvidia-mps/log"), "its log")
    hosts = [plain, *unfit.values()]
    before = [footprint(host) for host in hosts]
    ansible = controller_for(*hosts)

    run = ansible.rollout(succeeds=False)
    told = outcomes(run)
    assert told[plain.name] == ("skipped", "this host has no NVIDIA GPU, by NVML or on the PCI bus")
    for condition, host in unfit.items():
        assert told[host.name][0] == "failed"
        assert condition in told[host.name][1]
    assert not run.changed

    assert not ansible.playbook("gpushare.mps.remove", "--limit", f"{occupied.name},{plain.name}").changed
    tasks = example("docs/host.md", "Capability")
    facts = ansible.playbook([{"hosts": [virtual.name, occupied.name], "gather_facts": False, "tasks": tasks}])
    assert "is a vGPU, which cannot run MPS" in facts.output
    assert (facts.recap[virtual.name]["skipped"], facts.recap[occupied.name]["skipped"]) == (0, 1)
    assert [footprint(host) for host in hosts] == before


def test_the_shared_gpus_are_chosen_kept_and_never_quietly_fewer(start_host, controller_for):
    host = start_host(driver="550", gpus=[Gpu(), Gpu(virtualization=None), Gpu(mig=True)])
    ansible = controller_for(host)
    ansible.rollout("-e", "mps_host_gpus=1,0", **BRISK)
    environment = host.read(f"/proc/{daemon_pid(host)}/environ")
    assert f"CUDA_VISIBLE_DEVICES={gpu_uuid(0)},{gpu_uuid(1)}\0" in environment
    facts = ansible.module("gpushare.mps.mps_facts", "--extra-vars", "ansible_user=deploy")[host.name]["ansible_facts"]
    assert [(gpu["shared"], gpu["memory_mib"]) for gpu in facts["mps"]["gpus"]] == [(True, 22563)] * 2 + [
        (False, 22563)
    ]
    assert (facts["mps"]["capable"], facts["mps"]["daemon"]["answering"]) == (True, True)

    deploy(ansible, entry("whisper", 1024, gpu=1))
    assert "whisper is on GPU 1" in ansible.rollout(succeeds=False, mps_host_gpus=[0], **BRISK).output

    host.set_gpus([Gpu()])
    assert f"shared GPU {gpu_uuid(1)} is gone" in ansible.rollout(succeeds=False, **BRISK).output
    host.set_gpus([])
    assert outcomes(ansible.rollout(succeeds=False, **BRISK))[host.name][0] == "failed"
    await_status(host, "IMPAIRED")

    host.set_gpus([Gpu(uuid=gpu_uuid(7)), Gpu()])
    ansible.rollout(**BRISK)
    assert gpu_uuid(7) in host.read(f"/proc/{daemon_pid(host)}/environ")


def test_an_error_that_is_not_nvmls_own_is_quoted_and_skips_no_host(host, ansible):
    host.run("mkdir /srv/bindings; rm -r /sys/bus/pci/devices/*")
    for source, quoted in (
        ("class NVMLError(Exception): pass", "AttributeError: module 'pynvml' has no attribute 'nvmlInit'"),
        ("raise RuntimeError('too new')", "RuntimeError: too new"),
        ("import os; os.abort()", "crashed with status -6"),
    ):
        host.write("/srv/bindings/pynvml.py", source)
        result = ansible.module("gpushare.mps.mps_facts", pynvml_directory="/srv/bindings")[host.name]
        facts = result["ansible_facts"]["mps"]
        assert facts["has_gpu"]
        assert quoted in facts["unmet_conditions"][0]
