"""Entries reach docker_container as they were meant, and their secrets reach nobody else."""

import textwrap

from integration.deploying import ROLE, ids, run_role, settings
from testbed.observe import containers, env_of
from testbed.plays import entry, play


def test_secrets_stay_out_of_the_output_and_braces_arrive_as_text(host, ansible):
    ansible.rollout()
    host.write("/etc/app.env", "FILED=hush-filed\n")
    listed = ansible.directory / "containers.yml"

    def deploy(secret, *options, command="idle", succeeds=True):
        text = f"""
            mps_workloads_min_uptime: {0 if succeeds else 30}
            mps_workloads_containers:
              - name: app
                image: testbed/cuda:1
                command: {command}
                mps: {{memory: 1G}}
                env_file: /etc/app.env
                env: {{TOKEN: hush-{secret}, PROMPT: !unsafe '{{{{ 6 * 7 }}}} {{% raw'}}
                labels: {{format: !unsafe '{{{{.Name}}}}'}}
        """
        listed.write_text(textwrap.dedent(text))
        run = ansible.playbook("gpushare.mps.deploy", "-e", f"@{listed}", *options, succeeds=succeeds)
        assert "hush" not in run.output
        assert "WARNING" not in run.output
        return run

    deploy("first")
    app = containers(host)["app"]
    assert env_of(app)["PROMPT"] == "{{ 6 * 7 }} {% raw"
    assert app["Config"]["Labels"]["format"] == "{{.Name}}"
    assert "TOKEN=(new)" in deploy("second", "--check", "--diff").output
    assert ids(host) == {"app": app["Id"]}
    failed = deploy("third", "--diff", "-vvv", command="[sh, -c, 'echo $TOKEN $FILED is wrong; false']", succeeds=False)
    assert "******** ******** is wrong" in failed.output
    ansible.module("gpushare.mps.mps_container_plan", containers=[entry("own", 512, env={"TOKEN": "hush-planned"})])
    assert "hush" not in host.run("journalctl --all --output=export").stdout


def test_a_job_runs_to_its_end_before_the_next_entry_and_a_bad_status_fails_the_host(host, ansible):
    def job(script):
        return entry("job", command=["sh", "-c", script], detach=False, cleanup=True, volumes=["/srv/out:/out"])

    after = entry("after", command=["test", "-e", "/out/done"], detach=False, volumes=["/srv/out:/out"])
    run_role(ansible, [job("sleep 1; touch /out/done"), after])
    assert {name: each["State"]["Status"] for name, each in containers(host).items()} == {"after": "exited"}

    assert "job ended with status 3" in run_role(ansible, [job("exit 3")], succeeds=False).output


def test_module_defaults_apply_and_a_hex_name_is_no_id(host, ansible):
    ansible.rollout()
    bystander = host.run("docker run --detach --name bystander testbed/cuda:1").stdout.strip()
    first, second = bystander[:6], bystander[:8]
    entries = [{"name": first, "mps": {"memory": 512}}, {"name": second, "state": "absent"}]

    def deploy(policy, group, succeeds=True):
        defaults = {
            "group/community.docker.docker": group,
            "community.docker.docker_container": {"image": "{{ 'testbed/cuda' }}:1", "restart_policy": policy},
        }
        return ansible.playbook(play(ROLE, module_defaults=defaults), variables=settings(entries), succeeds=succeeds)

    deploy("always", {"timeout": 90})
    assert deploy("on-failure", {"timeout": 90}).changed

    found = containers(host)
    assert set(found) == {"bystander", first}
    assert found["bystander"]["Id"] == bystander
    assert found[first]["HostConfig"]["RestartPolicy"]["Name"] == "on-failure"
    assert "1.999" in deploy("on-failure", {"api_version": "1.999"}, succeeds=False).output


def test_a_check_before_the_rollout_and_a_host_without_gpus(start_host, controller_for):
    fresh, bare = start_host(), start_host(gpus=[])
    entries = [entry("app", 512), entry("proxy")]

    checked = run_role(controller_for(fresh), entries, "--check")
    refused = run_role(controller_for(bare), entries, succeeds=False)

    assert "app: created, 512 MiB on GPU 0" in checked.output
    assert not containers(fresh)
    assert not fresh.exists("/run/gpushare-mps")
    assert "app was refused" in refused.output
    assert set(containers(bare)) == {"proxy"}


def test_an_entry_pauses_its_container_and_lets_it_go_on(host, ansible):
    try:
        run_role(ansible, [entry("app", paused=True)])
        assert containers(host)["app"]["State"]["Paused"]
        assert "app: updated" in run_role(ansible, [entry("app", paused=False)]).output
        assert not containers(host)["app"]["State"]["Paused"]
    finally:
        # A test host with a frozen process cannot be removed.
        host.run("docker unpause app", check=False)
