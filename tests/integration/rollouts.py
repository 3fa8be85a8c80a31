"""What the stories about hosts and the fleet share."""

import json
import re
import shlex

from integration.doc_examples import blocks
from testbed import Client, Server, gpu_uuid
from testbed.observe import containers

# Rollouts and the daemon's unit wake the reporter, so a shorter interval would only cost time.
# The scripted control binary is slow on a busy machine.
BRISK = {"mps_host_health_retry_delay": 0.2, "mps_host_health_timeout": 10}
FAILING_CHECK = [{"type": "DISK", "argv": ["sh", "-c", "echo the disk is full; exit 2"]}]
SERVER_PID = 4_000_000
# Python runs this at the start of each Ansible module, but not of the reporter, which skips site packages.
KILLER = """
import os, sys
def watch(event, arguments):
    if event in ("os.rename", "os.remove", "subprocess.Popen") and {text!r} in repr(arguments[:2]):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
"""


def deploy(ansible, *entries, **options):
    return ansible.deploy(entries, mps_workloads_min_uptime=0, **options)


def outcomes(run):
    """The summary's lines, as each host's outcome and remark."""
    lines = re.findall(r"^([\w-]+)  +([a-z]+(?: [a-z]+)?)(?:  +(.*))?$", run.output, re.MULTILINE)
    return {host: (outcome, remark) for host, outcome, remark in lines}


def type_command(ansible, heading, number, *options, **keywords):
    """Run a command line of docs/fleet.md, whose gpu-07 is the inventory's first host."""
    lines = [line for block in blocks("docs/fleet.md", heading, "console") for line in block.splitlines()]
    first = next(iter(json.loads(ansible.inventory.read_text())["all"]["hosts"]))
    typed = lines[number].removeprefix("$ ansible-playbook -i hosts ").replace("gpu-07", first)
    return ansible.playbook(*shlex.split(typed), *options, **keywords)


def run_killed(host, ansible, text, **variables):
    """A rollout whose module dies just before it writes, removes or runs something that holds this text."""
    hook = host.run("readlink -f /usr/lib/python3*/sitecustomize.py").stdout.strip()
    host.write(hook, KILLER.format(text=text))
    ansible.rollout(succeeds=False, **variables)
    host.write(hook, "")


def attach(host, name):
    """Make this container's process a client of the daemon."""
    pid = containers(host)[name]["State"]["Pid"]
    host.script_servers([Server(SERVER_PID, [Client(pid)])])
    return pid


def detach(host, name):
    """The client ends, and its container runs on. Without its server, a client that lived on would be a finding."""
    host.run("docker", "restart", name)
    host.script_servers(None)


def started_at(host):
    return {name: each["State"]["StartedAt"] for name, each in containers(host).items() if each["State"]["Running"]}


def compute_modes(host):
    files = [f"/run/testbed/compute-mode-{gpu_uuid(index)}" for index in range(2)]
    return [int(mode) for mode in host.run(f"for f in {' '.join(files)}; do cat $f || echo 0; done").stdout.split()]


def persistent_gpus(host):
    return [index for index in range(2) if host.exists(f"/run/testbed/persistent-{gpu_uuid(index)}")]


def footprint(host):
    """Every path, mount and unit where the collection could leave something."""
    script = """
        find /etc /usr/local /srv /tmp /var/lib /var/log /run -xdev \\( -path /var/lib/docker -o -path /run/docker \\
            -o -path /var/lib/containerd -o -path /run/containerd -o -path /run/systemd -o -path /run/testbed \\
            -o -path /var/lib/testbed -o -path /var/log/journal -o -path /run/log -o -path /run/mount \\) -prune \\
            -o -print
        grep mps /proc/mounts
        systemctl list-units --all --plain --no-legend '*mps*'
        pgrep --list-name nvidia-cuda
    """
    return set(host.run(script, check=False).stdout.splitlines())


def reaches_mps(host, name):
    """The real server then dies for want of a GPU, which makes the host IMPAIRED: do this last."""
    return host.run("docker", "exec", name, "cuinit", check=False).stdout.strip() == "805"
