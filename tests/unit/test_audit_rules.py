"""When the audit has a finding, and when it has none, by tables."""

import pytest

from _mps.adapters.docker_types import Access, Container, RestartPolicy
from _mps.adapters.nvml import Gpu, GpuProcess, Inventory
from _mps.audit import findings, services, users
from _mps.audit.findings import Found
from _mps.audit.services import Crashes
from _mps.audit.users import Users
from _mps.ledger import holders
from _mps.ledger.accounts import Account, Holding, Usage
from _mps.ledger.share import DEDICATED, NVIDIA_MPS, Share

GPUS = [Gpu(n, f"GPU-{n}", "L4", n, 1000, False, False, 0, []) for n in range(2)]


def account(shares, outsiders=()):
    held = [Holding(f"app{n}", Share("app", mode, ("GPU-0",), *size)) for n, (mode, *size) in enumerate(shares)]
    return Account(GPUS[0], held, list(outsiders))


@pytest.mark.parametrize(
    ("process", "attached", "kinds"),
    [
        (GpuProcess(7, 100, True), ([7], [1], {7: 1}), []),
        (GpuProcess(7, 100, False), ([7], [1], {}), []),
        (GpuProcess(7, 1124, True), ([7], [1], {7: 1}), []),
        (GpuProcess(7, 1125, True), ([7], [1], {7: 1}), ["OVERRUN"]),
        (GpuProcess(7, 100, False), ([], [1], {}), ["ESCAPED"]),
        (GpuProcess(7, 100, False), (None, None, {}), ["ESCAPED"]),
        (GpuProcess(7, 100, True), (None, None, {7: 1}), []),
        (GpuProcess(7, 100, True), ([], [], {}), ["SERVER_LOST"]),
        (GpuProcess(7, 100, False, only_draws=True), ([], [1], {}), []),
        (GpuProcess(7, 1125, False, only_draws=True), ([], [1], {}), ["OVERRUN"]),
        (None, ([], [2], {7: 1}), ["SERVER_LOST"]),
        (None, ([], [1], {7: 1}), []),
    ],
)
def test_a_clients_use_of_the_gpu(process, attached, kinds):
    usage = [Usage("GPU-0", process, "id", False)] if process else []
    share = Share("app", NVIDIA_MPS, ("GPU-0",), 50, 2)
    assert list(findings.judge(share, usage, list(attached[2]), findings.Attachments(*attached))) == kinds


@pytest.mark.parametrize(
    ("mode", "promised", "used", "said"),
    [
        (NVIDIA_MPS, "GPU-0", "GPU-0", None),
        (DEDICATED, "GPU-1", "GPU-1", None),
        (NVIDIA_MPS, "GPU-1", "GPU-1", "it is on GPU 1 (L4), which the MPS daemon does not serve"),
        (DEDICATED, "GPU-2", None, "its GPU GPU-2 is gone"),
        (DEDICATED, "GPU-0", "GPU-1", "it uses GPU 1 (L4), which is outside its share"),
    ],
)
def test_a_container_that_is_not_where_its_share_is(mode, promised, used, said):
    usage = [Usage(used, GpuProcess(7, 1, False), "id", False)] if used else []
    found = findings.misplaced(Share("app", mode, (promised,)), usage, Inventory("555", GPUS, 0, None, 2), ["GPU-0"])
    assert [reason.partition(";")[0] for reason in found] == [said] * bool(said)


@pytest.mark.parametrize(
    ("shares", "said"),
    [
        ([(NVIDIA_MPS, 250, 2), (NVIDIA_MPS, 500, 1)], ""),
        ([(NVIDIA_MPS, 251, 2), (NVIDIA_MPS, 500, 1)], "GPU 0 (L4) has 2 MiB less than was promised to app0, app1"),
        ([(DEDICATED, 0, 0)], ""),
        ([(DEDICATED, 0, 0), (NVIDIA_MPS, 1, 1)], "GPU 0 (L4) was promised whole, but is shared by app0, app1"),
    ],
)
def test_an_overcommitted_gpu(shares, said):
    assert (findings.overcommitted(account(shares)) or "").partition(";")[0] == said


def outsider(name, mib, container=None, **kind):
    return holders.use_of("GPU-0", GpuProcess(mib, mib, False, **kind), container, name)


DISPLAY, SERVER = outsider("Xorg", 10, only_draws=True), outsider("nvidia-cuda-mps", 30)


@pytest.mark.parametrize(
    ("shares", "outsiders", "claimants", "blamed"),
    [
        ([], [outsider("job", 900)], ["id"], []),
        ([(NVIDIA_MPS, 600, 1)], [outsider("job", 70), DISPLAY, SERVER], [], []),
        ([(NVIDIA_MPS, 600, 1)], [outsider("job", 71), DISPLAY, SERVER], [], ["* the process job"]),
        ([(NVIDIA_MPS, 600, 1)], [outsider("a", 250, "id"), outsider("bb", 250, "id"), DISPLAY], [], ["other it"]),
        ([(NVIDIA_MPS, 600, 1)], [], ["id"], ["other it"]),
        ([(NVIDIA_MPS, 600, 1)], [outsider("job", 900, "id"), DISPLAY], ["id"], ["other it"]),
        ([(NVIDIA_MPS, 600, 2)], [DISPLAY], [], []),
        ([(NVIDIA_MPS, 1000, 1)], [DISPLAY, SERVER], [], []),
        ([(NVIDIA_MPS, 1000, 1)], [outsider("game", 513, only_draws=True), DISPLAY], [], ["* the process game"]),
        ([(NVIDIA_MPS, 600, 1)], [outsider("job", 200), outsider("job", 201)], [], ["* the process job"]),
        ([(NVIDIA_MPS, 600, 1)], [outsider("nvidia-cuda-mps", 300, "id"), SERVER], [], ["other it"]),
        ([(DEDICATED, 0, 0)], [DISPLAY, SERVER], [], []),
        ([(DEDICATED, 0, 0)], [outsider("game", 1014, only_draws=True), DISPLAY], [], []),
        ([(DEDICATED, 0, 0)], [outsider("game", 1015, only_draws=True), DISPLAY], [], ["* the process game"]),
        ([(DEDICATED, 0, 0)], [outsider("job", 1), DISPLAY], [], ["* the process job"]),
    ],
)
def test_only_an_outsider_that_takes_promised_memory_is_an_intruder(shares, outsiders, claimants, blamed):
    found = findings.intruders(account(shares, outsiders), claimants, {"id": "other"})
    assert [f"{name} {reason.partition(' has no share')[0]}" for name, reason in found] == blamed


def container(status, policy="no", **fields):
    return Container("id", "app", status, restart_policy=RestartPolicy(policy), **{"started_at": 1.0, **fields})


@pytest.mark.parametrize(
    ("found", "state", "kinds"),
    [
        (container("running", health="starting"), "started", []),
        (container("running", health="unhealthy"), "present", ["UNHEALTHY"]),
        (container("paused"), "started", ["DOWN"]),
        (container("exited", "always"), "started", ["DOWN"]),
        (container("exited", exit_code=3), "healthy", ["DOWN"]),
        (container("exited", "on-failure", exit_code=3), None, ["DOWN"]),
        (container("exited", "always", error="no such device"), None, ["DOWN"]),
        (container("created", started_at=0.0), "started", ["DOWN"]),
        (container("exited"), "started", []),
        (container("exited", "on-failure"), "started", []),
        (container("exited", exit_code=3, auto_remove=True), "started", []),
        (container("exited", "always", exit_code=137, health="unhealthy"), "stopped", []),
        (container("exited", "unless-stopped", exit_code=143), None, []),
        (container("exited", exit_code=143), None, []),
        (container("exited", exit_code=137), None, []),
        (container("exited", exit_code=137, oom_killed=True), None, ["DOWN"]),
        (container("exited", exit_code=143), "started", ["DOWN"]),
        (container("created", started_at=0.0), "present", []),
        (container("created", started_at=0.0), None, []),
    ],
)
def test_a_container_that_should_run(found, state, kinds):
    assert list(services.judge(found, state, Crashes())) == kinds


@pytest.mark.parametrize(
    ("looks", "down"),
    [
        pytest.param([(1, 100, 101)], False, id="one crash"),
        pytest.param([(5, 100, 101)], True, id="a fast loop"),
        pytest.param([(5, 100, 101), (5, 100, 130)], False, id="a loop that has ended"),
        pytest.param([(1, 100, 130), (2, 160, 190)], True, id="a slow loop"),
        pytest.param([(1, 100, 130), (2, 5000, 5001)], False, id="two crashes far apart"),
        pytest.param([(9, 100, 9000)], False, id="crashes of long ago"),
        pytest.param([(5, 100, 101), (1, 110, 111)], False, id="one crash after a start by hand"),
    ],
)
def test_a_container_that_keeps_restarting(looks, down):
    crashes = Crashes()
    for count, started_at, now in looks:
        found = container("running", "always", restart_count=count, started_at=started_at)
        crashes = crashes.after(found, now)
    assert list(services.judge(found, "started", crashes)) == ["DOWN"] * down


def uids(*numbers, certain=False):
    return Users(frozenset(numbers), certain)


@pytest.mark.parametrize(
    ("containers", "served", "hanging"),
    [
        ({"a": uids(0), "b": uids(1000)}, None, ["b"]),
        ({"a": uids(0), "b": uids(1000)}, 1000, ["a"]),
        ({"a": uids(0), "b": uids(1000), "c": uids(1000)}, None, ["a"]),
        ({"a": uids(0), "b": uids(0, 33)}, 0, []),
        ({"a": uids(0, 1000), "b": uids(1000, certain=True)}, None, []),
        ({"a": uids(0, 1000, certain=True)}, 0, ["a"]),
    ],
)
def test_a_second_user_would_hang(containers, served, hanging):
    assert list(users.waiting(containers, served)) == hanging


@pytest.mark.parametrize(("seen", "serves"), [("app", False), ("other", True)])
def test_a_container_does_not_serve_while_anything_is_seen_of_it(seen, serves):
    assert services.serving([container("running")], [Found(seen, "SERVER_LOST", "")]) == {"app": serves}


@pytest.mark.parametrize(("name", "same"), [("app", True), ("*", False)])
def test_findings_without_a_container_are_told_apart_by_their_reasons(name, same):
    assert (Found(name, "INTRUDER", "one").key == Found(name, "INTRUDER", "another").key) == same


@pytest.mark.parametrize(("mib", "unused"), [(1024, True), (1025, False)])
def test_a_gpu_is_not_given_whole_where_that_would_make_an_intruder(mib, unused):
    assert account([], [outsider("game", mib, only_draws=True)]).is_unused == unused


@pytest.mark.parametrize(
    ("name", "auto_remove", "transient"),
    [
        ("gpushare-mps-verify-GPU-0", True, True),
        ("gpushare-mps-verify-mine", False, False),
        ("app.gpushare-next", False, True),
        ("app", True, False),
    ],
)
def test_the_audit_passes_over_the_containers_of_a_change_or_a_proof(name, auto_remove, transient):
    labels = Share(name, NVIDIA_MPS, ("GPU-0",), 1, 1).labels()
    assert holders.Container("id", name, "running", labels, auto_remove=auto_remove).is_transient == transient


@pytest.mark.parametrize(
    ("policy", "fields", "holds"),
    [
        (("no",), {"exit_code": 1}, False),
        (("always",), {}, True),
        (("unless-stopped",), {"exit_code": 143}, False),
        (("unless-stopped",), {"exit_code": 128, "error": "no such device"}, True),
        (("on-failure",), {}, False),
        (("on-failure",), {"exit_code": 143}, True),
        (("on-failure", 3), {"exit_code": 1, "restart_count": 3}, False),
    ],
)
def test_an_exited_stranger_holds_its_gpu_if_docker_would_start_it_at_the_next_boot(policy, fields, holds):
    access = Access(devices=("/dev/nvidia0",))
    stranger = holders.Container("id", "app", "exited", restart_policy=RestartPolicy(*policy), access=access, **fields)
    assert bool(holders.holdings([stranger], Inventory("555", GPUS, 0, None, 2))) == holds
