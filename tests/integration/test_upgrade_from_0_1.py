"""Hosts that release 0.1.0 has filled, and that the current code then rolls out and deploys to."""

import io
import json
import subprocess
import tarfile

import pytest

from integration.deploying import ids, promised, run_role, running
from integration.doc_examples import ROOT
from integration.health_steps import BRISK, PUPPET, say
from integration.rollouts import deploy, started_at
from testbed.observe import containers, events, eventually, status
from testbed.plays import entry, play

RELEASE_0_1 = "c675060"
HOST_ROLE = play({"ansible.builtin.import_role": {"name": "gpushare.mps.mps_host"}})
# Only that release's reporter has this file.
OLD_CODE = "/usr/local/lib/gpushare-mps/current/_mps/workloads/probation.py"
# Python runs this at the start of each Ansible module.
KILLER = """
import os, sys
sys.setprofile(lambda frame, event, _: (event, frame.f_code.co_name) == {moment!r} and os.kill(os.getpid(), 9))
"""


@pytest.fixture(scope="module")
def old_collections(tmp_path_factory):
    collections = tmp_path_factory.mktemp("release")
    parts = ["galaxy.yml", "meta", "plugins", "roles"]
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE_0_1, *parts])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(collections / "ansible_collections/gpushare/mps", filter="data")
    return collections


@pytest.fixture
def old(host, controller_for, old_collections):
    """A controller with release 0.1.0. Ansible prefers the collections beside a playbook."""
    controller = controller_for(host)
    (controller.directory / "collections").symlink_to(old_collections)
    return controller


def roll_out(old, host, **variables):
    old.playbook(HOST_ROLE, variables={**BRISK, **variables})
    assert host.exists(OLD_CODE)


def upgrade(ansible, host, **variables):
    ansible.rollout(**BRISK, **variables)
    assert not host.exists(OLD_CODE)


def test_no_container_is_recreated_or_restarted(host, old, ansible):
    entries = [
        entry("model", "4G", gpu=0, mps={"max_compute_percent": 50}, env={"A": "1"}, restart_policy="always"),
        entry("front", network_mode="container:model"),
        entry("placed", "1G", volumes=["data:/data"]),
        entry("resting", "2G", state="stopped"),
        entry("whole", gpus=1),
        entry("proxy", labels={"team": "web"}),
    ]
    roll_out(old, host)
    run_role(old, entries)
    before = ids(host), started_at(host), promised(host)
    assert running(host) == {"model", "front", "placed", "whole", "proxy"}

    upgrade(ansible, host)
    assert not deploy(ansible, *entries).changed

    assert (ids(host), started_at(host), promised(host)) == before
    assert (status(host)["overallStatus"], status(host).get("findings", [])) == ("OK", [])


def test_waiting_events_arrive_in_order(host, old, ansible):
    sink = {"type": "command", "argv": ["sh", "-c", "test -e /srv/open && cat >>/srv/got"]}
    settings = {"mps_host_checks": [PUPPET], "mps_host_sinks": [sink]}
    roll_out(old, host, **settings)
    say(host, 2, "broken")
    say(host, 0)
    waiting = eventually(lambda: len(found := events(host)) == 3 and found, "three events")

    upgrade(ansible, host, **settings)
    host.run("touch /srv/open /srv/got")

    def arrived():
        """Without repeats, which delivery at least once allows."""
        return [json.loads(line) for line in dict.fromkeys(host.read("/srv/got").split("\n")[:-1])]

    eventually(lambda: len(arrived()) >= len(waiting), "the waiting events")
    assert arrived()[: len(waiting)] == waiting


def test_a_host_in_maintenance_resumes_its_containers(host, old, ansible):
    entries = [
        entry("served", "1G", restart_policy="always"),
        entry("job", "1G"),
        entry("resting", "1G", state="stopped"),
    ]
    roll_out(old, host)
    run_role(old, entries)
    before = ids(host)
    roll_out(old, host, mps_host_state="maintenance")
    assert running(host) == set()

    upgrade(ansible, host)

    assert (ids(host), running(host)) == (before, {"served", "job"})
    assert not deploy(ansible, *entries).changed


def test_changes_that_were_left_half_way_are_finished_or_undone(host, old, ansible):
    good, bad, lost = (entry(name, "6G", gpu=0) for name in ("good", "bad", "lost"))
    better, worse = {**good, "env": {"REVISION": "2"}}, {**bad, "command": ["false"]}
    roll_out(old, host)
    run_role(old, [good, bad, lost])
    first = ids(host)
    hook = host.run("readlink -f /usr/lib/python3*/sitecustomize.py").stdout.strip()
    for change, moment in [
        (better, ("call", "judge")),
        (worse, ("call", "judge")),
        ({**lost, "env": {"REVISION": "2"}}, ("return", "make_way")),
    ]:
        host.write(hook, KILLER.format(moment=moment))
        run_role(old, [change], succeeds=False)
    host.write(hook, "")
    assert ids(host).keys() == {"good", "bad", *(f"{name}.gpushare-previous" for name in first)}

    upgrade(ansible, host)
    deploy(ansible, better, lost)
    run = ansible.deploy([worse], succeeds=False, mps_workloads_min_uptime=30)

    found = containers(host)
    assert (found.keys(), running(host)) == (first.keys(), first.keys()), run.output
    assert "REVISION=2" in found["good"]["Config"]["Env"]
    assert (found["bad"]["Id"], found["lost"]["Id"]) == (first["bad"], first["lost"]), run.output


def test_a_full_gpu_keeps_its_containers_and_they_gain_hard_caps(start_host, controller_for, old_collections):
    host = start_host(driver="615", cgroup_v2=True)
    old, ansible = controller_for(host), controller_for(host)
    (old.directory / "collections").symlink_to(old_collections)
    entries = [entry("large", 20_000, 0, mps={"priority": "low"}), entry("rest", 2563, 0)]
    roll_out(old, host)
    run_role(old, entries)
    before = ids(host)

    upgrade(ansible, host)

    assert not deploy(ansible, *entries).changed
    eventually(lambda: "large (20000) hard, rest (2563) hard" in host.run("mps-health gpus").stdout, "hard caps")
    assert (ids(host), status(host).get("findings")) == (before, None)
