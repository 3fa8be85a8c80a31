"""The role skips docker_container where it would change nothing, and must end as a plain loop does."""

from integration.deploying import ROLE, ids, run_role, settings
from testbed import WORKLOAD_IMAGE
from testbed.observe import containers, env_of, eventually
from testbed.plays import entry, play

REMOTE = "localhost:5000/app:1"
REGISTRY = "version: 0.1\nstorage: {filesystem: {rootdirectory: /srv/registry}}\nhttp: {addr: '127.0.0.1:5000'}\n"
LOOP = {
    "community.docker.docker_container": {
        key: f"{{{{ item.{key} | default(omit) }}}}"
        for key in ("name", "image", "restart_policy", "cpu_shares", "env_file", "pull", "paused", "network_mode")
    },
    "loop": "{{ loop_entries }}",
}


def new_image(host, tag, version):
    host.run("docker", "import", '--change=CMD ["idle"]', f"--change=ENV V={version}", "/opt/testbed/workload.tar", tag)


def start_registry(host):
    host.write("/etc/registry.yml", REGISTRY)
    host.run("systemd-run --unit=registry docker-registry serve /etc/registry.yml")


def publish(host, version):
    new_image(host, REMOTE, version)
    eventually(lambda: host.run("docker", "push", REMOTE, check=False).returncode == 0, "the registry")


def end_alike(host, ansible, cases, disturb):
    """Runs each case through the role and through the loop, before and after a disturbance."""

    def listed(side, memory):
        return [
            entry(f"{side}-{case}", memory, **{k: v.format(side) if isinstance(v, str) else v for k, v in own.items()})
            for case, own in cases.items()
        ]

    def outcome(side, case):
        details = after[f"{side}-{case}"]
        return {
            "replaced": details["Id"] != before[f"{side}-{case}"],
            "status": details["State"]["Status"],
            "image": details["Image"],
            "V": env_of(details).get("V"),
            **{key: details["HostConfig"][key] for key in ("CpuShares", "RestartPolicy")},
        }

    entries = listed("role", 512)
    variables = {**settings(entries), "loop_entries": listed("loop", None)}
    ansible.playbook(play(ROLE, LOOP), variables=variables)
    before = ids(host)
    disturb()
    ansible.playbook(play(ROLE, LOOP), variables=variables)
    after = containers(host)
    outcomes = {case: outcome("role", case) for case in cases}
    assert outcomes == {case: outcome("loop", case) for case in cases}
    return entries, outcomes


def test_disturbed_containers_end_as_with_a_loop_and_then_need_one_module_run(host, ansible):
    ansible.rollout()
    new_image(host, "moving:1", 1)
    host.write("/etc/app.env", "V=1\n")
    cases = {
        "stopped": {},
        "removed": {},
        "paused": {"paused": False},
        "updated": {"cpu_shares": 512, "restart_policy": "unless-stopped"},
        "tag": {"image": "moving:1"},
        "file": {"env_file": "/etc/app.env"},
        "sidecar": {"network_mode": "container:{}-tag"},
    }

    def disturb():
        for command, case in [
            ("stop", "stopped"),
            ("rm --force", "removed"),
            ("pause", "paused"),
            ("update --cpu-shares 2 --restart no", "updated"),
        ]:
            host.run(f"docker {command} role-{case} loop-{case}")
        new_image(host, "moving:1", 2)
        host.write("/etc/app.env", "V=2\n")

    entries, outcomes = end_alike(host, ansible, cases, disturb)

    assert {case for case, outcome in outcomes.items() if outcome["replaced"]} == {"removed", "tag", "file", "sidecar"}
    assert outcomes["updated"]["CpuShares"] == 512
    again = ansible.deploy(entries, "-vvv")
    assert not again.changed
    assert again.output.count("Using module file") == 1


def test_pull_always_follows_the_registry_and_a_missing_image_touches_nothing(host, ansible):
    ansible.rollout()
    start_registry(host)
    publish(host, 1)
    host.run("docker", "rmi", REMOTE)

    def disturb():
        host.run("docker", "tag", REMOTE, "before:1")
        publish(host, 2)
        host.run("docker", "tag", "before:1", REMOTE)

    entries, outcomes = end_alike(host, ansible, {"pull": {"image": REMOTE, "pull": "always"}}, disturb)

    assert outcomes["pull"]["V"] == "2"
    assert not run_role(ansible, entries).changed
    before = containers(host)["role-pull"]["State"]
    wanted = [entry("role-pull", 512, image=WORKLOAD_IMAGE), entry("other", 512, image="localhost:5000/none:1")]
    assert "localhost:5000/none:1 could not be pulled" in run_role(ansible, wanted, succeeds=False).output
    assert containers(host)["role-pull"]["State"] == before


def test_an_image_that_is_pinned_by_tag_and_digest_needs_no_registry(host, ansible):
    ansible.rollout()
    start_registry(host)
    publish(host, 1)
    digest = host.run("docker", "inspect", "--format={{index .RepoDigests 0}}", REMOTE).stdout.strip().partition("@")[2]
    host.run("systemctl stop registry")

    run_role(ansible, [entry("app", 512, image=f"{REMOTE}@{digest}")])

    assert env_of(containers(host)["app"])["V"] == "1"


def test_an_update_in_place_keeps_its_container_although_a_job_before_it_moves_the_tag(host, ansible):
    new_image(host, "moving:1", 1)
    new_image(host, "moving:2", 2)
    host.run("docker network create --internal first && docker network create --internal second")
    app = entry("app", image="moving:1", networks=[{"name": "first"}])
    run_role(ansible, [app])
    before = ids(host)["app"]
    wait = "touch /out/waiting; until test -e /out/go; do sleep 0.1; done; mkdir /out/made"
    job = entry("job", command=["sh", "-c", wait], detach=False, volumes=["/srv/out:/out"])
    later = entry("later", mounts=[{"type": "bind", "source": "/srv/out/made", "target": "/made"}])
    tuned = {**app, "restart_policy": "always", "networks": [{"name": "first"}, {"name": "second"}]}

    with ansible.start(play(ROLE), variables=settings([job, later, tuned])) as process:
        eventually(lambda: host.exists("/srv/out/waiting"), "the job")
        host.run("docker tag moving:2 moving:1 && touch /srv/out/go")
        output = process.communicate()[0]

    assert process.returncode == 0, output
    after = containers(host)["app"]
    assert (after["Id"], after["HostConfig"]["RestartPolicy"]["Name"]) == (before, "always")
    assert set(after["NetworkSettings"]["Networks"]) == {"first", "second"}
