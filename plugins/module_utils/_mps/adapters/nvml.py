"""What the driver knows about the GPUs. NVML can hang, so it runs in a child process under a timeout."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import paths
from ..errors import MpsError, NeedsPynvmlError
from . import process

NO_GPU = "this host has no NVIDIA GPU, by NVML or on the PCI bus"
# Without persistence mode, the driver takes about 30 s to start on eight idle GPUs.
TIMEOUT = 60.0
EXCLUSIVE_PROCESS = 3

_SILENT = "NVML did not answer within"
_MAX_QUOTE = 300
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
    persistent: bool | None = None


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

    @property
    def timed_out(self) -> bool:
        return self.error is not None and self.error.startswith(_SILENT)

    @classmethod
    def from_json(cls, fields: list[Any]) -> Inventory:
        inventory = cls(*fields)
        gpus = [Gpu(*gpu) for gpu in inventory.gpus]
        return inventory._replace(gpus=[g._replace(processes=[GpuProcess(*p) for p in g.processes]) for g in gpus])


def read(pynvml_directory: str | None = None, timeout: float = TIMEOUT) -> Inventory:
    return _inventory(_call(pynvml_directory, {}, timeout))


def has_gpu(pynvml_directory: str | None) -> bool:
    """Whether the host has an NVIDIA GPU. NVML is asked only if the PCI bus shows none."""
    return count_on_bus() > 0 or read(pynvml_directory).has_gpu


def set_modes(compute: Mapping[str, int], persistence: Mapping[str, bool]) -> Inventory:
    """Sets modes by UUID, and returns the GPUs as they then are. A GPU may refuse persistence mode."""
    inventory = _inventory(_call(None, {"compute": compute, "persistence": persistence}, TIMEOUT))
    if inventory.error:
        raise MpsError(f"The modes of {', '.join({**compute, **persistence})} could not be set: {inventory.error}.")
    return inventory


def count_on_bus() -> int:
    def field(device: str, name: str) -> str:
        with open(f"{_PCI_DEVICES}/{device}/{name}", encoding="ascii") as file:
            return file.read().strip()

    devices = os.listdir(_PCI_DEVICES) if os.path.isdir(_PCI_DEVICES) else []
    return sum(field(d, "vendor") == _NVIDIA and field(d, "class").startswith(_DISPLAY_CONTROLLER) for d in devices)


def _inventory(answer: Mapping[str, Any]) -> Inventory:
    # Only a missing driver says that there may be no GPU. After any other error, one counts as unreadable.
    unreadable = answer.get("unreadable", int(not answer.get("no_driver")))
    fields = [answer.get("driver"), answer.get("gpus", []), unreadable, answer.get("error"), count_on_bus()]
    return Inventory.from_json(fields)


def _call(pynvml_directory: str | None, modes: Mapping[str, Any], timeout: float) -> dict[str, Any]:
    # In a module run this file lies in Ansible's zip archive, which Python imports from as from a directory.
    search_path = [os.path.dirname(os.path.dirname(os.path.dirname(__file__))), pynvml_directory or paths.RELEASE]
    program = f"import sys; sys.path[:0] = {search_path!r}; from _mps.adapters.nvml_child import main; main()"
    try:
        finished = process.run([sys.executable, "-ISBc", program], timeout, json.dumps(modes))
    except process.TimedOutError:
        return {"error": f"{_SILENT} {timeout:g}s"}
    last_line = finished.output.strip().rpartition("\n")[2]
    if finished.status != 0 or not last_line.startswith("{"):
        return {"error": f'NVML crashed with status {finished.status} and the output "{last_line[:_MAX_QUOTE]}"'}
    answer: dict[str, Any] = json.loads(last_line)
    if answer.get("needs_pynvml"):
        raise NeedsPynvmlError(f"pynvml is missing from {paths.RELEASE}. Run gpushare.mps.rollout again.")
    return answer


def _bundle_child() -> None:
    """Never called. Ansible sends a host only the files that some import statement names."""
    from . import nvml_child  # noqa: F401  # pylint: disable=unused-import
