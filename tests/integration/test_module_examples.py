"""What users copy runs: the examples of ansible-doc, and the scenario of docs/molecule.md."""

import json
import os
import re
import subprocess

import yaml

from integration.doc_examples import ROOT, blocks, with_test_image
from testbed import WORKLOAD_IMAGE
from testbed.observe import await_status, containers, env_of
from testbed.plays import play

TASK_DEFINITION = {
    "containerDefinitions": [
        {
            "name": "from-ecs",
            "image": WORKLOAD_IMAGE,
            "resourceRequirements": [{"type": "GPU", "sharingStrategy": {"nvidiaMps": {"memory": 4096}}}],
        }
    ]
}


def ansible_doc(*arguments):
    command = ["ansible-doc", "--json", *arguments]
    listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert listed.returncode == 0, listed.stderr
    return json.loads(listed.stdout)


def all_examples():
    """By short name."""
    found = {}
    for kind in ("module", "filter", "lookup"):
        names = ansible_doc("--type", kind, "--list", "gpushare.mps")
        for name, page in ansible_doc("--type", kind, *names).items():
            found[name.rpartition(".")[2]] = page["examples"]
    return found


def test_every_plugins_examples_run(host, ansible, tmp_path):
    examples = all_examples()

    def run(name):
        # The web root is the controller's, which is no test host.
        text = with_test_image(examples.pop(name)).replace("/var/www/html", str(tmp_path))
        output = ansible.playbook(play(*yaml.safe_load(text))).output
        assert "WARNING" not in output
        return output

    for name in ("fleet_progress", "cap_proof"):
        ansible.playbook(yaml.safe_load(examples.pop(name)), "--check")
    run("host_state")
    await_status(host, "OK")
    assert ansible.playbook(yaml.safe_load(examples.pop("host_pattern"))).output.count("Try the connection") == 1
    run("mps_probe")
    run("mps_facts")
    run("mps_health_info")

    assert f'"msg": "{host.name}"' in run("fleet_report")
    assert host.name in (tmp_path / "gpus.html").read_text()

    run("mps_container_plan")
    whisper = containers(host)["whisper"]
    assert whisper["State"]["Running"]
    assert env_of(whisper).items() >= {"MODEL": "small", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=6144M"}.items()

    run("mps_drain")
    assert not containers(host)["whisper"]["State"]["Running"]

    (ansible.directory / "task.json").write_text(json.dumps(TASK_DEFINITION))
    promised = [json.loads(comment) for comment in re.findall(r"# (\{.*)", examples["from_ecs_resources"])]
    printed = re.findall(r"^ok: \S+ => (\{$.*?^\})", run("from_ecs_resources"), re.MULTILINE | re.DOTALL)
    assert promised
    assert [json.loads(result)["msg"] for result in printed] == promised
    assert env_of(containers(host)["from-ecs"])["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] == "0=4096M"

    # A plugin that has no story above still has to run.
    for name in list(examples):
        run(name)


def test_the_manuals_molecule_scenario_passes(tmp_path):
    scenario = tmp_path / "molecule/default"
    (scenario / "inventory").mkdir(parents=True)
    names = ("molecule.yml", "inventory/hosts.yml", "converge.yml", "verify.yml")
    for name, text in zip(names, blocks("docs/molecule.md", "A scenario"), strict=True):
        (scenario / name).write_text(text)
    (command,) = blocks("docs/molecule.md", "A scenario", "sh")
    env = {**os.environ, "GPUSHARE_MPS": str(ROOT), "ANSIBLE_HOME": str(tmp_path / "ansible")}
    # A user has not set it.
    env.pop("PYTHONPATH", None)

    result = subprocess.run(
        command.split(), cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )

    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    assert "CUDA in the container reaches the daemon" in output
    assert "WARNING" not in output
