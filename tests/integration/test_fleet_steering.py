"""The manual's ways of keeping work off impaired hosts."""

import json

from integration.doc_examples import blocks, example
from integration.rollouts import BRISK
from testbed import Gpu
from testbed.observe import await_status, containers, eventually
from testbed.plays import entry

PAGE = "docs/fleet.md"
# Test hosts have no network between them, so their services listen in a directory that they share.
SERVICE = """
import http.server, socket, socketserver
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + socket.gethostname().encode())
socketserver.UnixStreamServer(f"/srv/wire/{socket.gethostname()}", Handler).serve_forever()
"""
SCONTROL = """#!/bin/sh
case $1 in
show) echo "NodeName=$3"; cat /run/slurm-reason 2>/dev/null; echo "$3" >>/run/slurm-looks ;;
update) echo "$*" >>/run/slurm-updates; echo "$4" >/run/slurm-reason ;;
esac
"""


def test_haproxy_and_jobs_follow_the_fleets_health(start_host, controller_for, tmp_path):
    wire = {tmp_path: "/srv/wire"}
    small, large = start_host("a", mounts=wire), start_host("b", mounts=wire, gpus=[Gpu(total_mib=46068)])
    balancer = start_host("balancer", gpus=[], mounts=wire)
    balancer.run("apt-get install --yes --quiet haproxy && systemctl start haproxy")
    for host in (small, large):
        host.run("systemd-run", "python3", "-c", SERVICE)
    ansible = controller_for(small, large, balancer)
    groups = {
        "gpu": {"hosts": {host.name: {"whisper_address": f"unix@/srv/wire/{host.name}"} for host in (small, large)}},
        "balancers": {"hosts": {balancer.name: {}}},
    }
    ansible.inventory.write_text(json.dumps({**json.loads(ansible.inventory.read_text()), **groups}))
    (ansible.directory / "haproxy.cfg.j2").write_text(blocks(PAGE, "Fill a load balancer", "jinja")[0])
    ansible.rollout(mps_hosts="gpu", mps_batch=2, **BRISK)
    ansible.deploy([entry("whisper", 512)], mps_hosts="gpu", mps_batch=2, mps_workloads_min_uptime=0)

    def steer_to(*hosts):
        def answering():
            requests = "for _ in $(seq 8); do busybox wget -qO- http://127.0.0.1:8080/; echo; done"
            return set(balancer.run(requests, check=False).stdout.splitlines())

        ansible.playbook(example(PAGE, "Fill a load balancer"))
        eventually(lambda: answering() == {host.name for host in hosts}, f"requests to reach only {hosts}")

    steer_to(small, large)
    large.run("systemctl stop nvidia-mps")
    await_status(large, "IMPAIRED")
    steer_to(small)
    large.run("systemctl start nvidia-mps")
    await_status(large, "OK")
    steer_to(small, large)

    ansible.playbook(example(PAGE, "Aim a job"), variables={"mps_workloads_min_uptime": 0})
    assert (list(containers(small)), list(containers(large))) == (["whisper"], ["transcribe", "whisper"])


def test_consul_nagios_and_slurm_hear_of_an_impaired_host(host, ansible):
    consul = json.loads(blocks(PAGE, "Consul and Nagios", "json")[0])["service"]["check"]["args"]
    nagios = blocks(PAGE, "Consul and Nagios", "ini")[0].partition("=")[2]
    settings = example(PAGE, "Drain a Slurm node")
    host.write(settings["mps_host_sinks"][0]["argv"][0], blocks(PAGE, "Drain a Slurm node", "python")[0], 0o755)
    host.write("/usr/bin/scontrol", SCONTROL, 0o755)
    ansible.rollout(**settings, **BRISK)

    def lines(name):
        return host.run("cat", f"/run/slurm-{name}", check=False).stdout.splitlines()

    def turn(verb, wanted):
        """The monitors' exit statuses, once the sink has dealt with the change."""
        host.run("systemctl", verb, "nvidia-mps")
        await_status(host, wanted)
        eventually(lambda: "sink " not in host.run("mps-health status", check=False).stdout, "the delivery")
        return [host.run(*command, user="nobody", check=False).returncode for command in (consul, [nagios])]

    assert turn("stop", "IMPAIRED") == [2, 2]
    assert lines("updates")[0].startswith(f"update NodeName={host.name} State=DRAIN Reason=mps: mps control daemon")
    assert turn("start", "OK") == [0, 0]
    assert lines("updates")[-1] == f"update NodeName={host.name} State=RESUME"

    host.write("/run/slurm-reason", "Reason=new fans\n")
    updates, looks = lines("updates"), len(lines("looks"))
    turn("stop", "IMPAIRED")
    turn("start", "OK")
    assert len(lines("looks")) >= looks + 2
    assert lines("updates") == updates
