"""The few calls to the local Docker engine that docker_container does not make for us."""

from __future__ import annotations

import json
import os
import re
import socket
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress

from .. import paths
from ..errors import MpsError
from . import process, systemd
from .docker_copy import copy_settings
from .docker_types import Container, Image, Json, RestartPolicy, read_container, read_image

SOCKET = "/var/run/docker.sock"
UNIT = "docker.service"
TIMEOUT = 60.0

_NOT_FOUND = 404
_FIRST_ERROR = 400
_LOG_HEADER = 8


class NotFoundError(MpsError):
    """The engine has no such container or image."""


def is_installed() -> bool:
    return os.path.exists(SOCKET) or process.find("dockerd") is not None


def unit_state(timeout: float = TIMEOUT) -> str:
    """Ask this before connecting where only looking is meant: a connection starts a stopped Docker."""
    [unit] = systemd.show(UNIT, timeout=timeout)
    # An engine under another name, such as the snap, is not socket-activated.
    return "active" if unit["LoadState"] == "not-found" else unit["ActiveState"]


def is_running() -> bool:
    return is_installed() and unit_state() == "active"


def is_podman() -> bool:
    """The package podman-docker links Docker's socket to Podman's."""
    return "podman" in os.path.realpath(SOCKET)


def confines_with_selinux() -> bool:
    try:
        with open(paths.SELINUX_MODE, "rb") as file:
            enforcing = file.read().strip() == b"1"
    except FileNotFoundError:
        return False
    return enforcing and is_installed() and "name=selinux" in json.loads(_request("GET", "/info"))["SecurityOptions"]


def listing_checksum(timeout: float = TIMEOUT) -> int:
    """A number that changes when a container is made, started, stopped, renamed or removed."""
    return zlib.crc32(repr(sorted((c["Id"], c["Names"], c["State"]) for c in _summaries(timeout))).encode())


def containers() -> list[Container]:
    """Every container, running or not, by name."""
    found = (inspect(summary["Id"]) for summary in _summaries(TIMEOUT))
    return sorted(filter(None, found), key=lambda container: container.name)


def names() -> list[str]:
    """Those of every container. A legacy link adds a name with a second slash, which is left out."""
    return [name[1:] for summary in _summaries(TIMEOUT) for name in summary["Names"] or [] if name.count("/") == 1]


def _summaries(timeout: float) -> list[Json]:
    listed: list[Json] = json.loads(_request("GET", "/containers/json?all=1", timeout))
    return listed


def inspect(container: str) -> Container | None:
    raw = _find(f"/containers/{container}/json")
    return read_container(raw) if raw else None


def image(reference: str) -> Image | None:
    if not re.fullmatch(r"\w[\w.:/@+-]*", reference, re.ASCII):
        raise MpsError(f"{reference!r} is not an image name.")
    raw = _find(f"/images/{reference}/json")
    return read_image(raw) if raw else None


def import_image(name: str, archive: bytes) -> None:
    _request("POST", f"/images/create?fromSrc=-&repo={name}", content=archive)


def remove_image(name: str) -> None:
    _request("DELETE", f"/images/{name}")


def create(name: str, details: Json) -> str:
    return str(
        json.loads(_request("POST", f"/containers/create?name={name}", content=json.dumps(details).encode()))["Id"]
    )


def copy(container: str, name: str, providers: Mapping[str, str]) -> str:
    """Makes a container with the settings and the volumes of another, in the namespaces of these other providers."""
    raw = json.loads(_request("GET", f"/containers/{container}/json"))
    tagged = image(raw["Config"]["Image"])
    settings, networks = copy_settings(raw, providers, keeps_tag=tagged is not None and tagged.id == raw["Image"])
    made = create(name, settings)
    for network in networks:
        content = json.dumps({"Container": made, "EndpointConfig": networks[network]}).encode()
        _request("POST", f"/networks/{network}/connect", content=content)
    return made


def start(container: str) -> None:
    _request("POST", f"/containers/{container}/start")


def stop(container: str, seconds: int | None = None, signal: str | None = None) -> None:
    """By default with the container's own grace period and stop signal. Docker keeps the time."""
    if signal:
        # It may have ended already.
        with suppress(MpsError):
            _request("POST", f"/containers/{container}/kill?signal={signal.replace('+', '%2B')}")
    _request("POST", f"/containers/{container}/stop" + ("" if seconds is None else f"?t={seconds}"), None)


def restart(container: str, seconds: int | None = None) -> None:
    _request("POST", f"/containers/{container}/restart" + ("" if seconds is None else f"?t={seconds}"), None)


def set_paused(container: str, *, paused: bool) -> None:
    _request("POST", f"/containers/{container}/{'pause' if paused else 'unpause'}")


def set_restart_policy(container: str, policy: RestartPolicy) -> None:
    settings = {"RestartPolicy": {"Name": policy.name, "MaximumRetryCount": policy.retries}}
    _request("POST", f"/containers/{container}/update", content=json.dumps(settings).encode())


def rename(container: str, name: str) -> None:
    _request("POST", f"/containers/{container}/rename?name={name}")


def remove(container: str, *, volumes: bool = False) -> None:
    """Returns when the container is gone and its name is free."""
    try:
        _request("DELETE", f"/containers/{container}?force=1&v={int(volumes)}")
    except MpsError:
        # Docker removes an auto_remove container by itself, and refuses to do it twice.
        deadline = time.monotonic() + TIMEOUT
        while left := inspect(container):
            if not (left.auto_remove or left.status == "removing") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def last_exit_code(container: str) -> int | None:
    """For a container that Docker has removed, from the few hundred events that it remembers."""
    filters = f"%7B%22container%22:%5B%22{container}%22%5D,%22event%22:%5B%22die%22%5D%7D"
    events = _request("GET", f"/events?since=1&until={time.time():.6f}&filters={filters}").splitlines()
    return int(json.loads(events[-1])["Actor"]["Attributes"]["exitCode"]) if events else None


def log_tail(container: Container, lines: int) -> str:
    stream = _request("GET", f"/containers/{container.id}/logs?stdout=1&stderr=1&tail={lines}")
    if container.tty:
        return stream.decode(errors="replace")
    frames = []
    while stream:
        end = _LOG_HEADER + int.from_bytes(stream[4:_LOG_HEADER], "big")
        frames.append(stream[_LOG_HEADER:end])
        stream = stream[end:]
    return b"".join(frames).decode(errors="replace")


def container_of(pid: int) -> str | None:
    """The id of the container that a process runs in."""
    match = re.search(r"[0-9a-f]{64}", _cgroups(pid))
    return match[0] if match else None


def some_container_runs() -> bool:
    """By the process table, since with live-restore containers outlive the engine. Other engines' do not count."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return any(re.search(r"docker[-/][0-9a-f]{64}", _cgroups(pid)) for pid in pids)


def _cgroups(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/cgroup", encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _find(path: str) -> Json | None:
    try:
        found: Json = json.loads(_request("GET", path))
    except NotFoundError:
        return None
    return found


def _request(method: str, path: str, timeout: float | None = TIMEOUT, content: bytes = b"") -> bytes:
    # Importing http.client would double the cost of a tick. Under HTTP/1.0 the body is all that follows the headers.
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(SOCKET)
            headers = f"Host: docker\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
            connection.sendall(f"{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n".encode() + content)
            response = b"".join(iter(lambda: connection.recv(1 << 16), b""))
        head, body = response.split(b"\r\n\r\n", 1)
        status = int(head.split()[1])
    except socket.timeout:
        raise MpsError(f"Docker did not answer within {timeout:g}s; restart {UNIT}") from None
    except (OSError, ValueError) as error:
        raise MpsError(f"Docker cannot be reached at {SOCKET} ({error})") from error
    if status >= _FIRST_ERROR:
        kind = NotFoundError if status == _NOT_FOUND else MpsError
        raise kind(f"Docker answered: {_message(body)}")
    return body


def _message(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        # What fails before it reaches a handler, or in a proxy, is answered in plain text.
        return body.decode(errors="replace").strip()
