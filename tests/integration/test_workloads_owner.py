"""A change has one owner: a second deploy waits, a lost connection stops nothing, and a killed one is taken over."""

import pytest

from integration.deploying import PARKED, ROLE, ids, run_role, running, settings, watching
from testbed.observe import containers, env_of, eventually
from testbed.plays import entry, play

# Its health check waits until the test decides it.
DECIDED_LATER = {
    "volumes": ["/srv/verdict:/verdict"],
    "healthcheck": {
        "test": ["CMD-SHELL", "until test -e /verdict/status; do sleep 0.1; done; exit $(cat /verdict/status)"],
        "interval": "200ms",
        "timeout": "10m",
        "retries": 1,
    },
}
LOCK_OPENERS = "ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c names.lock"


def await_replacement(host):
    eventually(lambda: "app" + PARKED in ids(host) and "app" in running(host), "the replacement")


def test_a_second_deploy_waits_and_the_last_good_container_outlives_both(host, ansible):
    run_role(ansible, [entry("app")])
    before = ids(host)
    bad = settings([entry("app", **DECIDED_LATER)])

    with ansible.start(play(ROLE), variables=bad) as first:
        await_replacement(host)
        with ansible.start(play(ROLE), variables=bad) as second:
            eventually(lambda: int(host.run(LOCK_OPENERS).stdout) > 1, "the second deploy to wait")
            host.write("/srv/verdict/status", "1")
            outputs = [first.communicate()[0], second.communicate()[0]]

    assert ["The previous app was put back." in output for output in outputs] == [True, True], outputs
    assert (ids(host), running(host)) == (before, {"app"})


def test_a_deploy_goes_on_to_its_end_when_its_ssh_connection_closes(start_host, controller_for):
    host = start_host(ssh=True)
    ansible = controller_for(host)
    run_role(ansible, [entry("app")])
    wanted = settings([entry("app", env={"V": "2"}, **DECIDED_LATER), entry("later")])

    # Without pipelining the module has a terminal, and so gets a hang-up.
    with ansible.start(play(ROLE), variables={**wanted, "ansible_pipelining": False}) as process:
        await_replacement(host)
        host.run("pkill -9 --full '^sshd(-session)?: deploy'")
        assert "UNREACHABLE" in process.communicate()[0]
    host.write("/srv/verdict/status", "0")

    eventually(lambda: set(ids(host)) == running(host) == {"app", "later"}, "the deploy to end")
    assert env_of(containers(host)["app"])["V"] == "2"


@pytest.mark.parametrize("memory", [None, "1G"])
def test_after_a_kill_and_a_reboot_the_reporter_puts_the_old_container_back_and_never_two_write(host, ansible, memory):
    ansible.rollout()
    writer = {"restart_policy": "always", "volumes": ["data:/data"], "stop_signal": "SIGKILL"}
    script = "while echo ${V:-1} >>/data/writers; do sleep 0.1; done"
    run_role(ansible, [entry("db", memory, command=["sh", "-c", script], **writer)])
    before = ids(host)
    # The reporter must not settle the change before the reboot.
    host.run("systemctl stop mps-health.timer mps-health.service")

    with watching(host, ansible, [entry("db", memory, command=["sh", "-c", script], env={"V": "2"}, **writer)]):
        eventually(lambda: "2" in host.run("docker exec db cat /data/writers").stdout, "the new one to write")
    host.reboot()

    eventually(lambda: (ids(host), running(host)) == (before, {"db"}), "the old container to be back")
    assert containers(host)["db"]["HostConfig"]["RestartPolicy"]["Name"] == "always"
    assert host.run("sleep 1; docker exec db uniq /data/writers").stdout.split() == ["1", "2", "1"]
    eventually(
        lambda: "db: an interrupted change was undone" in host.run("journalctl -u mps-health").stdout, "its word"
    )
