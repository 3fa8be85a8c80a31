"""The audit's rules on what NVML and the daemon really say. A list of processes stands for a container."""

import signal
from pathlib import Path
from unittest import SkipTest

from _mps.adapters import control
from _mps.audit import findings
from _mps.deploy.entry import Limits
from _mps.ledger import accounts, holders
from _mps.ledger.share import NVIDIA_MPS, Share
from gpu.expect import near
from gpu.rig import TIMEOUT, inventory

CAP = 2048
# The kernel's fixed name for the first pid namespace.
HOST_PIDS = "pid:[4026531836]"


def need_our_pids_in_nvml(rig):
    """Inside a container, NVML may report the host's pids or none."""
    if str(Path("/proc/self/ns/pid").readlink()) != HOST_PIDS:
        client = rig.connect(None)
        pids = [process.pid for process in rig.look().processes]
        client.close()
        if client.pid not in pids:
            raise SkipTest("NVML does not report the pids of this pid namespace; run on the host, or with --pid=host")


def audit(rig, container, remembered=None):
    """The kinds of finding for a container that has booked one process."""
    pids = {client.pid for client in container}
    usage = [use for use in holders.usage(inventory()) if use.process.pid in pids]
    rig.note(usage)
    now = rig.listed()
    ever = {pid: client.server for pid, client in {**(remembered or {}), **now}.items()}
    servers = control.parse_pids(control.ask(rig.pipes.daemon, ["get_server_list"], TIMEOUT).lines[0])
    share = Share("test", NVIDIA_MPS, (rig.gpu.uuid,), CAP, 1)
    return set(findings.judge(share, usage, pids & set(ever), findings.Attachments(set(now), servers, ever)))


def test_nvml_tells_clients_from_other_processes_and_charges_each_its_own(rig):
    need_our_pids_in_nvml(rig)
    client, outsider = rig.connect(Limits(CAP)), rig.connect(None)
    before = {process.pid: process for process in rig.look().processes}
    client.ask("allocate", 512)
    after = {process.pid: process for process in rig.look().processes}
    assert after[client.pid].is_mps_client
    assert not after[outsider.pid].is_mps_client
    assert near(after[client.pid].used_mib - before[client.pid].used_mib, 512, 4)


def test_the_server_is_recognised_and_not_charged_for_its_clients(rig):
    need_our_pids_in_nvml(rig)
    client = rig.connect(Limits(CAP))
    client.ask("fill")
    others = [use for use in holders.usage(inventory()) if use.process.pid != client.pid]
    [account] = accounts.accounts([rig.look()], [], others)
    assert account.is_unused, account.outsiders
    assert account.outside_mib < CAP // 2


def test_one_process_at_its_cap_is_no_finding_and_two_are_an_overrun(rig):
    need_our_pids_in_nvml(rig)
    first, second = (rig.connect(Limits(CAP)) for _ in range(2))
    for client in (first, second):
        client.ask("fill")
    assert audit(rig, [first]) == set()
    assert audit(rig, [first, second]) == {findings.OVERRUN}


def test_a_process_that_started_without_the_daemon_has_escaped(rig):
    need_our_pids_in_nvml(rig)
    rig.stop_daemon()
    client = rig.connect(Limits(CAP))
    rig.start_daemon()
    assert audit(rig, [client]) == {findings.ESCAPED}


def test_a_client_of_a_crashed_daemon_has_lost_its_server(rig):
    need_our_pids_in_nvml(rig)
    client = rig.connect(Limits(CAP))
    remembered = rig.listed()
    rig.stop_daemon(signal.SIGKILL)
    rig.start_daemon()
    if client.process.poll() is not None:
        raise SkipTest("this driver ends a client with its server, which leaves nothing to find")
    assert audit(rig, [client], remembered) == {findings.SERVER_LOST}
