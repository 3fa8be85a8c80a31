"""The variables that the collection renders do limit a client, and the ledger's sums hold."""

from contextlib import closing, contextmanager

import pytest

from _mps import capability
from _mps.deploy.entry import PRIORITIES, Limits
from _mps.errors import MpsError
from _mps.ledger import accounts, holders
from _mps.proof import steps
from gpu.rig import inventory

CAP = 2048
# The driver hands out memory in pages of 2 MiB.
ROUNDING = 4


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
    assert twin.ask("fill") == pytest.approx(got, abs=ROUNDING)
    assert larger.ask("fill") == pytest.approx(got + 1024, abs=ROUNDING)


def test_device_0_in_the_cap_is_the_clients_own_gpu(gpus, start_rig):
    if len(gpus) < 2:
        pytest.skip("needs two idle GPUs")
    client = start_rig(gpus[:2]).connect(Limits(CAP))
    assert client.ask("allocate", CAP + 1) is None
    assert client.ask("allocate", CAP // 2)


def test_a_capped_client_still_sees_the_whole_gpu(rig):
    assert rig.connect(Limits(CAP)).ask("total_mib") == pytest.approx(rig.gpu.total_mib, rel=0.01)


def test_the_compute_ceiling_lowers_the_multiprocessors_seen_and_used(rig):
    full, quarter = (rig.connect(Limits(CAP, percent), kernels=True) for percent in (None, 25))
    count = full.ask("multiprocessors")
    # The driver rounds to whole groups of multiprocessors.
    assert quarter.ask("multiprocessors") / count == pytest.approx(0.25, abs=0.1)
    peaks = []
    for client in (full, quarter):
        client.ask("occupy", 4 * count, 0.02)
        peaks.append(client.ask("most_blocks_at_once"))
    assert peaks[1] / peaks[0] == pytest.approx(0.25, abs=0.1)


@pytest.mark.parametrize("priority", PRIORITIES)
def test_a_priority_is_accepted_and_leaves_the_cap_in_force(rig, priority):
    client = rig.connect(Limits(CAP, priority=priority), kernels=True)
    client.ask("infer")
    assert client.pid in rig.listed()
    assert client.ask("allocate", CAP + 1) is None


def test_without_a_daemon_a_client_runs_with_no_limit_and_no_error(rig):
    rig.stop_daemon()
    assert rig.connect(Limits(CAP)).ask("allocate", CAP + 1)


@pytest.mark.parametrize("crowded", [False, True], ids=["4 clients", "the most clients"])
def test_a_gpu_filled_to_the_ledgers_limit_holds_every_client(rig, crowded):
    found = inventory()
    count = capability.max_clients(found.driver) if crowded else 4
    # As at a first deploy, when no server runs yet.
    [account] = accounts.accounts([rig.look()], [], holders.usage(found))
    share = Limits(account.free_mib // count, max_compute_percent=10 if crowded else None)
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

    assert "the cap is enforced" in steps.prove(launch, Limits(steps.DEFAULT_MIB))
    rig.stop_daemon()
    with pytest.raises(MpsError, match="runs outside MPS"):
        steps.prove(launch, Limits(steps.DEFAULT_MIB))
