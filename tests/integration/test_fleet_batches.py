"""Rollouts and deploys across several hosts, and the table of their health."""

import json
import re

from integration.doc_examples import blocks
from integration.rollouts import BRISK, deploy, outcomes, started_at, type_command
from testbed import Process
from testbed.observe import await_status, containers, eventually, status
from testbed.plays import entry


def kinds(run, *hosts):
    return [outcomes(run).get(host.name, ["unchanged"])[0] for host in hosts]


def test_a_canary_goes_first_and_a_failed_batch_stops_the_rest(start_host, controller_for, monkeypatch):
    monkeypatch.setenv("ANSIBLE_INJECT_FACT_VARS", "false")
    hosts = plain, first, second, third = start_host("a", gpus=[]), start_host("b"), start_host("c"), start_host("d")
    ansible = controller_for(*hosts)
    guard = [{"type": "GUARD", "argv": ["sh", "-c", "if [ -e /run/broken ]; then echo broken; exit 2; fi"]}]
    settings = {"mps_host_checks": guard, **BRISK}

    assert "mps_batch takes" in ansible.rollout("--limit", plain.name, succeeds=False, mps_batch=0).output
    assert kinds(type_command(ansible, "Rollout", 0), *hosts) == ["skipped", "changed", "changed", "changed"]

    first.run("touch /run/broken")
    run = ansible.rollout(succeeds=False, **settings)
    assert kinds(run, *hosts) == ["skipped", "failed", "not reached", "not reached"]
    assert "Summary: 0 changed, 0 unchanged, 1 skipped, 0 restart pending, 1 failed, 2 not reached." in run.output
    assert not second.exists("/etc/gpushare-mps")

    first.run("rm /run/broken")
    await_status(first, "OK", "GUARD")
    run = type_command(ansible, "Rollout", 1, "-e", "mps_batch=100%", variables=settings)
    # The canary failed before its caps were proven.
    assert kinds(run, *hosts) == ["skipped", "changed", "changed", "changed"]
    assert run.output.count("PLAY [Roll out, batch by batch]") == 1
    assert "WARNING" not in run.output

    first.run("systemctl stop nvidia-mps")
    await_status(first, "IMPAIRED")
    gpu_hosts = {"mps_hosts": f"all:!{plain.name}"}
    run = ansible.deploy([entry("whisper", 1024, gpu=0, command=["false"])], succeeds=False, **gpu_hosts)
    assert kinds(run, first, second, third) == ["impaired", "failed", "not reached"]
    assert not containers(third)

    mended = [entry("whisper", 1024, gpu=0, command=["idle"]), entry("proxy")]
    run = deploy(ansible, *mended, succeeds=False, **gpu_hosts)
    assert kinds(run, first, second, third) == ["impaired", "changed", "changed"]
    assert "Cannot find MPS control daemon" in outcomes(run)[first.name][1]
    assert [set(started_at(host)) for host in (first, third)] == [{"proxy"}, {"proxy", "whisper"}]
    assert [name for name, counts in run.recap.items() if counts["failed"]] == [first.name]


def test_every_kind_of_host_gets_a_row(start_host, controller_for):
    names = ("plain", "fine", "leaky", "bare", "silent", "gone", "down")
    options = {"plain": {"gpus": []}, "gone": {"ssh": True}}
    hosts = [start_host(name, **options.get(name, {})) for name in names]
    plain, fine, leaky, bare, silent, gone, down = hosts
    ansible = controller_for(*hosts)
    gone.remove()
    settings = {"mps_batch": 9, "mps_host_metrics_directory": "/srv/m", **BRISK}
    run = ansible.rollout("--limit", f"!{bare.name}", succeeds=False, **settings)
    assert kinds(run, gone, fine) == ["failed", "changed"]
    deploy(ansible, entry("whisper", "6GiB", gpu=0), mps_hosts=leaky.name)

    silent.run("systemctl stop mps-health.timer mps-health.service")
    leaky.set_processes([Process(containers(leaky)["whisper"]["State"]["Pid"])])
    down.run("systemctl stop nvidia-mps")
    fine.run("mount -t tmpfs -o ro none /srv/m")
    eventually(lambda: status(leaky).get("findings"), "the finding")
    eventually(lambda: "cannot be written" in fine.run("mps-health status").stdout, "the reporter's problem")
    await_status(silent, "INSUFFICIENT_DATA")
    await_status(down, "IMPAIRED")

    run = type_command(ansible, "Health", 0, "-e", "ansible_user=deploy", succeeds=False)
    table = re.search(r"^HOST .*?\n\n", run.output, re.MULTILINE | re.DOTALL)[0].splitlines()
    assert table[0].split() == blocks("docs/fleet.md", "Health", "text")[0].splitlines()[0].split()
    rows = {line.split()[0]: line for line in table[1:] if line[:1].strip()}
    assert [(name, row.split()[1]) for name, row in rows.items()] == [
        (down.name, "IMPAIRED"),
        (gone.name, "UNREACHABLE"),
        (silent.name, "INSUFFICIENT_DATA"),
        (bare.name, "NOT_ROLLED_OUT"),
        (leaky.name, "OK"),
        (fine.name, "OK"),
        (plain.name, "NO_GPU"),
    ]
    assert "Cannot find MPS control daemon" in rows[down.name]
    assert re.search(r" 1  - +2/2 +6\.0 GiB  37\.2 GiB  finding: whisper: ", rows[leaky.name])
    assert "reporter: /srv/m/" in rows[fine.name]
    assert "5 of 7 hosts need attention" in run.output
    assert "whisper: 6.0" in (ansible.directory / "fleet.html").read_text()

    ansible.playbook("gpushare.mps.health", "--limit", f"{fine.name},{plain.name}", "-e", "mps_report=fleet.json")
    report = json.loads((ansible.directory / "fleet.json").read_text())
    assert (report["okHosts"], report["hosts"][0]["remainingMemoryInMiB"]) == ([fine.name], 2 * (22563 - 256 - 64))
