"""What the tests of the role mps_workloads share."""

import json
from contextlib import contextmanager

from testbed.observe import containers, eventually
from testbed.plays import play

ROLE = {"ansible.builtin.import_role": {"name": "gpushare.mps.mps_workloads"}}
PARKED = ".gpushare-previous"


def settings(entries, **variables):
    named = {"containers": entries, "min_uptime": 0, **variables}
    return {f"mps_workloads_{name}": value for name, value in named.items()}


def run_role(ansible, entries, *options, succeeds=True, **variables):
    """The role alone, which costs less than the playbook around it."""
    return ansible.playbook(play(ROLE), *options, variables=settings(entries, **variables), succeeds=succeeds)


@contextmanager
def watching(host, ansible, entries):
    """A deploy that is watching the replacement of its first entry. It is killed on the host when the block ends."""
    name = entries[0]["name"]
    with ansible.start(play(ROLE), variables=settings(entries, min_uptime=3600)) as process:
        try:
            eventually(lambda: name + PARKED in ids(host) and name in running(host), "the replacement")
            yield
        finally:
            host.run("pkill", "-9", "--full", "--exact", "/usr/bin/python3", check=False)
            process.communicate()


def ids(host):
    return {name: details["Id"] for name, details in containers(host).items()}


def running(host):
    return {name for name, details in containers(host).items() if details["State"]["Running"]}


def promised(host):
    return sum(gpu["promisedMemoryInMiB"] for gpu in json.loads(host.run("mps-health gpus --json").stdout))


def pid_of(host, name):
    return containers(host)[name]["State"]["Pid"]
