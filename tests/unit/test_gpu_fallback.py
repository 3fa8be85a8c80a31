"""tests/gpu has bindings of its own for a machine without pynvml, and they must keep up with the collection."""

import re
from pathlib import Path

from _mps.adapters import nvml_child
from gpu.rig import FALLBACK


def test_they_have_each_name_that_reading_the_inventory_uses():
    used = set(re.findall(r"nvml\.((?:nvml|NVML)\w+)", Path(nvml_child.__file__).read_text()))
    defined = set(re.findall(r"^(?:def |class )?(\w+)", (FALLBACK / "pynvml.py").read_text(), re.MULTILINE))
    assert used
    assert {name for name in used - defined if not name.startswith("nvmlDeviceSet")} == set()
