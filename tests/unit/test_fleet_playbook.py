"""The playbooks under the real ansible-playbook, with stand-ins for what would reach a host.

`make matrix` runs these on each of its controllers too.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.simulated_fleet import simulate_host
from integration.doc_examples import example

CHECKOUT = Path(__file__).parents[2]
STAND_IN = """
import json, pathlib
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        host = task_vars["inventory_hostname"]
        result = json.loads(pathlib.Path("results.json").read_text())[host]
        if isinstance(result, list):
            # A host's answers to a look and to a change.
            looks = task_vars.get("__mps_workloads_preview") or self._task.args.get("request", {}).get("preview")
            result = result[not looks]
            if not looks:
                with open("changed.jsonl", "a") as log:
                    print(json.dumps(host), file=log)
        if result.get("unreachable"):
            raise AnsibleConnectionFailure(result["msg"])
        return result
"""
IMPORTING_PLAYBOOK = """
- import_playbook: gpushare.mps.health
- hosts: all:localhost
  gather_facts: false
  tasks:
    - debug:
        msg: "{{ inventory_hostname }} sees {{ (mps_ok_hosts + hostvars.localhost.mps_ok_hosts) | join('=') }}"
"""


@pytest.fixture
def play(tmp_path):
    collection = tmp_path / "collections/ansible_collections/gpushare/mps"
    for directory in ("playbooks", "plugins", "roles"):
        shutil.copytree(CHECKOUT / directory, collection / directory)
    for action in ("mps_health_info", "host_state", "workloads_state"):
        (collection / f"plugins/action/{action}.py").write_text(STAND_IN)
    (tmp_path / "books").mkdir()
    (tmp_path / "books/site.yml").write_text(IMPORTING_PLAYBOOK)
    (tmp_path / "ansible.cfg").write_text("[defaults]\ncollections_path = collections\nhome = home\nnocolor = true\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}

    def run(results, *arguments, playbook="gpushare.mps.health", inventory=None):
        (tmp_path / "results.json").write_text(json.dumps(results))
        (tmp_path / "hosts").write_text(inventory or "\n".join(results))
        (tmp_path / "hosts").chmod(0o755 if (inventory or "").startswith("#!") else 0o644)
        return subprocess.run(
            ["ansible-playbook", "-i", "hosts", "-c", "local", playbook, *arguments],
            cwd=tmp_path,
            env=environment | {"LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    return run


def fleet(*stories):
    return {story: simulate_host(story) for story in stories}


def statuses(run):
    table = run.stdout.partition("REASON\n")[2].partition("\n\n")[0]
    return [line.split()[1] for line in table.splitlines() if not line.startswith(" ")]


def test_a_troubled_fleet_fails_after_its_table_and_report(play, tmp_path):
    results = fleet("unreachable", "ok", "failed", "no_gpu", "impaired", "not_rolled_out")
    results["impaired"]["health"]["details"][0]["statusReason"] = "{{ 6 * 7 }}\n\x1b[2J"
    run = play(results, "-e", "mps_report=fleet.json")
    assert run.returncode == 2, run.stdout
    assert statuses(run) == ["IMPAIRED", "UNREACHABLE", "FAILED", "NOT_ROLLED_OUT", "OK", "NO_GPU"]
    assert r"{{ 6 * 7 }}\n\x1b[2J" in run.stdout
    assert json.loads((tmp_path / "fleet.json").read_text())["okHosts"] == ["ok"]


def test_every_host_unreachable(play):
    run = play(fleet("unreachable"))
    assert (run.returncode, statuses(run)) == (2, ["UNREACHABLE"]), run.stdout


def test_check_mode_under_a_limit_passes_and_writes_nothing(play, tmp_path):
    results = fleet("impaired", "maintenance", "ok", "no_gpu")
    run = play(results, "--check", "--diff", "--limit", "!impaired", "-e", "mps_report=fleet.html")
    assert (run.returncode, statuses(run)) == (0, ["MAINTENANCE", "OK", "NO_GPU"]), run.stdout
    assert "changed=1" in run.stdout
    assert "+<h1>No host needs attention" in run.stdout
    assert "WARNING" not in run.stdout
    assert not (tmp_path / "fleet.html").exists()


@pytest.mark.parametrize(("limit", "witness"), [("all,localhost", "localhost"), ("!no_gpu", "ok")])
def test_an_importing_playbook_goes_on_with_the_ok_hosts(play, tmp_path, limit, witness):
    results = fleet("unreachable", "failed", "impaired", "maintenance", "ok", "no_gpu")
    run = play(results, "-l", limit, "-e", "mps_health_fail=false mps_report=fleet.html", playbook="books/site.yml")
    assert run.returncode == 0, run.stdout
    for host in ("failed", "impaired", "maintenance", witness):
        assert f'"{host} sees ok=ok"' in run.stdout
    assert (tmp_path / "fleet.html").exists()


def test_the_ok_hosts_reach_a_localhost_that_goes_by_its_address(play):
    run = play({"127.0.0.1": simulate_host("no_gpu"), **fleet("ok")}, "-l", "ok", playbook="books/site.yml")
    assert '"ok sees ok=ok"' in run.stdout


def test_broken_connection_settings_on_the_first_host(play):
    run = play(fleet("ok"), "-e", "mps_health_fail=no", inventory="broken ansible_connection=misspelt\nok")
    assert (run.returncode, statuses(run)) == (0, ["FAILED", "OK"]), run.stdout


def test_a_host_that_failed_earlier_is_not_judged_by_its_old_answer(play, tmp_path):
    (tmp_path / "twice.yml").write_text(
        "- import_playbook: gpushare.mps.health\n"
        "- {hosts: all, gather_facts: false, tasks: [{fail: {}, when: inventory_hostname == 'pending'}]}\n"
        "- import_playbook: gpushare.mps.health\n"
    )
    run = play(fleet("pending", "ok"), "-e", "mps_health_fail=false mps_report=fleet.json", playbook="twice.yml")
    report = json.loads((tmp_path / "fleet.json").read_text())
    assert (report["counts"], report["okHosts"]) == ({"FAILED": 1, "OK": 1}, ["ok"]), run.stdout


def test_a_bad_report_name_fails_even_a_healthy_fleet(play):
    run = play(fleet("ok"), "-e", "mps_report=fleet.txt mps_health_fail=false")
    assert (run.returncode, statuses(run)) == (2, ["OK"]), run.stdout
    assert "End it in .json or .html." in run.stdout
    assert "changed=0" in run.stdout


ODD_NAMES = [
    *("GPU node 1", "prod 1", "prod", "idle,db", "idle:db", "fe80::1", "!idle", "&idle", "~id.*", "*", "idle[0]"),
    *("all", "!all", "all[1]", "localhost", "größe", "007", "{{ 6 * 7 }}", "_ansible_x", " idle"),
]
DUE, IDLE = {"due": True}, {"actions": []}
CHANGES = [DUE, {"changed": True, "actions": ["done"]}]


def listing(names, **groups):
    """An inventory script, the one kind of inventory that takes any name as it is."""
    document = {"fleet": list(names), **{group: {"hosts": hosts} for group, hosts in groups.items()}}
    return f"#!/bin/sh\ncat <<'END'\n{json.dumps({**document, '_meta': {'hostvars': {}}})}\nEND\n"


def changed(tmp_path):
    return [json.loads(line) for line in (tmp_path / "changed.jsonl").read_text().splitlines()]


def failed(run):
    return set(re.findall(r"^(.+?) +: ok=.* failed=[1-9]", run.stdout, re.MULTILINE))


def test_hosts_of_any_name_are_changed_in_order_and_no_others(play, tmp_path):
    results = {"idle": [IDLE, IDLE], **dict.fromkeys(ODD_NAMES, CHANGES), "db": [IDLE, IDLE]}
    run = play(results, "-f", "1", playbook="gpushare.mps.rollout", inventory=listing(results, prod=["idle", "db"]))
    assert run.returncode == 0, run.stdout
    assert changed(tmp_path) == ODD_NAMES


def test_hosts_of_any_name_fail_the_playbook_with_their_reasons(play, tmp_path):
    results = {name: [{"impaired": "wedged"}, {"failed": True, "msg": f"<{name}>"}] for name in ODD_NAMES}
    results["idle"] = [IDLE, IDLE]
    run = play(results, playbook="gpushare.mps.deploy", inventory=listing(results, prod=["idle"]))
    assert (run.returncode, failed(run)) == (2, set(ODD_NAMES)), run.stdout
    assert sorted(changed(tmp_path)) == sorted(ODD_NAMES)
    reasons = run.stdout.partition("TASK [Fail with the reason]")[2]
    assert [name for name in ODD_NAMES if f"<{name}>" not in reasons] == []


def test_each_import_and_each_run_keeps_its_own_books(play, tmp_path):
    """Under a limit, in check mode and with a fact cache."""
    imports = [("rollout", "x*"), ("deploy", "y*"), ("rollout", "nobody"), ("deploy", "x*"), ("rollout", "y*")]
    plays = [{"import_playbook": f"gpushare.mps.{name}", "vars": {"mps_hosts": hosts}} for name, hosts in imports]
    (tmp_path / "site.yml").write_text(json.dumps(plays))
    with (tmp_path / "ansible.cfg").open("a") as settings:
        settings.write("fact_caching = jsonfile\nfact_caching_connection = facts\n")
    results = dict.fromkeys(["x 0", "x 1", "y 1"], CHANGES)
    run = play(results, "--check", "--limit", "*1", playbook="site.yml", inventory=listing(results))
    assert (run.returncode, changed(tmp_path)) == (0, ["x 1", "y 1", "x 1", "y 1"]), run.stdout
    assert [file for file in tmp_path.glob("facts/*") if "__mps" in file.read_text()] == []


def test_the_manuals_job_goes_to_the_roomiest_host_whatever_its_name(play, tmp_path):
    results = {"prod 1": simulate_host("ok"), "db": simulate_host("impaired")}
    plays = example("docs/fleet.md", "Aim a job")
    (tmp_path / "job.yml").write_text(json.dumps(plays))
    run = play(results, playbook="job.yml", inventory=listing(results, gpu=list(results), prod=["db"]))
    job = run.stdout.partition(f"PLAY [{plays[1]['name']}]")[2]
    assert (run.returncode, set(re.findall(r"^ok: \[(.*)\]", job, re.MULTILINE))) == (0, {"prod 1"}), run.stdout


def test_a_deploy_passes_over_a_host_in_maintenance(play, tmp_path):
    results = {"resting": [{"maintenance": True}, IDLE], "busy": CHANGES}
    run = play(results, playbook="gpushare.mps.deploy")
    assert (run.returncode, changed(tmp_path)) == (0, ["busy"]), run.stdout
    assert "resting  maintenance  passed over" in run.stdout
    assert "0 failed, 1 maintenance." in run.stdout


def test_an_impaired_host_that_the_first_play_has_tried_is_not_tried_again(play, tmp_path):
    results = {"alone": [{"failed": True, "changed": True, "impaired": "wedged", "msg": "a was refused"}, IDLE]}
    run = play(results, playbook="gpushare.mps.deploy")
    assert (run.returncode, failed(run)) == (2, {"alone"}), run.stdout
    assert "alone  impaired  a was refused" in run.stdout
    assert not (tmp_path / "changed.jsonl").exists()


def test_localhost_may_go_by_its_address(play, tmp_path):
    run = play({"127.0.0.1": CHANGES}, playbook="gpushare.mps.rollout")
    assert (run.returncode, changed(tmp_path)) == (0, ["127.0.0.1"]), run.stdout
