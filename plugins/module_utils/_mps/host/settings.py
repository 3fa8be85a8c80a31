"""Reads the variables of the role mps_host."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .. import paths, values
from ..config import Config, Daemon, Secrets, Thresholds, load_secrets
from ..errors import MpsError
from ..health.probe import CUDA_DEFAULT_DIRECTORY
from ..health.status import ACCELERATED_COMPUTE, CONTAINER_RUNTIME

DEFAULT_PIPE_DIRECTORY = "/run/nvidia-mps"

_STATES = ("present", "absent", "maintenance")
_MAX_SOCKET_PATH = 107
_LONGEST_SOCKET = "/control_privileged"
_MAX_LIST = 32
_SINK_KEYS = {
    "webhook": ("url", "headers"),
    "slack": ("url",),
    "eventbridge": ("bus", "region", "endpoint_url"),
    "command": ("argv",),
}
_NOT_FOR_PIPES = {
    CUDA_DEFAULT_DIRECTORY: "which the container toolkit mounts into every GPU container",
    "/dev/shm": "since the daemon has one of its own",  # noqa: S108
    **dict.fromkeys((paths.RUN, paths.STATE, paths.ETC, paths.LIB), "where the collection keeps its own files"),
}
# The reporter's sandbox makes these read-only.
_READ_ONLY = ("/usr/", "/etc/", "/boot/", "/efi/", "/home/", "/root/", "/run/user/", "/proc/", "/sys/")


class Settings(NamedTuple):
    """The role's variables. `config.daemon.gpus` holds indexes and UUIDs as written, and is empty for all GPUs."""

    state: str
    allow_disruption: bool
    config: Config
    secrets: Secrets


def salt_of_host() -> str:
    with suppress(MpsError):
        if salt := load_secrets().salt:
            return salt
    return os.urandom(16).hex()


def parse(variables: Mapping[str, Any], salt: str = "") -> Settings:
    """Reads and checks the variables, whose names lack their prefix mps_host_."""
    read = values.Variables(variables, "mps_host_").read
    state = read("state", values.choice, "present", _STATES)
    health = {name: variables.get(f"health_{name}") for name in Thresholds._fields}
    config = Config(
        daemon=Daemon(
            pipe_directory=read("pipe_directory", _pipe_directory, DEFAULT_PIPE_DIRECTORY),
            gpus=read("gpus", _gpus, []),
            exclusive_mode=read("exclusive_mode", values.boolean, False),
        ),
        shm_mib=read("shm_size", values.memory_mib, _half_of_memory()),
        maintenance=state == "maintenance",
        thresholds=Thresholds.read(health, "mps_host_health_"),
        interval=read("health_interval", values.seconds, 5.0, 1, 3600),
        auto_restart=read("auto_restart", values.boolean, True),
        instance_id=read("instance_id", values.text, None),
        metrics_directory=read("metrics_directory", _metrics_directory, None),
        pending=[],
        prove_caps=read("prove_caps", values.boolean, True),
    )
    sinks = read("sinks", _sinks, [], salt)
    secrets = Secrets(sinks, read("checks", _checks, []), salt if sinks else "")
    return Settings(state, read("allow_disruption", values.boolean, False), config, secrets)


def _half_of_memory() -> int:
    """The default size of /dev/shm in MiB. It is rounded, since the total differs a little from boot to boot."""
    return max(256, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 29 << 8)


def _directory(value: object, name: str) -> str:
    path = values.text(value, name)
    if not path.startswith("/") or not path.isprintable():
        raise MpsError(f"{name} must be an absolute path, not {path[:120]!r}.")
    return posixpath.normpath("/" + path.lstrip("/"))


def _pipe_directory(value: object, name: str) -> str:
    path = _directory(value, name)
    room = _MAX_SOCKET_PATH - len(_LONGEST_SOCKET)
    if len(path.encode()) > room:
        raise MpsError(f"{name} is {len(path.encode())} bytes long, but a socket's path leaves it only {room}.")
    for place, why in _NOT_FOR_PIPES.items():
        if f"{path}/".startswith(f"{place}/"):
            raise MpsError(f"{name} cannot be in {place}, {why}.")
    return path


def _metrics_directory(value: object, name: str) -> str:
    path = _directory(value, name)
    if f"{path}/".startswith(_READ_ONLY):
        raise MpsError(f"{name} cannot be {path}, which the reporter may not write to; use a directory under /var.")
    return path


def _gpus(value: object, name: str) -> list[str]:
    selectors = values.words(value)
    if not selectors:
        raise MpsError(f"{name} is an empty list. Name the GPUs to share, or write all.")
    return (
        []
        if [selector.lower() for selector in selectors] == ["all"]
        else [values.gpu(each, name) for each in selectors]
    )


def _entries(value: object, name: str) -> list[tuple[str, Any]]:
    items = values.sequence(value, name)
    if len(items) > _MAX_LIST:
        raise MpsError(f"{name} has {len(items)} entries, and the limit is {_MAX_LIST}.")
    return [(f"Entry {number} of {name}", item) for number, item in enumerate(items, 1)]


def _checks(value: object, name: str) -> list[dict[str, Any]]:
    checks = []
    taken = {ACCELERATED_COMPUTE, CONTAINER_RUNTIME}
    for place, item in _entries(value, name):
        given = values.mapping(item, place, ("type", "argv"))
        kind = values.text(given.get("type"), f"{place}: type").upper()
        if not re.fullmatch(r"[A-Z][A-Z0-9_-]{0,63}", kind) or kind in taken:
            raise MpsError(f"{place}: type must be a name of its own, such as DISK_SPACE, not {kind[:70]!r}.")
        taken.add(kind)
        checks.append({"type": kind, "argv": _argv(given.get("argv"), place)})
    return checks


def _sinks(value: object, name: str, salt: str) -> list[dict[str, Any]]:
    sinks: list[dict[str, Any]] = []
    for place, item in _entries(value, name):
        every_key = ["type", *dict.fromkeys(key for keys in _SINK_KEYS.values() for key in keys)]
        kind = values.choice(values.mapping(item, place, every_key).get("type"), f"{place}: type", _SINK_KEYS)
        sink = {"type": kind, **_sink(kind, values.mapping(item, place, ("type", *_SINK_KEYS[kind])), place)}
        # Without the headers, so that a new token keeps its sink's place in the outbox.
        identity = json.dumps({key: item for key, item in sink.items() if key != "headers"})
        sink["id"] = hashlib.sha256((salt + identity).encode()).hexdigest()[:16]
        while any(other["id"] == sink["id"] for other in sinks):
            sink["id"] += "+"
        sinks.append({**sink, "name": f"{kind}-{1 + sum(other['type'] == kind for other in sinks)}"})
    return sinks


def _sink(kind: str, given: Mapping[str, Any], place: str) -> dict[str, Any]:
    if kind == "command":
        return {"argv": _argv(given.get("argv"), place)}
    if kind == "eventbridge":
        return {
            "bus": values.text(given.get("bus", "default"), f"{place}: bus"),
            "region": values.text(given["region"], f"{place}: region") if "region" in given else None,
            "endpoint_url": _url(given["endpoint_url"], f"{place}: endpoint_url") if "endpoint_url" in given else None,
        }
    return {"url": _url(given.get("url"), f"{place}: url"), "headers": _headers(given.get("headers", {}), place)}


def _url(value: object, name: str) -> str:
    url = values.text(value, name)
    try:
        parts = urlsplit(url)
        valid = (
            parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]+", url)
        )
    except ValueError:
        valid = None
    if not valid:
        raise MpsError(f"{name} must be an http or https URL, in ASCII and without spaces.")
    if "@" in urlsplit(url).netloc:
        raise MpsError(f"{name} holds a user name; put the credential in an Authorization header.")
    return url


def _headers(value: object, place: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise MpsError(f"{place}: headers must be a mapping of names to values.")
    headers = {str(key): values.text(item, f"{place}: each header's value") for key, item in value.items()}
    if not all(re.fullmatch(r"[\w-]+", key, re.ASCII) and re.fullmatch(r"[ -~]+", v) for key, v in headers.items()):
        raise MpsError(f"{place}: each header must be one line of ASCII, under a name of letters, digits and dashes.")
    return headers


def _argv(value: object, place: str) -> list[str]:
    words = value if isinstance(value, list) else []
    if not words or any(isinstance(w, bool) or not isinstance(w, (str, int, float)) or "\0" in str(w) for w in words):
        raise MpsError(f"{place}: argv must be a list of a program and its arguments, with true or false in quotes.")
    return [str(word) for word in words]
