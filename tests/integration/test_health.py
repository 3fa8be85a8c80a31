"""The status fileer's verdicts, on test hosts with NVIDIA's real daemon."""

import json

import pytest

from integration.doc_examples import blocks, example
from integration.health_steps import (
    BRISK,
    COMPUTE,
    PAGE,
    PUPPET,
    REPORT,
    await_reason,
    await_recovery,
    await_rounds,
    say,
)
from testbed import WORKLOAD_IMAGE, Client, Gpu, Server, docker_service
from testbed.observe import await_status, daemon_pid, events, eventually, status

STOPPED = 'mps control daemon probe failed (exit 1, output "Cannot find MPS control daemon process")'
WEDGED = "mps control daemon probe timed out after 3s (daemon wedged?)"
SILENT = "no recent result"
RUN, STATE = "/run/gpushare-mps", "/var/lib/gpushare-mps"
PIPES = {"CUDA_MPS_PIPE_DIRECTORY": "/run/nvidia-mps"}

# What mps_probe runs, without the cost of sixteen Ansible workers. The poller knows nothing of our lock.
CROWD = """
cat >/tmp/caller.py <<'END'
import sys
sys.path.insert(0, "/usr/local/lib/gpushare-mps/current")
from _mps import config
from _mps.health import gate
for _ in range(int(sys.argv[1])):
    print(gate.decide(config.load(), config.Thresholds(timeout=int(sys.argv[2])), 30).verdict.status + "\\n", end="")
END
timeout 100 sh -c 'while :; do echo get_server_list | nvidia-cuda-mps-control; sleep 0.05; done' >/dev/null 2>&1 &
seq 16 | xargs -P 16 -I @ python3 -IS /tmp/caller.py "$@"
kill $!
"""


def exit_status(host):
    return host.run("mps-health", "status", user="nobody", check=False).returncode


def probe(ansible, **arguments):
    [result] = ansible.module("gpushare.mps.mps_probe", **arguments).values()
    return result


def tell_daemon(host, command):
    """Until it answers, since a probe may have the daemon's only session."""
    script = f"{command}\nget_default_active_thread_percentage\n"
    eventually(lambda: "." in host.run("nvidia-cuda-mps-control", input=script, env=PIPES, check=False).stdout, command)


def crowd(host, probes_each, timeout):
    return host.run("sh", "-c", CROWD, "sh", str(probes_each), str(timeout), env=PIPES).stdout.split()


def tick(host):
    host.run("systemctl start --no-block mps-health.service")
    return status(host)


def journal(host, *units):
    host.run("journalctl --sync")
    return host.run("journalctl", "--output=cat", *(f"--unit={unit}" for unit in units)).stdout.splitlines()


def test_a_stopped_and_a_wedged_daemon_have_one_reason_on_every_channel(host, ansible):
    ansible.rollout()
    assert [(d["type"], d["status"]) for d in status(host)["details"]] == [(COMPUTE, "OK"), ("CONTAINER_RUNTIME", "OK")]
    for line in blocks(PAGE, "The command", "console")[0].splitlines():
        assert host.run(line.removeprefix("$ "), user="nobody").stdout

    host.run("systemctl stop nvidia-mps")
    assert await_reason(host, STOPPED) == STOPPED
    assert (status(host)["overallStatus"], exit_status(host)) == ("IMPAIRED", 2)
    result = probe(ansible, retry_delay=0)
    assert (result["failed"], result["status"], result["status_reason"]) == (True, "IMPAIRED", STOPPED)
    assert [(p["ok"], p["reason"]) for p in result["probes"]] == [(False, STOPPED)] * 3
    [info] = ansible.module("gpushare.mps.mps_health_info").values()
    assert (info["failed"], info["health"]["details"][0]["statusReason"]) == (False, STOPPED)
    host.run("systemctl start nvidia-mps")
    await_recovery(host)

    host.run(f"kill -STOP {daemon_pid(host)}")
    assert crowd(host, 1, timeout=3) == ["IMPAIRED"] * 16
    assert await_reason(host, WEDGED) == WEDGED
    host.run(f"kill -CONT {daemon_pid(host)}")
    await_recovery(host)
    assert exit_status(host) == 0
    result = probe(ansible, success_threshold=2, retry_delay=0)
    assert (result["status"], len(result["probes"]), "status_reason" in result) == ("OK", 2, False)

    sent = eventually(lambda: (found := events(host))[-1]["detail"]["overallStatus"] == "OK" and found, "the event")
    said = [(e["detail"]["overallStatus"], e["detail"]["healthChecks"][0].get("statusReason")) for e in sent]
    assert said == [("OK", None), ("IMPAIRED", STOPPED), ("OK", None), ("IMPAIRED", WEDGED), ("OK", None)]
    assert [json.loads(line) for line in journal(host, "mps-health")] == sent


def test_bounces_and_crowds_change_nothing_and_a_healthy_host_is_quiet(host, ansible):
    # On a busy machine a restart can outlast the default delay.
    ansible.rollout(mps_host_health_retry_delay=4, mps_host_health_timeout=15)
    before = [detail["lastStatusChange"] for detail in status(host)["details"]]

    def failures():
        return json.loads(host.read(REPORT))["failures"][COMPUTE]

    for _ in range(3):
        old = daemon_pid(host)
        host.run(f"kill -KILL {old}")
        eventually(lambda old=old: daemon_pid(host) not in {0, old}, "a new daemon")
        await_rounds(host)
        eventually(lambda: not failures(), "a good probe")

    host.run("systemctl start nvidia-mps")
    lines = journal(host, "mps-health", "mps-health.timer", "nvidia-mps")
    assert crowd(host, 3, timeout=15) == ["OK"] * 48
    host.run(f"head -c 3M /dev/zero >>{RUN}/daemon.log")
    await_rounds(host, 2)
    sizes = host.run(f"stat -c %s {RUN}/daemon.log*").stdout.split()
    assert [0 < int(size) <= 1 << 20 for size in sizes] == [True, True]
    assert journal(host, "mps-health", "mps-health.timer", "nvidia-mps") == lines
    assert [detail["lastStatusChange"] for detail in status(host)["details"]] == before
    assert len(events(host)) == 1


def test_faults_inside_a_daemon_that_answers(host, ansible):
    ansible.rollout(**BRISK)
    link = "/run/nvidia-mps/clients/control"
    dead_socket = f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"{link}\")'"
    for fault, repair in (
        (f"rm {link}", f"ln /run/nvidia-mps/control {link}"),
        (f"rm {link}; {dead_socket}", f"ln -f /run/nvidia-mps/control {link}"),
        (f"chmod 600 {link}", f"chmod 666 {link}"),
        ("chmod 700 /run/nvidia-mps/clients", "systemctl restart nvidia-mps"),
        ("rm /run/nvidia-mps/control", "systemctl restart nvidia-mps"),
    ):
        host.run(fault)
        await_reason(host, "is gone or stale")
        host.run(repair)
        await_recovery(host)

    for setting, changed, usual, words in (
        ("active_thread_percentage", "0.01", "100", "percentage 0"),
        ("client_priority", "1", "0", "client priority 1"),
        ("device_pinned_mem_limit 1", "2G", "0", "memory limit 2G on device 1"),
    ):
        tell_daemon(host, f"set_default_{setting} {changed}")
        await_reason(host, words)
        tell_daemon(host, f"set_default_{setting} {usual}")
        await_recovery(host)

    host.script_servers([Server(4001, [Client(1)]), Server(4002, status="FAULT")])
    reason = await_reason(host, "server 4002 is in FAULT")
    assert probe(ansible, retry_delay=0)["status_reason"] == reason
    host.script_servers(None)
    await_recovery(host)


@pytest.mark.parametrize("driver", ["535", "555"])
def test_servers_that_keep_dying(start_host, controller_for, driver):
    host = start_host(driver=driver)
    controller_for(host).rollout(mps_host_health_retry_delay=0.2)
    pipes = [f"--volume={RUN}/daemon/clients:/pipes:ro", "--env=CUDA_MPS_PIPE_DIRECTORY=/pipes"]
    host.run("docker", "run", "--rm", "--gpus=all", *pipes, WORKLOAD_IMAGE, "cuinit")
    await_reason(host, "servers keep dying")
    if driver == "535":
        host.run("systemctl restart nvidia-mps")
    await_recovery(host)


def test_a_crash_loop_and_a_missing_binary(host, ansible):
    # On a busy machine, the default pause would leave too few crashes for a loop.
    host.write("/etc/systemd/system/nvidia-mps.service.d/quick.conf", "[Service]\nRestartSec=0.1\n")
    ansible.rollout(**BRISK)
    crash = "while sleep 0.2; do systemctl kill --kill-whom=main -s KILL nvidia-mps; done"
    host.run("systemd-run", "--unit=crasher", "--property=RuntimeMaxSec=120", "sh", "-c", crash)
    await_reason(host, "crash loop")
    host.run("systemctl stop crasher")
    await_recovery(host)

    host.run("mv /usr/bin/nvidia-cuda-mps-control /srv")
    await_reason(host, "nvidia-cuda-mps-control is not installed")
    host.run("mv /srv/nvidia-cuda-mps-control /usr/bin")
    await_recovery(host)


def test_faults_of_the_gpus_and_the_driver(host, ansible):
    ansible.rollout(**BRISK, mps_host_health_failure_threshold=2)
    for gpus, words in (([Gpu(), Gpu(lost=True)], "is gone"), ([Gpu(), Gpu(mig=True)], "MIG mode"), ([], "is gone")):
        host.set_gpus(gpus)
        await_reason(host, words)
    result = probe(ansible, retry_delay=0)
    assert (result["failed"], result["status"]) == (True, "IMPAIRED")
    host.set_gpus([Gpu(), Gpu()])
    await_recovery(host)

    for fault, words in (("driver_not_loaded", "Not Loaded"), ("version_mismatch", "mismatch")):
        host.set_nvml_fault(fault)
        await_reason(host, words)
    host.set_nvml_fault(None)
    await_recovery(host)


def test_a_driver_that_stays_silent(host, ansible):
    ansible.rollout()
    host.set_nvml_fault("init_hangs")
    host.run(f"touch {RUN}/trigger")
    await_reason(host, "slow to answer", "INITIALIZING")
    await_reason(host, "NVML did not answer within 60s")
    host.set_nvml_fault(None)
    await_recovery(host)


def test_checks_that_hang_hold_up_no_verdict(host, ansible):
    ansible.rollout(**BRISK, mps_host_checks=[PUPPET])
    host.write("/srv/puppet", "sleep 600")
    host.set_nvml_fault("init_hangs")
    host.run("systemctl kill --kill-whom=main -s STOP docker; systemctl stop nvidia-mps")
    await_reason(host, STOPPED)
    # The others need three timeouts for theirs.
    assert "did not answer" not in json.dumps(events(host))
    await_reason(host, "sh timed out after 10s", "INSUFFICIENT_DATA", "PUPPET")

    host.set_nvml_fault(None)
    host.run("systemctl kill --kill-whom=main -s CONT docker")
    docker_service.stop(host)
    await_reason(host, "docker.service is inactive", check="CONTAINER_RUNTIME")
    await_rounds(host)
    assert host.run("systemctl is-active docker", check=False).stdout == "inactive\n"


def test_someone_elses_session_is_no_failure(host, ansible):
    ansible.rollout(mps_host_health_interval=1)
    session = "while sleep 0.1; do echo get_server_list; done | nvidia-cuda-mps-control"
    options = ["--unit=guest", "--setenv=CUDA_MPS_PIPE_DIRECTORY=/run/nvidia-mps", "--property=RuntimeMaxSec=120"]
    host.run("systemd-run", *options, "sh", "-c", f"while :; do {session}; done")
    reason = await_reason(host, "got no turn", "INSUFFICIENT_DATA")
    result = probe(ansible, retries=0)
    assert (result["failed"], result["status"], result["status_reason"]) == (True, "INSUFFICIENT_DATA", reason)
    host.run("systemctl stop guest")
    await_recovery(host)
    assert "IMPAIRED" not in json.dumps(events(host))


def test_a_stopped_timer_and_damaged_state_never_read_ok(host, ansible):
    ansible.rollout(mps_host_health_interval=1, mps_host_health_retry_delay=0.2)
    host.run("systemctl stop mps-health.timer mps-health.service")
    await_reason(host, SILENT, "INSUFFICIENT_DATA")
    assert exit_status(host) == 3

    host.run("systemctl stop nvidia-mps")
    misshapen = {"until": "x", "times": 5, "memory": {"board": 1}, "events": [1], "first": 0, "sinks": {"x": 1}}
    for damage in ("", '{"format": 1, "deta', "[" * 5000, '{"format": 7}', json.dumps({"format": 1, **misshapen})):
        host.run("systemctl stop mps-health.service")
        for path in (REPORT, f"{STATE}/outbox.json", *(f"{RUN}/{n}.json" for n in ("outbox", "quiet", "crashes"))):
            host.write(path, damage)
        assert (status(host)["overallStatus"], exit_status(host)) == ("INSUFFICIENT_DATA", 3)
        # A tick that trips over the status file clears the way for the next.
        eventually(lambda: STOPPED in str(tick(host)["details"][0].get("statusReason")), "the verdict")
        eventually(lambda: {e["detail"]["overallStatus"] for e in events(host)} == {"IMPAIRED"}, "the event")


def test_full_disks_hide_no_failure(host, ansible):
    for path in (RUN, STATE):
        host.run(f"mkdir -p {path} && mount -t tmpfs -o size=512k,mode=755 tmpfs {path}")
    ansible.rollout(**BRISK, mps_host_sinks=[{"type": "command", "argv": ["tee", "--append", "/srv/events"]}])

    def await_event(wanted):
        latest = "tail -n 1 /srv/events"
        eventually(lambda: f'"overallStatus": "{wanted}"' in host.run(latest, check=False).stdout, wanted)

    host.run(f"cat /dev/zero >{STATE}/filler; systemctl stop nvidia-mps")
    await_event("IMPAIRED")
    eventually(lambda: "No space left" in host.run("mps-health status", check=False).stdout, "the warning")
    host.run(f"rm {STATE}/filler; systemctl start nvidia-mps")
    await_event("OK")
    eventually(lambda: "No space left" not in host.run("mps-health status", check=False).stdout, "no warning")

    # The status file is given no room at all, not even its own.
    host.run("systemctl stop mps-health.timer nvidia-mps; systemctl stop mps-health.service")
    host.run(f": >/srv/events; rm {RUN}/outbox.json; : >{REPORT}; cat /dev/zero >{RUN}/filler", check=False)
    host.run("systemctl start mps-health.timer")
    assert status(host)["overallStatus"] != "OK"
    host.run("systemctl stop docker.socket docker.service")
    eventually(lambda: "docker.service is inactive" in host.read("/srv/events"), "an event without a status file")
    host.run(f"rm {RUN}/filler; systemctl start nvidia-mps docker")
    await_recovery(host)


def test_a_boot_is_no_news_and_a_slow_one_is_initializing(host, ansible):
    # At a shorter interval the first tick may stay for a minute, and the boot counts as unfinished until it leaves.
    ansible.rollout(**{**BRISK, "mps_host_health_interval": 5}, mps_host_checks=[PUPPET])
    host.run("touch /run/ready")
    host.write("/srv/puppet", "test -e /run/ready || { echo not ready; exit 2; }")
    await_rounds(host)
    sent = events(host)
    host.run("systemctl stop mps-health.timer mps-health.service")
    host.reboot()
    await_status(host, "INITIALIZING", "PUPPET", "not ready")
    assert exit_status(host) == 3
    host.run("touch /run/ready")
    await_recovery(host)
    assert events(host) == sent


def test_site_checks_and_their_sandbox(host, ansible):
    host.write("/etc/systemd/system/mps-health.service.d/site.conf", blocks(PAGE, "The sandbox", "ini")[0])
    host.run("mkdir /srv/models")
    documented = example(PAGE, "A site's own checks")["mps_host_checks"]
    ansible.rollout(**BRISK, mps_host_checks=[*documented, PUPPET])
    host.run("rmdir /srv/models")
    assert await_status(host, "IMPAIRED", "MODELS")["statusReason"] == "/srv/models is missing"
    assert probe(ansible)["status"] == "OK"
    host.run("mkdir /srv/models")
    await_recovery(host)

    assert (say(host, 1, "a warning")["statusReason"], exit_status(host)) == ("a warning", 0)
    assert (say(host, 7, "no idea")["statusReason"], exit_status(host)) == ("no idea", 3)
    for script, wanted, reason in (
        ("printf 'é%.0s' $(seq 2000); printf '\\nmore'; exit 2", "IMPAIRED", "é" * 1024),
        ("yes", "INSUFFICIENT_DATA", "the program printed more than 1 MiB"),
        ("sleep 20 & echo left a child; exit 1", "OK", "left a child"),
    ):
        host.write("/srv/puppet", script)
        assert await_status(host, wanted, "PUPPET", reason)["statusReason"] == reason

    attempts = {
        "setpriv": "setpriv --reuid=deploy true",
        "runuser": "runuser -u deploy true",
        "sudo": "sudo -u deploy true",
        "var": "touch /var/x",
        "drop-in": "touch /home/x",
        "root-again": "setpriv --reuid=deploy sudo -n true",
        "etc": "touch /etc/x",
        "chown": "chown deploy /var/x",
    }
    script = "".join(f"{command} >/dev/null 2>&1 && printf '{name} '\n" for name, command in attempts.items())
    host.write("/srv/puppet", f"{script}echo done; exit 1")
    assert await_status(host, "OK", "PUPPET", "done")["statusReason"] == "setpriv runuser sudo var drop-in done"


def test_a_daemon_that_was_started_by_hand(host, ansible):
    [info] = ansible.module("gpushare.mps.mps_health_info").values()
    assert (info["rolled_out"], info["health"]["overallStatus"]) == (False, "INSUFFICIENT_DATA")
    missing = probe(ansible, failure_threshold=1)["status_reason"]
    assert missing == "mps control daemon probe failed (pipe directory /tmp/nvidia-mps is missing)"
    host.run("nvidia-cuda-mps-control -d")
    assert probe(ansible)["status"] == "OK"
    assert "timeout must be a number of seconds from 0.1 to 30" in probe(ansible, timeout=0)["msg"]
