"""ECS resource requirements, as the ECS API reference describes them."""

import re

import pytest

from _mps.deploy.ecs import from_resources
from _mps.errors import MpsError


def gpu(**fields):
    return [{"type": "GPU", **fields}]


def shared(**allocation):
    return gpu(sharingStrategy={"nvidiaMps": allocation})


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [
        (None, {}),
        ([], {}),
        ([{"type": "NeuronDevice", "value": "ALL"}], {}),
        (gpu(value="2"), {"gpus": 2}),
        (gpu(value="ALL"), {"gpus": "all"}),
        (gpu(value=2, sharingStrategy=None), {"gpus": 2}),
        ([{"type": "InferenceAccelerator", "value": "device_1"}, *gpu(value="1")], {"gpus": 1}),
        (shared(memory=1), {"mps": {"memory": 1}}),
        (shared(memory=4096, maxComputePercent=1), {"mps": {"memory": 4096, "max_compute_percent": 1}}),
        (shared(memory=4096, maxComputePercent=100), {"mps": {"memory": 4096, "max_compute_percent": 100}}),
        ([{"Type": "GPU", "SharingStrategy": {"NvidiaMps": {"Memory": "512"}}}], {"mps": {"memory": 512}}),
    ],
)
def test_reads(requirements, expected):
    assert from_resources(requirements) == expected


@pytest.mark.parametrize(
    ("requirements", "message"),
    [
        ("[]", "must be a list"),
        ({"type": "GPU", "value": "1"}, "must be a list"),
        (["GPU"], "must be a dictionary, not 'GPU'"),
        ([{"value": "1"}], "needs type"),
        ([{"type": "gpu", "value": "1"}], "one of GPU, InferenceAccelerator, NeuronDevice, not 'gpu'"),
        ([{"type": "NeuronDevice"}], "needs a value"),
        ([{"type": "NeuronDevice", "value": "1"}], "must be ALL, not '1'"),
        ([{"type": "NeuronDevice", "sharingStrategy": {}}], "only for the type GPU"),
        (gpu(), "has neither"),
        (gpu(value="1", sharingStrategy={"nvidiaMps": {"memory": 1}}), "has both"),
        (gpu(value="1", Value="2"), "has value twice"),
        (gpu(value="1") + shared(memory=1), "one GPU requirement, but this one has 2"),
        (gpu(value="0.125"), "vGPU slice"),
        *((gpu(value=bad), "other than ALL must be a whole number") for bad in ("0", "-1", "1.5", "all", "", True)),
        (gpu(sharingStrategy={}), "needs nvidiaMps"),
        (gpu(sharingStrategy={"timeSlicing": {}}), "takes only nvidiaMps, not 'timeSlicing'"),
        (shared(maxComputePercent=50), "needs memory"),
        (shared(memory=1, maxComputePercentage=50), "not 'maxComputePercentage'"),
        *((shared(memory=bad), "memory (MiB) must be a whole number") for bad in (0, 1.5, "4G", True, [1], 2**31)),
        *((shared(memory=1, maxComputePercent=bad), "from 1 to 100") for bad in (0, 101, "50%")),
    ],
)
def test_refuses(requirements, message):
    with pytest.raises(MpsError, match=re.escape(message)):
        from_resources(requirements)
