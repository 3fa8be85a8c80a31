"""Drift, killed runs and settings that do not come up healthy."""

import json

from integration.rollouts import BRISK, FAILING_CHECK, SERVER_PID, attach, deploy, outcomes, run_killed, started_at
from testbed import Server, gpu_uuid
from testbed.observe import await_status, daemon_pid, events, eventually, status
from testbed.plays import entry

CONFIG = "/etc/gpushare-mps/config.json"
UNITS = "nvidia-mps.service mps-health.timer"
STATE = f"""
    cd /usr/local/lib/gpushare-mps/current
    find . /etc/gpushare-mps /etc/systemd/system /usr/local/bin -name __pycache__ -prune -o -printf '%p %M %u %l\\n' \\
        -type f -exec cksum {{}} \\; | sort
    stat -L -c '%n %a %u' .. /run/gpushare-mps /run/gpushare-mps/daemon /run/gpushare-mps/daemon/clients
    stat -c '%n %F' /run/gpushare-mps/daemon/clients/*
    systemctl show --property=ActiveState,UnitFileState,NeedDaemonReload {UNITS}
"""


def module_runs(host):
    host.run("journalctl --sync")
    return host.run("journalctl --output=cat").stdout.count("Invoked with")


def test_drift_is_repaired_and_no_change_is_one_module_run(host, ansible):
    settings = {"mps_host_checks": [{"type": "TOKEN", "argv": ["true", "s3cret"]}], **BRISK}
    first = ansible.rollout("--diff", "-vvv", **settings)
    assert "s3cret" not in first.output + host.run("journalctl").stdout
    wanted, pid, runs = host.run(STATE).stdout, daemon_pid(host), module_runs(host)
    assert not ansible.rollout(**settings).changed
    assert module_runs(host) == runs + 1

    harmless = """
        cd /etc/gpushare-mps; echo '{' >config.json; chmod 644 secrets.json; chmod 700 . /run/nvidia-mps/clients
        chown deploy /usr/local/bin/mps-health /usr/local/lib/gpushare-mps
        echo 'raise SystemExit' >>/usr/local/lib/gpushare-mps/current/_mps/health/probe.py
        rm /run/nvidia-mps/clients/control
        cd /etc/systemd/system; echo Nice=5 >>mps-health.service; echo '# mine' >>nvidia-mps.service
        systemctl disable --now mps-health.timer; systemctl disable nvidia-mps
    """
    grave = f"""
        systemctl stop {UNITS}; cd /etc/systemd/system; rm mps-health.service; ln -sf /dev/null nvidia-mps.service
        systemctl daemon-reload
        rm -r /etc/gpushare-mps/secrets.json /usr/local/bin/mps-health /usr/local/lib/gpushare-mps /run/nvidia-mps
    """
    for drift in (harmless, grave, "pkill -STOP --exact nvidia-cuda-mps", "rm /run/nvidia-mps/control"):
        host.run(drift)
        assert ansible.rollout(**settings).changed, drift
        assert host.run(STATE).stdout == wanted, drift
        assert status(host)["overallStatus"] == "OK"
        assert (daemon_pid(host) == pid) == (drift == harmless)
        pid = daemon_pid(host)


def test_a_killed_run_is_mended_by_the_next(host, ansible):
    run_killed(host, ansible, "mps-health.service.", **BRISK)
    ansible.rollout(**BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0))
    attach(host, "whisper")

    narrowed = {"mps_host_gpus": [0], "mps_host_allow_disruption": True, **BRISK}
    run_killed(host, ansible, "'restart'", **narrowed)
    assert not started_at(host)
    ansible.rollout(**narrowed)
    assert gpu_uuid(1) not in host.read(f"/proc/{daemon_pid(host)}/environ")
    assert set(started_at(host)) == {"whisper"}

    # The controller dies while the host waits for a status.
    slow = [{"type": "SLOW", "argv": ["sh", "-c", "touch /run/waiting; until [ -e /run/go ]; do sleep 0.1; done"]}]
    with ansible.start("gpushare.mps.rollout", variables={**narrowed, "mps_host_checks": slow}) as process:
        eventually(lambda: host.exists("/run/waiting"), "the new check")
        process.terminate()
    host.run("touch /run/go")
    ansible.rollout(**narrowed)
    assert [detail["type"] for detail in status(host)["details"]] == ["ACCELERATED_COMPUTE", "CONTAINER_RUNTIME"]

    run_killed(host, ansible, "/usr/local/bin/mps-health", mps_host_state="absent", **narrowed)
    ansible.playbook("gpushare.mps.remove")
    assert not host.run("find /etc /usr/local /run /var/lib -xdev -name '*mps*' -not -path '/run/systemd/*'").stdout


def test_a_host_that_does_not_come_up_healthy_goes_back(host, ansible):
    guard = [{"type": "GUARD", "argv": ["sh", "-c", "if [ -e /run/broken ]; then echo broken; exit 2; fi"]}]
    ansible.rollout(mps_host_checks=guard, **BRISK)
    deploy(ansible, entry("whisper", 1024, gpu=0))
    good = host.read(CONFIG)
    bad = {"mps_host_pipe_directory": "/run/other", "mps_host_allow_disruption": True, **BRISK}

    run = ansible.rollout(succeeds=False, mps_host_checks=FAILING_CHECK, mps_host_metrics_directory="/srv", **bad)
    assert outcomes(run)[host.name] == (
        "failed",
        "The host is not healthy. DISK: the disk is full. The previous configuration is back.",
    )
    assert (host.read(CONFIG), status(host)["overallStatus"], set(started_at(host))) == (good, "OK", {"whisper"})
    assert not host.run("find /run/other /srv/*.prom", check=False).stdout
    assert [event["detail"]["overallStatus"] for event in events(host)] == ["OK"]

    host.run("touch /run/broken")
    await_status(host, "IMPAIRED")
    assert "a real run would fail" in ansible.rollout("--check", mps_host_checks=guard, **BRISK).output
    assert "and no better" in ansible.rollout(succeeds=False, mps_host_checks=guard, **bad).output
    assert (host.read(CONFIG), set(started_at(host))) == (good, {"whisper"})
    host.run("rm /run/broken")

    # A client comes between the restart and the verdict.
    attach(host, "whisper")
    host.run("cp /var/lib/testbed/servers.json /run/attached.json")
    host.script_servers([Server(SERVER_PID)])
    arrive = "cp /run/attached.json /var/lib/testbed/next; mv /var/lib/testbed/next /var/lib/testbed/servers.json"
    late = [{"type": "LATE", "argv": ["sh", "-c", f"{arrive}; pgrep -of 'mps-control -f' >/run/pid; exit 2"]}]
    run = ansible.rollout(succeeds=False, mps_host_checks=late, mps_host_gpus=[0], **BRISK)
    assert "since clients have attached" in run.output
    assert daemon_pid(host) == int(host.read("/run/pid"))
    assert json.loads(host.read(CONFIG))["daemon"]["gpus"] == [gpu_uuid(0)]
