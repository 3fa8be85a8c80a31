"""What the driver knows about the GPUs. NVML can hang, so it runs in a child process under a timeout."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, NamedTuple

from .. import paths
from ..errors import MpsError, NeedsPynvmlError
from . import process

NO_GPU = "this host has no NVIDIA GPU, by NVML or on the PCI bus"
TIMEOUT = 10.0
EXCLUSIVE_PROCESS = 3

_PCI_DEVICES = "/sys/bus/pci/devices"
_NVIDIA = "0x10de"
_DISPLAY_CONTROLLER = "0x03"


class GpuProcess(NamedTuple):
    """A process on a GPU. One that only draws, as a display server does, holds memory but is no business of MPS."""

    pid: int
    used_mib: int
    is_mps_client: bool
    only_draws: bool = False


class Gpu(NamedTuple):
    number: int
    uuid: str
    name: str
    minor: int | None
    total_mib: int | None
    vgpu: bool
    mig: bool
    compute_mode: int | None
    processes: list[GpuProcess]
    compute_capability: int | None = None


class Inventory(NamedTuple):
    """The driver and its GPUs. `error` says why NVML gave no answer, and `on_bus` counts the GPUs on the PCI bus."""

    driver: str | None
    gpus: list[Gpu]
    unreadable: int
    error: str | None
    on_bus: int

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpus or self.unreadable or self.on_bus)

    @classmethod
    def from_json(cls, fields: list[Any]) -> Inventory:
        inventory = cls(*fields)
        gpus = [Gpu(*gpu) for gpu in inventory.gpus]
        return inventory._replace(gpus=[g._replace(processes=[GpuProcess(*p) for p in g.processes]) for g in gpus])


def read(pynvml_directory: str | None = None, timeout: float = TIMEOUT) -> Inventory:
    answer = _call(pynvml_directory, {}, timeout)
    fields = [answer.get("driver"), answer.get("gpus", []), answer.get("unreadable", 0), answer.get("error")]
    return Inventory.from_json([*fields, count_on_bus()])


def has_gpu(pynvml_directory: str | None) -> bool:
    """Whether the host has an NVIDIA GPU. NVML is asked only if the PCI bus shows none."""
    return count_on_bus() > 0 or read(pynvml_directory).has_gpu


def set_compute_modes(modes: dict[str, int], timeout: float = TIMEOUT) -> None:
    if error := _call(None, modes, timeout).get("error"):
        raise MpsError(f"The compute mode of {', '.join(modes)} could not be set: {error}.")


def count_on_bus() -> int:
    def field(device: str, name: str) -> str:
        with open(f"{_PCI_DEVICES}/{device}/{name}", encoding="ascii") as file:
            return file.read().strip()

    devices = os.listdir(_PCI_DEVICES) if os.path.isdir(_PCI_DEVICES) else []
    return sum(field(d, "vendor") == _NVIDIA and field(d, "class").startswith(_DISPLAY_CONTROLLER) for d in devices)


def _call(pynvml_directory: str | None, modes: dict[str, int], timeout: float) -> dict[str, Any]:
    # In a module run this file lies in Ansible's zip archive, which Python imports from as from a directory.
    search_path = [os.path.dirname(os.path.dirname(os.path.dirname(__file__))), pynvml_directory or paths.RELEASE]
    program = f"import sys; sys.path[:0] = {search_path!r}; from _mps.adapters.nvml_child import main; main()"
    try:
        finished = process.run([sys.executable, "-ISBc", program], timeout, json.dumps(modes))
        answer: dict[str, Any] = json.loads(finished.output.rpartition("\n")[2])
    except process.TimedOutError:
        return {"error": f"NVML did not answer within {timeout:g}s"}
    except ValueError:
        return {"error": "NVML crashed"}
    if answer.get("needs_pynvml"):
        raise NeedsPynvmlError(f"pynvml is missing from {paths.RELEASE}. Run gpushare.mps.rollout again.")
    return answer


def _bundle_child() -> None:
    """Never called. Ansible sends a host only the files that some import statement names."""
    from . import nvml_child  # noqa: F401  # pylint: disable=unused-import
