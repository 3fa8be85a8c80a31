"""The variables that the collection renders do limit a client, and the ledger's sums hold."""

from contextlib import closing, contextmanager
from unittest import SkipTest

from _mps import capability
from _mps.deploy.entry import PRIORITIES, Limits
from _mps.deploy.limits import MEMORY_LIMIT
from _mps.errors import MpsError
from _mps.ledger import accounts, holders
from _mps.proof import steps
from gpu.expect import near, raises
from gpu.rig import inventory

CAP = 2048
# The driver hands out memory in pages of 2 MiB.
ROUNDING = 4
ROOM_FOR_A_CONTEXT = 768


def test_the_cap_grants_what_is_under_it_and_refuses_what_is_above(rig):
    capped, roomier = rig.connect(Limits(CAP)), rig.connect(Limits(2 * CAP))
    assert capped.ask("allocate", CAP + 1) is None
    assert capped.ask("allocate", CAP // 2)
    assert capped.ask("allocate", CAP // 2 + 1) is None
    assert roomier.ask("allocate", CAP + 1)


def test_the_cap_is_per_process_and_in_binary_units(rig):
    first, twin, larger = (rig.connect(Limits(cap)) for cap in (CAP, CAP, CAP + 1024))
    got = first.ask("fill")
    assert CAP // 2 < got <= CAP
    assert near(twin.ask("fill"), got, ROUNDING)
    assert near(larger.ask("fill"), got + 1024, ROUNDING)


def test_device_0_in_the_cap_is_the_clients_own_gpu(rig):
    if len(rig.gpus) < 2:
        raise SkipTest("needs two idle GPUs")
    client = rig.connect(Limits(CAP))
    assert client.ask("allocate", CAP + 1) is None
    assert client.ask("allocate", CAP // 2)


def test_an_entry_for_a_gpu_that_the_client_does_not_see_drops_the_cap(rig):
    wrapper = ["env", f"{MEMORY_LIMIT}=0={CAP}M,1={CAP}M"]
    assert rig.connect(Limits(CAP), wrapper=wrapper).ask("allocate", CAP + 1)


def test_a_capped_client_still_sees_the_whole_gpu(rig):
    assert near(rig.connect(Limits(CAP)).ask("total_mib") / rig.gpu.total_mib, 1, 0.01)


def test_the_compute_ceiling_lowers_the_multiprocessors_seen_and_used(rig):
    full, quarter = (rig.connect(Limits(CAP, percent), kernels=True) for percent in (None, 25))
    count = full.ask("multiprocessors")
    # The driver rounds to whole groups of multiprocessors.
    assert near(quarter.ask("multiprocessors") / count, 0.25, 0.1)
    peaks = []
    for client in (full, quarter):
        client.ask("occupy", 4 * count, 0.02)
        peaks.append(client.ask("most_blocks_at_once"))
    assert near(peaks[1] / peaks[0], 0.25, 0.1)


def test_a_priority_is_accepted_and_leaves_the_cap_in_force(rig):
    for priority in PRIORITIES:
        client = rig.connect(Limits(CAP, priority=priority), kernels=True)
        client.ask("infer")
        assert client.pid in rig.listed()
        assert client.ask("allocate", CAP + 1) is None


def test_without_a_daemon_a_client_runs_with_no_limit_and_no_error(rig):
    rig.stop_daemon()
    assert rig.connect(Limits(CAP)).ask("allocate", CAP + 1)


def test_a_gpu_booked_to_its_last_mib_gives_each_client_its_share(rig):
    fill_as_the_ledger_allows(rig, 4, None)


def test_a_gpu_booked_to_its_last_client_gives_each_client_its_share(rig):
    fill_as_the_ledger_allows(rig, capability.max_clients(inventory().driver), 10)


def fill_as_the_ledger_allows(rig, count, percent):
    found = inventory()
    # As at a first deploy, when no server runs yet.
    [account] = accounts.accounts([rig.look()], [], holders.usage(found))
    share = Limits(account.room_mib(count) // count, max_compute_percent=percent)
    if share.memory_mib < ROOM_FOR_A_CONTEXT:
        raise SkipTest(f"needs a GPU on which each of {count} clients can have {ROOM_FOR_A_CONTEXT} MiB")
    with closing(rig.connect(share)) as alone:
        promised = alone.ask("fill")

    clients = [rig.connect(share) for _ in range(count)]
    got = [client.ask("fill") for client in clients]
    assert len(rig.listed()) == count
    assert min(got) >= promised - ROUNDING, f"The ledger promises {promised * count - sum(got)} MiB that are not there."


def test_verify_passes_under_the_daemon_and_fails_without_it(rig):
    @contextmanager
    def launch(limits):
        with closing(rig.spawn(limits)) as client:
            yield steps.Subject(client.ask, rig.gpu.uuid, lambda: client.pid in rig.listed())

    assert steps.prove(launch, Limits(steps.DEFAULT_MIB)) == rig.gpu.uuid
    rig.stop_daemon()
    with raises(MpsError, "runs outside MPS"):
        steps.prove(launch, Limits(steps.DEFAULT_MIB))
