"""The main job on the oldest and newest of all that is supported. `make matrix` provides the environments."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from plugins.plugin_utils._requirements import OLDEST_CORE, OLDEST_DOCKER, docker_version

from integration.deploying import ROLE, ids, running, settings
from integration.rollouts import deploy, footprint, outcomes, reaches_mps
from testbed import Host
from testbed.controller import Controller
from testbed.observe import containers, env_of
from testbed.plays import entry, play

# Braces that come back from a host must stay text. The shell joins them, so that none goes out.
CRASHES = ["sh", "-c", "printf '{%s 6 * 7 }%s' '{' '}'; exit 3"]


@pytest.fixture
def environments():
    return Path(os.environ["MATRIX"])


@pytest.fixture
def use_controller(environments, monkeypatch):
    def use(core, docker):
        monkeypatch.setenv("PATH", f"{environments}/core-{core}/bin", prepend=os.pathsep)
        monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", f"{environments}/docker-{docker}", prepend=os.pathsep)
        if (core, docker) == ("newest", "oldest"):
            # community.docker itself then uses what has since been deprecated.
            monkeypatch.setenv("ANSIBLE_DEPRECATION_WARNINGS", "false")

    return use


@pytest.fixture
def start_host(environments):
    started = []

    def start(python, driver):
        venv = environments / f"host-{python}"
        prefix = subprocess.check_output([venv / "bin/python", "-c", "import sys; print(sys.base_prefix)"], text=True)
        prefix = prefix.strip()
        assert prefix not in {"/usr", "/usr/local"}, f"{prefix} cannot be mounted; take pyenv's or conda's Python"
        mounts = {venv: str(venv), Path(prefix): prefix}
        started.append(Host.start(f"matrix-{uuid.uuid4().hex[:6]}", driver=driver, mounts=mounts))
        started[-1].vars["ansible_python_interpreter"] = f"{venv}/bin/python"
        return started[-1]

    yield start
    for host in started:
        host.remove()


def test_the_oldest_here_are_the_oldest_allowed(environments):
    shown = [environments / "core-oldest/bin/python", "-c", "from ansible.release import __version__ as v; print(v)"]
    assert subprocess.check_output(shown, text=True).strip() == OLDEST_CORE
    assert docker_version([f"{environments}/docker-oldest/ansible_collections"]) == OLDEST_DOCKER


@pytest.mark.parametrize(
    ("core", "docker", "python", "driver"),
    [
        # Each host Python meets each driver, and the oldest and the newest ansible-core.
        ("oldest", "oldest", "oldest", "535"),
        ("oldest", "newest-4", "newest", "550"),
        ("2.17", "newest", "oldest", "555"),
        ("2.18", "oldest", "newest", "535"),
        ("newest", "oldest", "oldest", "550"),
        ("newest", "newest", "newest", "555"),
    ],
)
def test_the_main_job(core, docker, python, driver, use_controller, start_host, tmp_path):
    use_controller(core, docker)
    host = start_host(python, driver)
    ansible = Controller([host], tmp_path)
    before = footprint(host)
    first, second = entry("whisper", 1024, gpu=0), entry("whisper", 2048, gpu=0, env={"TOKEN": "hush"})

    runs = [ansible.rollout(), ansible.deploy([first], "--check"), deploy(ansible, first)]
    assert [outcomes(run)[host.name][0] for run in runs] == ["changed"] * 3
    assert f"\npython={host.vars['ansible_python_interpreter']}" in host.read("/usr/local/bin/mps-health")

    made = ids(host)
    runs.append(ansible.deploy([second], "--check", "--diff"))
    assert (runs[-1].changed, ids(host)) == (True, made)
    assert "2048 MiB on GPU 0" in runs[-1].output

    runs.append(deploy(ansible, second))
    assert env_of(containers(host)["whisper"])["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] == "0=2048M"

    good = ids(host)
    host.run("docker", "create", "--name=bad", first["image"], *CRASHES)
    host.run("docker commit bad bad:1 && docker rm bad")
    runs.append(ansible.deploy([{**second, "image": "bad:1"}], succeeds=False, mps_workloads_min_uptime=30))
    assert outcomes(runs[-1])[host.name][0] == "failed"
    assert "{{ 6 * 7 }}" in runs[-1].output.partition("TASK [Fail with the reason]")[2]
    assert (ids(host), running(host)) == (good, {"whisper"})

    again = [ansible.rollout(), deploy(ansible, second), ansible.playbook("gpushare.mps.health")]
    assert not any(run.changed for run in again)
    assert " 2.0 GiB " in again[-1].output
    assert ansible.module("gpushare.mps.mps_probe")[host.name]["status"] == "OK"
    assert reaches_mps(host, "whisper")

    runs += [*again, ansible.playbook("gpushare.mps.remove", "-e", "mps_host_allow_disruption=true")]
    assert footprint(host) == before
    assert [line for run in runs for line in run.output.splitlines() if "WARNING" in line or "hush" in line] == []


@pytest.mark.parametrize("core", ["oldest", "newest"])
def test_templates_and_module_defaults_reach_the_container(core, use_controller, start_host, tmp_path):
    """What ansible-core 2.19 changed most: how a template gives a list, and what omit and !unsafe are."""
    use_controller(core, "newest-4" if core == "oldest" else "newest")
    host = start_host("newest", "555")
    ansible = Controller([host], tmp_path)
    ansible.rollout()
    app = entry("app", "{{ 512 * 2 }}", hostname="{{ omit }}", env={"FORMAT": "UNSAFE", "WHO": "{{ 'me' }}"})
    text = json.dumps(settings([app, entry("dated", labels={"built": "DATE"})]))
    (tmp_path / "vars.yml").write_text(
        text.replace('"UNSAFE"', '!unsafe "{{ .Name }}"').replace('"DATE"', "2026-01-02")
    )
    defaults = {
        "group/community.docker.docker": {"timeout": "{{ omit }}"},
        "community.docker.docker_container": {"working_dir": "{{ '/tmp' }}", "user": "{{ omit }}"},
    }

    ansible.playbook(play(ROLE, module_defaults=defaults), "-e", "@vars.yml")

    made = containers(host)["app"]
    wanted = {"FORMAT": "{{ .Name }}", "WHO": "me", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=1024M"}
    assert env_of(made).items() >= wanted.items()
    assert [made["Config"][key] for key in ("WorkingDir", "User", "Hostname")] == ["/tmp", "", made["Id"][:12]]
    assert containers(host)["dated"]["Config"]["Labels"]["built"] == "2026-01-02"


def test_an_older_ansible_core_is_refused_before_a_host_is_touched(use_controller, start_host, tmp_path):
    use_controller("2.15", "oldest")
    host = start_host("oldest", "555")
    ansible = Controller([host], tmp_path)
    before = footprint(host)

    for run in (ansible.rollout(succeeds=False), deploy(ansible, entry("proxy"), succeeds=False)):
        assert f"needs ansible-core {OLDEST_CORE} or later, but the controller has 2.15." in outcomes(run)[host.name][1]
    assert (footprint(host), ids(host)) == (before, {})
