"""A controller that is too old is refused."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from plugins.plugin_utils import _requirements as requirements

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("core", "docker", "said"),
    [
        ("2.16.0", "4.0.1", ""),
        ("2.23.0.dev0", "10.0.0-a1", ""),
        ("2.19.1", "", ""),
        ("2.9.27", "4.8.5", "needs ansible-core 2.16.0 or later, but the controller has 2.9.27."),
        (
            "2.16.14",
            "3.13.0",
            "has 3.13.0. Run: ansible-galaxy collection install --upgrade 'community.docker:>=4.0.1,<5'",
        ),
        ("2.17.0", None, "has none. Run: ansible-galaxy collection install --upgrade 'community.docker:>=4.0.1'"),
    ],
)
def test_shortcomings(core, docker, said):
    found = requirements.shortcomings(core, docker)
    assert [said in line for line in found] == ([True] if said else [])


def test_the_metadata_asks_for_the_same_versions():
    runtime, galaxy = (yaml.safe_load((CHECKOUT / name).read_text()) for name in ("meta/runtime.yml", "galaxy.yml"))
    assert runtime["requires_ansible"] == f">={requirements.OLDEST_CORE}"
    assert galaxy["dependencies"]["community.docker"] == f">={requirements.OLDEST_DOCKER}"


@pytest.mark.parametrize("playbook", ["rollout", "deploy"])
def test_an_old_community_docker_is_refused_before_a_module_runs(playbook, tmp_path):
    collections = tmp_path / "ansible_collections"
    (collections / "gpushare").mkdir(parents=True)
    (collections / "gpushare/mps").symlink_to(CHECKOUT)
    (collections / "community/docker").mkdir(parents=True)
    (collections / "community/docker/MANIFEST.json").write_text(json.dumps({"collection_info": {"version": "3.13.0"}}))
    # The host's Python only notes that it was called.
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\ntouch {tmp_path}/touched\n")
    python.chmod(0o755)
    variables = {"ansible_python_interpreter": str(python), "ansible_become": False}
    variables["mps_workloads_containers"] = [{"name": "app", "image": "app"}]

    run = subprocess.run(
        ["ansible-playbook", "-i", "gpu,", "-c", "local", "-e", json.dumps(variables), f"gpushare.mps.{playbook}"],
        env={
            **os.environ,
            "ANSIBLE_COLLECTIONS_PATH": str(tmp_path),
            "ANSIBLE_HOME": str(tmp_path),
            "LC_ALL": "C.UTF-8",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )

    assert run.returncode == 2, run.stderr
    assert (
        "gpu  failed  gpushare.mps needs community.docker 4.0.1 or later, but the controller has 3.13.0" in run.stdout
    )
    assert not (tmp_path / "touched").exists()
