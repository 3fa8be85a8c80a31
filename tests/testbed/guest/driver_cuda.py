"""What the simulated CUDA grants and refuses. The rules are NVIDIA's, traps included; docs/testbed.md lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum

from . import driver_gpus
from .driver_gpus import MIB, STATE, Gpu, setting
from .driver_servers import Daemon, Server

# A context takes both. The cap of MPS counts only the first, while NVML and a hard limit count both.
_COUNTED_CONTEXT = 128 * MIB
_UNCOUNTED_CONTEXT = 200 * MIB
_SERVER_CONTEXT = 30 * MIB
_PAGE = 2 * MIB
_MULTIPROCESSORS = 58
_FIRST_WITHOUT_SHARED_SHM = 580
_FIRST_WITH_60_CLIENTS = 590
_CAP = re.compile(r"([^=]+)=(\d+)([GM])B?")


class Code(IntEnum):
    OUT_OF_MEMORY = 2
    DEVICE_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    SYSTEM_DRIVER_MISMATCH = 803
    MPS_CONNECTION_FAILED = 805
    MPS_RPC_FAILURE = 806
    MPS_MAX_CLIENTS_REACHED = 808
    MPS_CLIENT_TERMINATED = 810


class CudaError(Exception):
    def __init__(self, code: Code) -> None:
        self.code = code


class Process:
    """One that has loaded the library. `held` has the bytes that the cap counts, for each GPU with a context."""

    def __init__(self, pid: int, uid: int) -> None:
        self.pid, self.uid = pid, uid
        self.server: Server | None = None
        self.gpus: list[Gpu] = []
        self.caps: dict[Gpu, int] = {}
        self.percentage = 100.0
        self.held: dict[Gpu, int] = {}
        self.fatal: Code | None = None

    def gpu(self, device: int) -> Gpu:
        if self.fatal:
            raise CudaError(self.fatal)
        if not 0 <= device < len(self.gpus):
            raise CudaError(Code.INVALID_DEVICE)
        return self.gpus[device]

    def charged(self, gpu: Gpu) -> int:
        return self.held[gpu] + _UNCOUNTED_CONTEXT if gpu in self.held else 0


class Driver:
    """The methods that take a process and a device number answer the library's requests of the same name."""

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self.servers: list[Server] = []

    def init(self, process: Process, daemon_pid: int | None, env: Mapping[str, str]) -> bool:
        """False while the process has to wait for another user's clients to leave."""
        if setting(STATE / "fault") == "version_mismatch":
            raise CudaError(Code.SYSTEM_DRIVER_MISMATCH)
        gpus = driver_gpus.visible_to(process.pid)
        if daemon_pid is not None and setting(STATE / "cuda_fault") != "bypasses_mps":
            process.server = self._server_for(process, daemon_pid)
            if process.server is None:
                return False
            gpus = [gpu for gpu in process.server.daemon.gpus if gpu in gpus]
        process.gpus = driver_gpus.selected(gpus, env.get("CUDA_VISIBLE_DEVICES"))
        if not process.gpus:
            process.server = None
            raise CudaError(Code.NO_DEVICE)
        if process.server:
            process.caps = _caps(process.gpus, env.get("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", ""))
            percentage = env.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "")
            process.percentage = min(100.0, float(percentage)) if re.fullmatch(r"\d+(\.\d*)?", percentage) else 100.0
        return True

    def check(self, process: Process, device: int) -> list[int]:
        """The multiprocessors that the process may use, which come in pairs."""
        process.gpu(device)
        return [max(2, int(_MULTIPROCESSORS * process.percentage / 200) * 2)]

    def context(self, process: Process, device: int) -> list[int]:
        gpu = process.gpu(device)
        if gpu in process.held:
            return []
        others = [other for other in self.processes if gpu in other.held]
        if process.server:
            most = 60 if _branch() >= _FIRST_WITH_60_CLIENTS else 48
            if sum(other.server is process.server for other in others) >= most:
                raise CudaError(Code.MPS_MAX_CLIENTS_REACHED)
        elif driver_gpus.is_exclusive(gpu) and (others or any(gpu in server.daemon.gpus for server in self.servers)):
            raise CudaError(Code.DEVICE_UNAVAILABLE)
        self._take(process, gpu, _COUNTED_CONTEXT, _UNCOUNTED_CONTEXT)
        return []

    def allocate(self, process: Process, device: int, size: int) -> list[int]:
        self._take(process, process.gpu(device), _in_pages(size), 0)
        return []

    def free(self, process: Process, device: int, size: int) -> list[int]:
        process.held[process.gpu(device)] -= _in_pages(size)
        return []

    def memory(self, process: Process, device: int) -> list[int]:
        """The free and the total bytes. A hard limit lowers the total, and the cap of MPS does not."""
        gpu = process.gpu(device)
        total = min([gpu.usable, *(limit for _cgroup, limit in driver_gpus.hard_limits(gpu, process.pid))])
        return [max(0, min(self._room(process, gpu), _room_under_cap(process, gpu))), total]

    def clients(self, server: Server) -> list[Process]:
        return [process for process in self.processes if process.server is server]

    def terminate(self, process: Process) -> None:
        process.server, process.held, process.fatal = None, {}, Code.MPS_CLIENT_TERMINATED

    def end(self, server: Server) -> None:
        """Its clients keep their memory until they exit, and every call of theirs fails."""
        for process in self.clients(server):
            process.fatal = Code.MPS_RPC_FAILURE
        self.servers.remove(server)
        server.end()

    def charges(self) -> Iterator[tuple[Gpu, int, int, bool]]:
        """For NVML: the GPU, the pid, the bytes, and whether the process is an MPS client."""
        for server in self.servers:
            yield from ((gpu, server.pid, _SERVER_CONTEXT, False) for gpu in server.daemon.gpus)
        for process in self.processes:
            yield from ((gpu, process.pid, process.charged(gpu), bool(process.server)) for gpu in process.held)

    def _server_for(self, process: Process, daemon_pid: int) -> Server | None:
        server = next((server for server in self.servers if server.daemon.pid == daemon_pid), None)
        try:
            daemon = server.daemon if server else Daemon(daemon_pid)
            uid = 0 if daemon.multiuser else process.uid
            if not daemon.gpus or (_branch() < _FIRST_WITHOUT_SHARED_SHM and not daemon.shares_shm_with(process.pid)):
                raise CudaError(Code.MPS_CONNECTION_FAILED)
            if server and server.uid == uid:
                return server
            if server:
                if self.clients(server):
                    return None
                self.end(server)
                daemon.log(f"Server {server.pid} exited with status 0")
            self.servers.append(Server(daemon, uid))
        except OSError:
            raise CudaError(Code.MPS_CONNECTION_FAILED) from None
        return self.servers[-1]

    def _take(self, process: Process, gpu: Gpu, counted: int, uncounted: int) -> None:
        if counted + uncounted > self._room(process, gpu) or counted > _room_under_cap(process, gpu):
            raise CudaError(Code.OUT_OF_MEMORY)
        process.held[gpu] = process.held.get(gpu, 0) + counted

    def _room(self, process: Process, gpu: Gpu) -> int:
        """What is left on the GPU, and under each hard limit."""
        charges = [(pid, size) for its_gpu, pid, size, _is_client in self.charges() if its_gpu == gpu]
        room = gpu.usable - driver_gpus.scripted_use(gpu) - sum(size for _pid, size in charges)
        if not _ignores_cap():
            for cgroup, limit in driver_gpus.hard_limits(gpu, process.pid):
                room = min(room, limit - sum(size for pid, size in charges if cgroup in driver_gpus.cgroups_of(pid)))
        return room


def _caps(gpus: list[Gpu], text: str) -> dict[Gpu, int]:
    """One entry that is malformed, or names a device that the process does not see, drops them all."""
    caps = {}
    for entry in text.split(","):
        match = _CAP.fullmatch(entry.strip())
        if not match or (gpu := driver_gpus.named(gpus, match[1])) is None:
            return {}
        caps[gpu] = int(match[2]) * (1024 * MIB if match[3] == "G" else MIB)
    return caps


def _room_under_cap(process: Process, gpu: Gpu) -> int:
    return gpu.usable if _ignores_cap() else process.caps.get(gpu, gpu.usable) - process.held.get(gpu, 0)


def _ignores_cap() -> bool:
    return setting(STATE / "cuda_fault") == "ignores_cap"


def _in_pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE


def _branch() -> int:
    return int(setting(STATE / "driver"))
