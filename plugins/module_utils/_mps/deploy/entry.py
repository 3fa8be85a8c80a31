"""Reads the user's list of containers."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import values
from ..adapters.docker_types import Access, GpuRequest
from ..errors import MpsError
from ..ledger.holders import base_name

MAX_ENTRIES = 1000
ALL_GPUS = -1
PRIORITIES = {"normal": 0, "low": 1}
RUNNING_STATES = ("started", "healthy")

_STATES = ("absent", "present", "stopped", *RUNNING_STATES)
_MPS_KEYS = ("memory", "max_compute_percent", "priority", "processes", "gpu")
_LOCAL_ENGINE = ("unix:///var/run/docker.sock", "unix://var/run/docker.sock", "unix:///run/docker.sock")
_MAX_PROCESSES = 60
_MAX_GPUS = 64
_MAX_ENV_FILE = 1 << 20


class Limits(NamedTuple):
    memory_mib: int
    max_compute_percent: int | None = None
    priority: str | None = None
    processes: int = 1
    gpu: str | None = None


class Entry(NamedTuple):
    """`options` are docker_container's, as the user wrote them."""

    name: str
    state: str
    options: dict[str, Any]
    mps: Limits | None = None
    gpus: int = 0
    depends_on: tuple[str, ...] = ()

    @property
    def needs_gpu(self) -> bool:
        return self.state != "absent" and bool(self.mps or self.gpus)

    @property
    def is_remote(self) -> bool:
        engine = self.options.get("docker_host") or self.options.get("docker_url") or os.environ.get("DOCKER_HOST")
        return bool(engine) and engine not in _LOCAL_ENGINE


def parse_all(raw: object, variable: str, defaults: Mapping[str, Any] | None = None) -> list[Entry]:
    """Every bad entry gets a sentence, so that one run shows them all."""
    items = values.sequence(raw, variable)
    if len(items) > MAX_ENTRIES:
        raise MpsError(f"{variable} has {len(items)} entries, and the limit for a host is {MAX_ENTRIES}.")
    entries: dict[str, Entry] = {}
    problems = []
    for number, item in enumerate(items, 1):
        try:
            entry = _parse(item, f"Entry {number} of {variable}", defaults or {})
        except MpsError as error:
            problems.append(str(error))
            continue
        if entries.setdefault(entry.name, entry) is not entry:
            problems.append(f"{entry.name} is listed twice in {variable}.")
    if problems:
        raise MpsError(" ".join(problems))
    return list(entries.values())


def _parse(item: object, place: str, defaults: Mapping[str, Any]) -> Entry:
    if not isinstance(item, Mapping):
        raise MpsError(f"{place} must be a mapping with a name.")
    name = values.text(item.get("name"), f"{place}: name").lstrip("/")
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{1,199}", name) or base_name(name) != name:
        raise MpsError(f"{place}: {name[:60]!r} is not a container name; use 2 to 200 of letters, digits, _ . and -.")
    ours = {key: value for key, value in item.items() if str(key).lower() in {"mps", "gpus"}}
    options = {**defaults, **{key: value for key, value in item.items() if key not in ours}}
    depends_on = options.pop("depends_on", None)
    if isinstance(options.get("image"), str):
        # Docker ignores a tag beside a digest. docker_container does not, so it never finds the image on the host.
        options["image"] = re.sub(r":[\w.-]+(?=@sha256:)", "", options["image"])
    try:
        state = values.choice(options.get("state") or "started", "state", _STATES)
        if len(ours) > 1:
            raise MpsError("give mps to share a GPU or gpus to have whole ones, not both.")
        _refuse_run_together(item, options)
        entry = Entry(name, state, {**options, "name": name, "state": state}, depends_on=_names(depends_on))
        for key, value in ours.items():
            entry = entry._replace(mps=_limits(value)) if key.lower() == "mps" else entry._replace(gpus=_count(value))
    except MpsError as error:
        raise MpsError(f"{name}: {error}") from None
    return entry


def _names(raw: object) -> tuple[str, ...]:
    if isinstance(raw, Mapping) or any(isinstance(item, Mapping) for item in (raw if isinstance(raw, list) else ())):
        raise MpsError("depends_on must be a list of names. It always waits until they are up and healthy.")
    return tuple(name.lstrip("/") for name in values.words(raw))


def _refuse_run_together(item: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """YAML reads `TOKEN:hush` as a key, and `a,b` as two. Such a key holds a value, so no message shows it."""
    for number, key in enumerate(item, 1):
        if not re.fullmatch(r"[A-Za-z_]\w*", str(key)):
            raise MpsError(f"key {number} of the entry is no option. Is the space after a colon missing?")
    env = {} if options.get("state") == "absent" else options.get("env") or {}
    if not isinstance(env, (Mapping, str)):
        raise MpsError("env must be a mapping of names to values.")
    for number, (name, value) in enumerate(env.items() if isinstance(env, Mapping) else (), 1):
        if value is None or not re.fullmatch(r"[^=\0]+", str(name)):
            raise MpsError(
                f"variable {number} of env is not NAME: value. Put a space after the colon, and the value in quotes."
            )
        if not isinstance(value, str) or "\0" in value:
            raise MpsError(f"the value of env.{name} must be text; put it in quotes.")


def _limits(raw: object) -> Limits:
    # An empty `mps:` is an error, since passing the entry on would run it with no limit.
    given = values.mapping({} if raw is None else raw, "mps", _MPS_KEYS)
    if "memory" not in given:
        raise MpsError("mps.memory is required, such as 4096 (MiB) or 4GiB.")
    limits = Limits(values.memory_mib(given["memory"], "mps.memory"))
    if "max_compute_percent" in given:
        percent = values.integer(given["max_compute_percent"], "mps.max_compute_percent", 1, 100, "%")
        limits = limits._replace(max_compute_percent=percent)
    if "priority" in given:
        limits = limits._replace(priority=values.choice(given["priority"], "mps.priority", PRIORITIES))
    if "processes" in given:
        limits = limits._replace(processes=values.integer(given["processes"], "mps.processes", 1, _MAX_PROCESSES))
    if "gpu" in given:
        limits = limits._replace(gpu=values.gpu(given["gpu"], "mps.gpu"))
    return limits


def _count(raw: object) -> int:
    return ALL_GPUS if str(raw).strip().lower() == "all" else values.integer(raw, "gpus", 1, _MAX_GPUS)


def read_env_file(entry: Entry) -> str:
    path = entry.options.get("env_file")
    if not path or entry.state == "absent":
        return ""
    try:
        with open(os.path.expanduser(os.path.expandvars(str(path))), encoding="utf-8") as file:
            text = file.read(_MAX_ENV_FILE + 1)
    except OSError as error:
        raise MpsError(f"{entry.name}: env_file {path} cannot be read on the host ({error.strerror}).") from None
    except UnicodeDecodeError:
        raise MpsError(f"{entry.name}: env_file {path} is not UTF-8; save it as UTF-8.") from None
    if len(text) > _MAX_ENV_FILE:
        raise MpsError(f"{entry.name}: env_file {path} is larger than {_MAX_ENV_FILE >> 20} MiB.")
    if text.startswith("\ufeff"):
        raise MpsError(
            f"{entry.name}: env_file {path} starts with a byte-order mark, "
            "which would become part of the first variable's name; save it without one."
        )
    # docker_container's own error would quote the line, secret and all.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.startswith("#") and "=" not in line:
            raise MpsError(f"{entry.name}: line {number} of env_file {path} is not NAME=value.")
    return text


def variables(entry: Entry, env_file: str) -> dict[str, str]:
    """The entry's own variables, from its env_file and its env. docker_container also reads `A=1 B=2` as an env."""
    env = entry.options.get("env") or {}
    lines = [line.strip() for line in env_file.split("\n") if not line.startswith("#")]
    lines += re.split(r"[\s,]+", env) if isinstance(env, str) else []
    return {**dict(line.split("=", 1) for line in lines if "=" in line), **(env if isinstance(env, Mapping) else {})}


def requested_access(entry: Entry) -> Access:
    """What the entry's own options ask of the GPUs. What is malformed is left for docker_container to refuse."""
    options = entry.options
    given = options.get("device_requests")
    requests = tuple(
        GpuRequest(
            str(request.get("driver") or ""),
            int(request["count"]) if re.fullmatch(r"-?[0-9]+", str(request.get("count"))) else 0,
            tuple(values.words(request.get("device_ids"))),
        )
        for request in (given if isinstance(given, list) else [])
        if isinstance(request, Mapping) and ("nvidia" in str(request) or "gpu" in str(request))
    )
    devices = tuple(device.partition(":")[0] for device in values.words(options.get("devices")))
    runtime = str(options.get("runtime") or "")
    return Access(requests, devices, runtime, env=variables(entry, read_env_file(entry)) if runtime == "nvidia" else {})
