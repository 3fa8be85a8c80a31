"""Sound hosts that are slow, or whose software has moved on. None is refused, and nobody is paged."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from integration.health_steps import await_reason, await_recovery
from integration.rollouts import persistent_gpus
from testbed import WORKLOAD_IMAGE, gpu_uuid
from testbed.observe import await_status, daemon_pid, events, eventually

HELD_SERVER = """#!/bin/sh
LD_LIBRARY_PATH=/opt/nvidia/555 LD_PRELOAD=/srv/hold.so exec /opt/nvidia/555/nvidia-cuda-mps-server "$@"
"""


def announced(host):
    return [event["detail"]["overallStatus"] for event in events(host)]


def test_persistence_mode_is_turned_on_kept_and_restored(host, ansible):
    host.run(f"touch /run/testbed/persistent-{gpu_uuid(0)}")
    ansible.rollout(mps_host_gpus=[0])
    assert persistent_gpus(host) == [0, 1]

    host.run(f"rm /run/testbed/persistent-{gpu_uuid(1)}")
    assert ansible.rollout(mps_host_gpus=[0]).changed
    assert persistent_gpus(host) == [0, 1]

    ansible.playbook("gpushare.mps.remove")
    assert persistent_gpus(host) == [0]


def test_a_cold_driver_is_waited_for(host, ansible):
    ansible.rollout()
    # As when nvidia-persistenced is restarted. NVML now takes longer than a quick read and the unit's start may.
    host.set_nvml_fault("starts_slowly")
    host.run("rm /run/testbed/persistent-*; touch /run/gpushare-mps/trigger")
    await_reason(host, "slow to answer", "INITIALIZING")

    host.run("systemctl restart nvidia-mps")
    pid = daemon_pid(host)
    facts = ansible.module("gpushare.mps.mps_facts")[host.name]["ansible_facts"]["mps"]
    assert facts["unmet_conditions"] == []
    eventually(lambda: persistent_gpus(host) == [0, 1], "the daemon's unit to turn persistence mode on")
    await_recovery(host)
    assert (daemon_pid(host), announced(host)) == (pid, ["OK"])


def test_a_server_that_is_slow_to_start_is_no_wedge(host, ansible):
    host.write("/srv/hold.c", Path(__file__).with_name("held_server.c").read_text())
    host.run("gcc -shared -fPIC -o /srv/hold.so /srv/hold.c; touch /run/hold")
    host.write("/usr/sbin/nvidia-cuda-mps-server", HELD_SERVER, 0o755)
    ansible.rollout()
    pid = daemon_pid(host)
    pipes = ["--volume=/run/gpushare-mps/daemon/clients:/pipes:ro", "--env=CUDA_MPS_PIPE_DIRECTORY=/pipes"]
    host.run("docker", "run", "--detach", "--name=client", "--gpus=all", *pipes, WORKLOAD_IMAGE, "cuinit")
    await_reason(host, "server is starting", "INITIALIZING")

    with ThreadPoolExecutor(1) as pool:
        rollout = pool.submit(ansible.rollout)
        [probe] = ansible.module("gpushare.mps.mps_probe", retries=5).values()
        assert (probe["status"], rollout.done()) == ("INITIALIZING", False)
        host.run("docker rm --force client; rm /run/hold")
        assert not rollout.result().changed
    assert (daemon_pid(host), announced(host)) == (pid, ["OK"])


def test_the_daemon_and_the_reporter_outlive_the_rollouts_python(host, ansible):
    host.run("cp /usr/bin/python3 /usr/bin/python3.old")
    ansible.rollout("--extra-vars", "ansible_python_interpreter=/usr/bin/python3.old")
    host.run("rm /usr/bin/python3.old")
    host.reboot()
    await_recovery(host)
    host.run("systemctl stop nvidia-mps")
    await_status(host, "IMPAIRED")
    assert announced(host) == ["OK", "IMPAIRED"]
