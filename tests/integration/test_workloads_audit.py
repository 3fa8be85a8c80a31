"""Limits stay in force, or the reporter says so and mends what it may."""

from integration.deploying import pid_of, run_role, running
from testbed import Client, Process, Server
from testbed.observe import await_status, containers, daemon_pid, events, eventually, status
from testbed.plays import entry


def findings(host):
    return {(finding["container"], finding["kind"]) for finding in status(host).get("findings", [])}


def started(host, name):
    return containers(host)[name]["State"]["StartedAt"]


def test_the_three_findings_come_and_go_and_only_a_restart_policy_allows_a_restart(host, ansible):
    ansible.rollout(mps_host_health_interval=1, mps_host_health_timeout=15)
    names = ("escaped", "greedy", "lost", "good")
    policies = {"escaped": "no", "greedy": "always", "lost": "no", "good": "always"}
    run_role(ansible, [entry(name, 1024, restart_policy=policies[name]) for name in names])
    escaped, greedy, lost, good = (pid_of(host, name) for name in names)
    before = {name: started(host, name) for name in names}
    staying = Server(1, [Client(greedy), Client(good)])
    host.script_servers([staying, Server(2, [Client(lost)])])
    behaved = [Process(good, 1024, mps=True)]
    host.set_processes([Process(escaped), Process(greedy, 2048, mps=True), Process(lost, mps=True), *behaved])
    expected = {("escaped", "ESCAPED"), ("greedy", "OVERRUN")}
    eventually(lambda: findings(host) == expected, "two findings")

    host.script_servers([staying])

    eventually(lambda: findings(host) == {*expected, ("lost", "SERVER_LOST")}, "the third finding")
    assert status(host)["overallStatus"] == "OK"
    assert host.run("mps-health status", check=False).returncode == 1
    assert {name: started(host, name) for name in names} == before
    host.set_processes(behaved)
    host.run("docker restart lost")
    eventually(lambda: not findings(host), "the findings to clear")


def test_an_escaped_container_is_restarted_three_times_and_then_only_reported(host, ansible):
    ansible.rollout(mps_host_health_interval=1, mps_host_health_timeout=15)
    run_role(ansible, [entry("app", 1024, restart_policy="unless-stopped")])

    for _ in range(3):
        pid = pid_of(host, "app")
        host.set_processes([Process(pid)])
        eventually(lambda pid=pid: pid_of(host, "app") not in {0, pid}, "a restart")
    pid = pid_of(host, "app")
    host.set_processes([Process(pid)])

    await_status(host, "OK", reason="3 restarts within an hour did not help")
    assert pid_of(host, "app") == pid
    for count in (1, 2, 3):
        assert f"restarting it now, {count} of 3" in str(events(host))


def test_a_container_whose_pipe_directory_was_deleted_is_found_before_it_uses_the_gpu(host, ansible):
    ansible.rollout()
    run_role(ansible, [entry("app", 1024, restart_policy="always"), entry("manual", 1024)])
    pid = pid_of(host, "app")

    host.run("rm -r /run/nvidia-mps && systemctl restart nvidia-mps")

    eventually(lambda: pid_of(host, "app") not in {0, pid}, "a restart")
    eventually(lambda: findings(host) == {("manual", "ESCAPED")}, "the other to be reported")
    assert host.run("docker exec manual cuinit").stdout == "100\n"
    host.run("docker restart manual")
    eventually(lambda: not findings(host), "the finding to clear")
    assert host.run("docker exec app cuinit").stdout == "805\n"


def test_root_in_a_container_cannot_harm_the_daemon_and_none_starts_without_it(host, ansible):
    ansible.rollout()
    client = "/opt/nvidia/555/nvidia-cuda-mps-control:/bin/control:ro"
    run_role(ansible, [entry("app", 1024, restart_policy="always", volumes=[client]), entry("manual", 1024)])
    daemon = daemon_pid(host)

    def inside(script):
        return host.run("docker", "exec", "app", "sh", "-c", script, check=False)

    assert inside("rm -f $CUDA_MPS_PIPE_DIRECTORY/control").returncode != 0
    eventually(lambda: "100.0" in inside("echo get_default_active_thread_percentage | control").stdout, "an answer")
    eventually(lambda: "privilege" in str(inside("echo quit | control")).lower(), "a refusal")
    assert daemon_pid(host) == daemon
    assert "/dev/nvidia0" in [device["PathOnHost"] for device in containers(host)["app"]["HostConfig"]["Devices"]]

    host.run("systemctl stop nvidia-mps && systemctl restart docker")
    assert not running(host)
    host.run("systemctl start nvidia-mps")
    eventually(lambda: running(host) == {"app"}, "the reporter to start it")
    assert inside("cuinit").stdout == "805\n"
