"""The metrics through node_exporter, and the alert rules through promtool."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from integration.doc_examples import example
from integration.health_steps import BRISK, PAGE, await_reason, first_cells
from testbed import WORKLOAD_IMAGE, Client, Process, Server, machine
from testbed.observe import containers, eventually

SCRAPE = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9100/metrics').read().decode(), end='')"


def unpacked(program, *packages):
    """From the first of the distribution's packages that has it. Installing one would start a server."""
    root = machine.cache_directory() / "programs"
    path = root / "usr/bin" / program
    with machine.lock("apt"):
        if not path.exists():
            machine.run(machine.as_root("apt-get", "-qq", "update"), check=False)
        for package in packages:
            if not path.exists():
                with tempfile.TemporaryDirectory() as work:
                    subprocess.run(["apt-get", "-qq", "download", package], cwd=work, check=False)
                    for archive in Path(work).glob("*.deb"):
                        machine.run(["dpkg-deb", "--extract", str(archive), str(root)])
    assert path.exists(), f"apt offers no {program}"
    return str(path)


@pytest.fixture
def promtool():
    return unpacked("promtool", "promtool", "prometheus")


def test_node_exporter_serves_every_metric_of_the_manual(start_host, controller_for, tmp_path, promtool):
    variables = example(PAGE, "Metrics")
    directory = variables["mps_host_metrics_directory"]
    host = start_host(mounts={tmp_path: directory})
    ansible = controller_for(host)
    ansible.rollout(**variables, **BRISK, mps_host_sinks=[{"type": "command", "argv": ["false"]}])
    ansible.deploy([{"name": "greedy", "image": WORKLOAD_IMAGE, "mps": {"memory": 100}}], mps_workloads_min_uptime=0)
    exporter = [
        unpacked("prometheus-node-exporter", "prometheus-node-exporter"),
        *("--web.listen-address=127.0.0.1:9100", "--web.disable-exporter-metrics", "--collector.disable-defaults"),
        *("--collector.textfile", f"--collector.textfile.directory={tmp_path}"),
    ]

    def await_lines(*lines):
        def scrape():
            text = host.run("python3", "-c", SCRAPE).stdout
            return {*lines, "node_textfile_scrape_error 0"} <= set(text.splitlines()) and text

        return eventually(scrape, str(lines))

    with host.serve(exporter, port=9100):
        greedy = containers(host)["greedy"]
        pid, gpu = greedy["State"]["Pid"], greedy["HostConfig"]["DeviceRequests"][0]["DeviceIDs"][0]
        host.script_servers([Server(4001, [Client(pid, gpu)])])
        host.set_processes([Process(pid, 2000, gpu, mps=True)])
        text = await_lines(
            'mps_health_status{status="OK",type="ACCELERATED_COMPUTE"} 1',
            'mps_container_finding{container="greedy",kind="OVERRUN"} 1',
            'mps_outbox_dropped_total{sink="command-1"} 0',
            "mps_attached_clients 1",
        )
        assert re.search(r'^mps_outbox_depth{sink="command-1"} [1-9]', text, re.MULTILINE)
        served = {line.split()[2] for line in text.splitlines() if line.startswith("# TYPE mps_")}
        assert served == set(first_cells("Metrics"))
        machine.run([promtool, "check", "metrics"], stdin=(tmp_path / "gpushare_mps.prom").read_bytes())
        assert host.run("mps-health status", check=False).returncode == 1

        host.run("systemctl stop nvidia-mps")
        await_reason(host, "Cannot find")
        text = await_lines('mps_health_status{status="IMPAIRED",type="ACCELERATED_COMPUTE"} 1')
        assert 'mps_health_consecutive_failures{type="ACCELERATED_COMPUTE"} 0' not in text
        assert "mps_attached_clients" not in text


def test_the_shipped_alert_rules(tmp_path, promtool):
    collections = Path(os.environ["ANSIBLE_COLLECTIONS_PATH"])
    rules = collections / "ansible_collections/gpushare/mps/docs/prometheus-alerts.yml"
    machine.run([promtool, "check", "rules", str(rules)])

    healthy = {
        "mps_health_last_tick_timestamp_seconds": "-4+60x20",
        "mps_health_interval_seconds": "5x20",
        'mps_health_status{status="OK"}': "1x20",
        'mps_health_status{status="IMPAIRED"}': "0x20",
        'mps_health_status{status="INSUFFICIENT_DATA"}': "0x20",
        "mps_outbox_depth": "0 1 0x18",
        "mps_outbox_dropped_total": "3x20",
    }
    tick = "mps_health_last_tick_timestamp_seconds"
    cases = [
        (None, {}),
        (None, {tick: "-604+60x20", "node_time_seconds": "-600+60x20"}),
        ("MpsHostImpaired", {'mps_health_status{status="IMPAIRED"}': "0x9 1x10"}),
        ("MpsReporterSilent", {tick: "0x20"}),
        ("MpsReporterSilent", {tick: "0x20", "node_time_seconds": "0+60x20"}),
        ("MpsReporterSilent", {tick: "9000x20"}),
        ("MpsMetricsMissing", dict.fromkeys(healthy, "0 stale")),
        ("MpsHealthUnknown", {'mps_health_status{status="INSUFFICIENT_DATA"}': "1x20"}),
        ("MpsContainerFinding", {'mps_container_finding{container="a",kind="ESCAPED"}': "1x20"}),
        ("MpsSinkBehind", {"mps_outbox_depth": "2x20"}),
        ("MpsEventsDropped", {"mps_outbox_dropped_total": "0x5 1x15"}),
    ]
    shipped = {rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]}
    assert shipped == {alert for alert, _ in cases if alert}
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values} for series, values in {**healthy, **change}.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    # Late between two scrapes, when a rule that used time() would see an old sample.
                    "eval_time": "10m45s",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for alert, change in cases
    ]
    suite = tmp_path / "suite.yml"
    suite.write_text(yaml.safe_dump({"rule_files": [str(rules)], "evaluation_interval": "15s", "tests": tests}))
    machine.run([promtool, "test", "rules", str(suite)])
