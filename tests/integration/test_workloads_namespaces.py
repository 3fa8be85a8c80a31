"""Containers that share a namespace follow their provider, and a replacement is whole under its own name."""

from integration.deploying import ids, run_role, running
from testbed.observe import containers
from testbed.plays import entry

SHARERS = {"front": "net", "tracer": "pid", "reader": "ipc", "stranger": "net"}
FOLLOWERS = [
    entry("front", network_mode="container:model"),
    entry("tracer", pid_mode="container:model"),
    entry("reader", ipc_mode="container:model"),
]
STRANGER = "docker run --detach --name stranger --network container:model --volume /kept testbed/cuda:1"


def astray(host, sharers=SHARERS):
    """The followers that do not run in the namespace of `model`."""
    found = containers(host)

    def namespace(name, kind):
        return host.run("readlink", f"/proc/{found[name]['State']['Pid']}/ns/{kind}", check=False).stdout

    return [name for name, kind in sharers.items() if not namespace(name, kind) == namespace("model", kind) != ""]


def test_followers_go_back_and_forward_with_their_provider(host, ansible):
    def model(**options):
        return entry("model", network_mode="none", ipc_mode="shareable", **options)

    run_role(ansible, [*FOLLOWERS, model()])
    host.run(f"{STRANGER} && docker exec stranger touch /kept/file")
    before = ids(host)

    run_role(ansible, [*FOLLOWERS, model(command=["sh", "-c", "sleep 2; exit 1"])], succeeds=False, min_uptime=60)
    assert (ids(host), astray(host)) == (before, [])

    wanted = [*FOLLOWERS, model(env={"V": "2"})]
    run_role(ansible, wanted)
    assert (set(ids(host)), astray(host)) == (set(before), [])
    assert host.run("docker exec stranger ls /kept").stdout == "file\n"
    assert not run_role(ansible, wanted).changed


def test_followers_come_back_from_maintenance_in_their_providers_namespace(host, ansible):
    ansible.rollout()
    run_role(ansible, [entry("model", "1G", network_mode="none"), *FOLLOWERS[:2]])

    ansible.rollout(mps_host_state="maintenance")
    assert not running(host)
    passed_over = ansible.deploy([entry("model", "2G"), entry("other")])
    assert ("maintenance" in passed_over.output, passed_over.changed) == (True, False)
    ansible.rollout()

    assert astray(host, {"front": "net", "tracer": "pid"}) == []


def test_a_replacement_takes_over_the_address_and_a_copy_stands_in_for_auto_remove(host, ansible):
    host.run("docker network create --internal --subnet 10.99.0.0/24 back")
    placed = {"networks": [{"name": "back", "ipv4_address": "10.99.0.9"}], "auto_remove": True, "volumes": ["/own"]}
    run_role(ansible, [entry("app", env={"V": "1"}, **placed)])
    run_role(ansible, [entry("app", env={"V": "2"}, **placed)])
    host.run("docker exec app touch /own/file")

    run = run_role(ansible, [entry("app", command=["sh", "-c", "exit 7"], **placed)], succeeds=False, min_uptime=60)

    assert "app exited at once with status 7" in run.output
    assert host.run("docker exec app sh -c 'echo $V; ls /own'").stdout == "2\nfile\n"
    assert containers(host)["app"]["NetworkSettings"]["Networks"]["back"]["IPAddress"] == "10.99.0.9"
    assert set(ids(host)) == {"app"}
