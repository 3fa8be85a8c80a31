"""The rule for whether a host can run MPS."""

import pytest

from _mps import capability
from _mps.adapters.nvml import NO_GPU, Gpu, Inventory
from _mps.errors import MpsError

GOOD = Gpu(0, "GPU-a", "L4", 0, 22563, vgpu=False, mig=False, compute_mode=0, processes=[])
OTHER = GOOD._replace(number=1, uuid="GPU-b")


def inventory(*gpus, unreadable=0, error=None, on_bus=0):
    return Inventory("555.58", list(gpus), unreadable, error, on_bus)


@pytest.mark.parametrize(
    ("found", "shared", "conditions"),
    [
        (inventory(GOOD, OTHER), None, []),
        (inventory(error="not installed"), None, [NO_GPU]),
        (inventory(error="Driver Not Loaded", on_bus=1), None, ["does not work (Driver Not Loaded)"]),
        (inventory(error="not installed"), ["GPU-a"], ["does not work"]),
        (inventory(on_bus=1), None, ["cannot read every GPU"]),
        (inventory(GOOD, unreadable=1), None, ["cannot read every GPU"]),
        (inventory(GOOD, unreadable=1), ["GPU-a"], []),
        (inventory(), ["GPU-a"], ["GPU-a is gone"]),
        (inventory(GOOD._replace(vgpu=True), OTHER._replace(mig=True)), None, ["0 (L4) is a vGPU", "1 (L4) is in MIG"]),
        (inventory(GOOD, OTHER._replace(mig=True)), ["GPU-a"], []),
        (inventory(GOOD._replace(compute_capability=6), OTHER._replace(compute_capability=7)), None, ["0 (L4) is old"]),
        (inventory(GOOD)._replace(driver="535.54.03"), None, ["upgrade it to 535.104"]),
        (inventory(GOOD)._replace(driver="535.104.05"), None, []),
        (inventory(GOOD._replace(total_mib=None)), None, ["does not report its memory"]),
    ],
)
def test_unmet_conditions(found, shared, conditions):
    unmet = capability.unmet(found, shared, [])
    assert all(part in said for part, said in zip(conditions, unmet, strict=True))


def test_missing_binaries_matter_only_beside_a_gpu():
    assert capability.unmet(inventory(), None, ["control"]) == [NO_GPU]
    assert "control is not installed" in capability.unmet(inventory(GOOD), None, ["control"])[0]


def test_a_gpu_is_named_by_index_or_uuid():
    both = inventory(GOOD, OTHER)
    assert capability.resolve(both, "1", "gpus") == capability.resolve(both, "gpu-B", "gpus") == OTHER
    with pytest.raises(MpsError, match=r"gpus names GPU 2, which does not exist; this host has 0 \(GPU-a\), 1"):
        capability.resolve(both, "2", "gpus")


@pytest.mark.parametrize(
    ("driver", "shares_shm", "clients"),
    [(None, True, 48), ("575.64", True, 48), ("580.65.06", False, 48), ("590.44", False, 60)],
)
def test_what_depends_on_the_driver(driver, shares_shm, clients):
    assert (capability.needs_shared_shm(driver), capability.max_clients(driver)) == (shares_shm, clients)
