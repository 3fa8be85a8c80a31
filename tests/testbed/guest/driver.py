"""The simulated kernel driver: a service that answers cuda.c and control.c, and tells nvml.c who holds memory.

A request is one packet of words that NUL separates. A process lives for as long as its connection.
"""

from __future__ import annotations

import select
import socket
import struct
from contextlib import suppress
from pathlib import Path

from .driver_control import Session
from .driver_cuda import CudaError, Driver, Process
from .driver_gpus import MIB

_FOR_NVML = Path("/dev/testbed/processes")
_FROM_SYSTEMD = 3
_PACKET = 1 << 17


class Service:
    def __init__(self) -> None:
        self.listener = socket.socket(fileno=_FROM_SYSTEMD)
        self.driver = Driver()
        self.peers: dict[socket.socket, Process] = {}
        # Calls of cuInit that have no answer yet, with the daemon's pid and the variables.
        self.waiting: dict[socket.socket, tuple[int | None, dict[str, str]]] = {}
        self.published = ""

    def turn(self) -> None:
        """Whatever has ended goes first, so that no answer counts a process that is gone."""
        poll = select.poll()
        for watched in [self.listener, *self.peers]:
            poll.register(watched, select.POLLIN)
        for ending in [ending for server in self.driver.servers for ending in server.endings]:
            poll.register(ending, select.POLLIN)
        events = dict(poll.poll())
        for server in [server for server in self.driver.servers if not events.keys().isdisjoint(server.endings)]:
            self.driver.end(server)
        for peer in [peer for peer in self.peers if events.get(peer.fileno(), 0) & select.POLLHUP]:
            self.driver.processes.remove(self.peers.pop(peer))
            self.waiting.pop(peer, None)
            peer.close()
        answers = [(peer, self._answer(peer)) for peer in self.peers if peer.fileno() in events]
        answers += [(peer, self._init(peer)) for peer in list(self.waiting)]
        self._publish()
        for peer, answer in answers:
            if answer is not None:
                with suppress(OSError):
                    peer.send(answer.encode(errors="surrogateescape"))
        if self.listener.fileno() in events:
            peer, _address = self.listener.accept()
            self.peers[peer] = Process(*_credentials(peer))
            self.driver.processes.append(self.peers[peer])

    def _answer(self, peer: socket.socket) -> str | None:
        try:
            packet, descriptors, _flags, _address = socket.recv_fds(peer, _PACKET, 1)
        except ConnectionError:
            return None
        match packet.decode(errors="surrogateescape").split("\0"):
            case ["control", directory, commands, output]:
                session = Session(self.driver, Path(directory))
                output = session.rewrite(commands, output)
                return f"{session.seconds:f}:{output}"
            case ["init", *variables]:
                daemon = None
                # A connection to the control daemon, which only a process that could reach it can pass.
                for descriptor in descriptors:
                    with socket.socket(fileno=descriptor) as connection:
                        daemon, _uid = _credentials(connection)
                self.waiting[peer] = (daemon, dict(variable.partition("=")[::2] for variable in variables))
            case ["check" | "context" | "allocate" | "free" | "memory" as request, *numbers]:
                try:
                    values = getattr(self.driver, request)(self.peers[peer], *map(int, numbers))
                except CudaError as error:
                    return f"{error.code:d}"
                return " ".join(map(str, [0, *values]))
        return None

    def _init(self, peer: socket.socket) -> str | None:
        try:
            if not self.driver.init(self.peers[peer], *self.waiting[peer]):
                return None
            answer = f"0 {len(self.peers[peer].gpus)}"
        except CudaError as error:
            answer = f"{error.code:d}"
        del self.waiting[peer]
        return answer

    def _publish(self) -> None:
        text = "".join(f"{gpu.uuid} {pid} {size // MIB} {mps:d}\n" for gpu, pid, size, mps in self.driver.charges())
        if text != self.published:
            scratch = _FOR_NVML.with_suffix(".new")
            scratch.write_text(text)
            scratch.replace(_FOR_NVML)
            self.published = text


def _credentials(connection: socket.socket) -> tuple[int, int]:
    """The pid and uid of the other end, as the host numbers them."""
    pid, uid, _gid = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


if __name__ == "__main__":
    service = Service()
    while True:
        service.turn()
