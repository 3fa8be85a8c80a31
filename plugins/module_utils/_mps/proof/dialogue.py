"""Asks a running cuda_client, whether it is a container or a plain process."""

from __future__ import annotations

import json
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import MpsError

# The first client also waits for the daemon to start a server.
TIMEOUT = 60.0

_QUOTED = 500


class ClientError(MpsError):
    """The client answered with an error, ended or hung."""


class SilentError(ClientError):
    """The client hung."""


class Dialogue:
    """Requests go to the connection. `receive` gives the next piece of the client's output, and nothing at its end."""

    def __init__(self, connection: socket.socket, receive: Callable[[], bytes]) -> None:
        connection.settimeout(TIMEOUT)
        self._connection = connection
        self._receive = receive
        self._unread = b""

    def ask(self, *request: object) -> Any:
        said = b""
        try:
            # A client that has ended says why in its output.
            with suppress(ConnectionError):
                self._connection.sendall(json.dumps(request).encode() + b"\n")
            while not (line := self._line()).startswith((b'{"value":', b'{"error":')):
                if not line:
                    words = " ".join(said.decode(errors="replace").split())
                    raise ClientError(f'the client ended, saying "{words[-_QUOTED:]}"')
                said += line
        except socket.timeout:
            raise SilentError(f"the client did not answer within {TIMEOUT:g}s") from None
        answer = json.loads(line)
        if "error" in answer:
            raise ClientError(answer["error"])
        return answer["value"]

    def end(self, timeout: float) -> bool:
        """Whether the client left by itself."""
        try:
            self._connection.settimeout(timeout)
            self._connection.shutdown(socket.SHUT_WR)
            while self._line():
                pass
        except OSError:
            return False
        return True

    def _line(self) -> bytes:
        with suppress(ConnectionError):
            while b"\n" not in self._unread and (piece := self._receive()):
                self._unread += piece
        line, newline, self._unread = self._unread.partition(b"\n")
        return line + newline
