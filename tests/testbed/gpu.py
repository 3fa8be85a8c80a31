"""What the stand-ins report: GPUs and their processes through NVML, servers and clients through the control binary."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

NvmlFault = Literal["driver_not_loaded", "version_mismatch", "init_hangs", "starts_slowly"]
CudaFault = Literal["ignores_cap", "bypasses_mps"]

_VIRTUALIZATION_MODES = {None: None, "none": 0, "passthrough": 1, "vgpu": 2, "host_vgpu": 3}


def gpu_uuid(index: int) -> str:
    """The UUID of the GPU at this index, on every host, unless the GPU names its own."""
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f'gpu{index}')}"


@dataclass(frozen=True)
class Gpu:
    """One GPU, by default an L4. NVML answers "not supported" for a memory size or a mode that is None."""

    name: str = "NVIDIA L4"
    total_mib: int | None = 23034
    reserved_mib: int | None = 471
    virtualization: Literal["none", "passthrough", "vgpu", "host_vgpu"] | None = "none"
    mig: bool | None = None
    lost: bool = False
    uuid: str | None = None
    minor: int | None = None
    compute_capability: int = 8

    def line(self, index: int) -> str:
        minor = index if self.minor is None else self.minor
        mode = _VIRTUALIZATION_MODES[self.virtualization]
        numbers = _numbers(minor, self.total_mib, self.reserved_mib, mode, self.mig, self.lost, self.compute_capability)
        return f"{self.uuid or gpu_uuid(index)} {numbers} {self.name}\n"


@dataclass(frozen=True)
class Process:
    """A process that NVML lists on the GPU with this UUID: as an MPS client, for graphics, or else for compute."""

    pid: int
    memory_mib: int | None = 256
    gpu: str = gpu_uuid(0)
    mps: bool = False
    graphics: bool = False

    def line(self) -> str:
        return f"{self.gpu} {_numbers(self.pid, self.memory_mib, 2 if self.graphics else self.mps)}\n"


@dataclass(frozen=True)
class Client:
    """A client of a scripted server. `terminate_client` answers `terminate_result` after `terminate_seconds`."""

    pid: int
    gpu: str = gpu_uuid(0)
    command: str = "python3"
    terminate_result: int = 0
    terminate_seconds: float = 0


@dataclass(frozen=True)
class Server:
    """A scripted MPS server."""

    pid: int
    clients: Sequence[Client] = ()
    status: Literal["INITIALIZING", "ACTIVE", "FAULT"] = "ACTIVE"


@dataclass(frozen=True)
class Termination:
    """One `terminate_client` call: when it came, in seconds since the epoch, and whether the process still ran."""

    time: float
    server: int
    client: int
    alive: bool


def _numbers(*values: int | None) -> str:
    return " ".join(str(-1 if value is None else int(value)) for value in values)
