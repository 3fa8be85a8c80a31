"""The daemon with a real server: the way in for clients, what the health checks read, draining and a crash."""

import signal
import subprocess
from unittest import SkipTest

from _mps import capability, config
from _mps.adapters import control
from _mps.deploy.entry import Limits
from _mps.health import inspection, probe, stability
from _mps.health.status import OK
from _mps.proof.dialogue import ClientError
from gpu.expect import raises
from gpu.rig import TIMEOUT, children, eventually, inventory

CAP = 2048


def test_a_client_works_through_the_restricted_directory(rig):
    client = rig.connect(Limits(CAP), kernels=True)
    client.ask("infer")
    assert client.pid in rig.listed()
    assert probe.probe(rig.pipes, TIMEOUT).status == OK


def test_a_client_needs_no_more_of_the_host_than_a_container_gets(rig):
    view = rig.root / "view"
    view.mkdir()
    mounts = [f"mount --bind -o ro {rig.pipes.clients} {view}", f"mount -t tmpfs none {rig.pipes.daemon}"]
    if not capability.needs_shared_shm(inventory().driver):
        mounts.append("mount -t tmpfs none /dev/shm")
    namespaces = ["unshare", "--mount", "--ipc", "--net", "--pid", "--kill-child"]
    wrapper = [*namespaces, "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
    if refusal := subprocess.run([*wrapper, "true"], capture_output=True, text=True, check=False).stderr:
        raise SkipTest(f"needs the right to make namespaces ({refusal.strip()})")

    client = rig.connect(Limits(CAP), kernels=True, pipe_directory=str(view), wrapper=wrapper)
    client.ask("infer")
    assert client.ask("allocate", CAP + 1) is None
    # Draining and the audit find a client's container by this pid.
    assert list(rig.listed()) == children(client.pid)


def test_two_users_are_clients_at_once(rig):
    if not rig.multiuser:
        raise SkipTest("needs root, and a driver with -multiuser-server")
    clients = [rig.connect(Limits(CAP), user=user) for user in (65534, None)]
    assert set(rig.listed()) == {client.pid for client in clients}
    for client in clients:
        assert client.ask("allocate", CAP // 2)
        assert client.ask("allocate", CAP + 1) is None


def test_the_health_checks_read_a_daemon_that_has_clients(rig):
    pids = {rig.connect(Limits(CAP, 50, "low")).pid for _ in range(2)}
    inside = inspection.inspect(config.Daemon(rig.pipes.daemon, [rig.gpu.uuid], False), TIMEOUT)
    assert inside.fault is None
    [server] = inside.servers
    assert set(inside.clients) == {control.Client(pid, server) for pid in pids}


def test_a_server_that_comes_up_ends_a_row_of_deaths(rig):
    start = rig.log.stat().st_size
    rig.connect(Limits(CAP))
    eventually(
        lambda: stability.count_deaths({"deaths": 2}, rig.log.read_bytes()[start:], 0)["deaths"] == 0,
        "the daemon to log that its server is ready",
    )


def test_a_client_under_load_is_drained_and_its_neighbour_computes_on(rig):
    victim, neighbour = (rig.connect(Limits(CAP), kernels=True) for _ in range(2))
    neighbour.ask("begin")
    # Longer than the daemon is given to answer, so the work cannot simply have ended.
    victim.ask("occupy", 1, 2 * TIMEOUT)
    before = rig.listed()

    assert control.terminate(rig.pipes.daemon, before[victim.pid], TIMEOUT) == "0"
    with raises(ClientError, "returned"):
        victim.ask("most_blocks_at_once")
    victim.process.kill()
    victim.process.wait()

    served = neighbour.ask("served")
    eventually(lambda: neighbour.ask("served") > served + 100, "the neighbour's next requests")
    neighbour.ask("finish")
    newcomer = rig.connect(Limits(CAP), kernels=True)
    newcomer.ask("infer")
    assert rig.listed()[newcomer.pid].server == before[neighbour.pid].server


def test_a_crash_takes_the_clients_and_new_ones_are_capped_after_the_restart(rig):
    old = rig.connect(Limits(CAP), kernels=True)
    old.ask("infer")
    rig.stop_daemon(signal.SIGKILL)
    rig.start_daemon()

    # An error, an exit and a hang all count: it does not carry on.
    with raises(ClientError):
        old.ask("infer")
    new = rig.connect(Limits(CAP), kernels=True)
    new.ask("infer")
    assert list(rig.listed()) == [new.pid]
    assert new.ask("allocate", CAP + 1) is None
