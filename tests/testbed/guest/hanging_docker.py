"""Takes the place of Docker's socket, and passes on every request but those that inspect a container."""

import re
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path

SOCKET, REAL = Path("/run/docker.sock"), Path("/run/docker-real.sock")


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 16):
            if re.match(rb"GET \S*/containers/[^/ ]+/json", chunk):
                return
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(str(REAL))
            threading.Thread(target=copy, args=(self.request, engine), daemon=True).start()
            copy(engine, self.request)


if __name__ == "__main__":
    server = socketserver.ThreadingUnixStreamServer(f"{SOCKET}.new", Relay)
    REAL.hardlink_to(SOCKET)
    Path(f"{SOCKET}.new").replace(SOCKET)
    server.serve_forever()
