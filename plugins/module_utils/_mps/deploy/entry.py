"""Reads the user's list of containers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import values
from ..errors import MpsError
from ..ledger.holders import base_name

MAX_ENTRIES = 1000
ALL_GPUS = -1
PRIORITIES = {"normal": 0, "low": 1}
RUNNING_STATES = ("started", "healthy")

_STATES = ("absent", "present", "stopped", *RUNNING_STATES)
_PULLS = ("never", "missing", "always", "true", "false", "yes", "no")
_MPS_KEYS = ("memory", "max_compute_percent", "priority", "processes", "gpu")
_NEVER_EMPTY = ("max_compute_percent", "processes")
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


class BadEntriesError(MpsError):
    """`entries` has what could be read, with a stand-in for each bad value. It is only good for finding more faults."""

    def __init__(self, problems: Sequence[str], entries: Sequence[Entry]) -> None:
        super().__init__(" ".join(problems))
        self.entries = entries


class _Problems(list[str]):
    def read(self, stand_in: Any, reader: Callable[..., Any], *arguments: object) -> Any:
        try:
            return reader(*arguments)
        except MpsError as error:
            self.append(str(error))
            return stand_in


def parse_all(raw: object, variable: str, defaults: Mapping[str, Any] | None = None) -> list[Entry]:
    """Every bad value gets a sentence, so that one run shows them all."""
    items = values.sequence(raw, variable)
    if len(items) > MAX_ENTRIES:
        raise MpsError(f"{variable} has {len(items)} entries, and the limit for a host is {MAX_ENTRIES}.")
    entries: dict[str, Entry] = {}
    problems = _Problems()
    for number, item in enumerate(items, 1):
        if name := problems.read(None, _name, item, f"Entry {number} of {variable}"):
            own = _Problems()
            entry = _parse(name, item, defaults or {}, own)
            problems += [f"{name}: {problem}" for problem in own]
            if entries.setdefault(name, entry) is not entry:
                problems.append(f"{name} is listed twice in {variable}.")
    if problems:
        raise BadEntriesError(problems, list(entries.values()))
    return list(entries.values())


def is_name(name: str) -> bool:
    return re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{1,199}", name) is not None


def always_pulls(options: Mapping[str, Any]) -> bool:
    return str(options.get("pull")).lower() in {"always", "true", "yes"}


def _name(item: object, place: str) -> str:
    if not isinstance(item, Mapping):
        raise MpsError(f"{place} must be a mapping with a name.")
    name = values.text(item.get("name"), f"{place}: name").lstrip("/")
    if not is_name(name) or base_name(name) != name:
        raise MpsError(f"{place}: {name[:60]!r} is not a container name; use 2 to 200 of letters, digits, _ . and -.")
    return name


def _parse(name: str, item: Mapping[str, Any], defaults: Mapping[str, Any], problems: _Problems) -> Entry:
    ours = {key: value for key, value in item.items() if str(key).lower() in {"mps", "gpus"}}
    options = {**defaults, **{key: value for key, value in item.items() if key not in ours}}
    depends_on = problems.read((), _names, options.pop("depends_on", None))
    if isinstance(options.get("image"), str):
        # Docker ignores a tag beside a digest. docker_container does not, so it never finds the image on the host.
        options["image"] = re.sub(r":[\w.-]+(?=@sha256:)", "", options["image"])
    state = problems.read("started", values.choice, options.get("state") or "started", "state", _STATES)
    if options.get("pull") is not None:
        # The deploy pulls by itself, so docker_container never sees this option.
        problems.read("", values.choice, options["pull"], "pull", _PULLS)
    if len(ours) > 1:
        problems.append("give mps to share a GPU or gpus to have whole ones, not both.")
    if run_together := list(_run_together(item, options)):
        problems += run_together
        env = options.get("env")
        options["env"] = {k: v for k, v in env.items() if isinstance(v, str)} if isinstance(env, Mapping) else {}
    entry = Entry(name, state, {**options, "name": name, "state": state}, depends_on=depends_on)
    for key, value in ours.items():
        if key.lower() == "mps":
            entry = entry._replace(mps=problems.read(Limits(1), _limits, value, problems))
        else:
            entry = entry._replace(gpus=problems.read(1, _count, value))
    return entry


def _names(raw: object) -> tuple[str, ...]:
    if isinstance(raw, Mapping) or any(isinstance(item, Mapping) for item in (raw if isinstance(raw, list) else ())):
        raise MpsError("depends_on must be a list of names. It always waits until they are up and healthy.")
    return tuple(name.lstrip("/") for name in values.words(raw))


def _run_together(item: Mapping[str, Any], options: Mapping[str, Any]) -> Iterator[str]:
    """YAML reads `TOKEN:hush` as a key, and `a,b` as two. Such a key holds a value, so no message shows it."""
    for number, key in enumerate(item, 1):
        if not re.fullmatch(r"[A-Za-z_]\w*", str(key)):
            yield f"key {number} of the entry is no option. Is the space after a colon missing?"
    env = {} if options.get("state") == "absent" else options.get("env") or {}
    if not isinstance(env, (Mapping, str)):
        yield "env must be a mapping of names to values."
    for number, (name, value) in enumerate(env.items() if isinstance(env, Mapping) else (), 1):
        if value is None or not re.fullmatch(r"[^=\0]+", str(name)):
            yield f"variable {number} of env is not NAME: value. Put a space after the colon, and the value in quotes."
        elif not isinstance(value, str) or "\0" in value:
            yield f"the value of env.{name} must be text; put it in quotes."


def _limits(raw: Any, problems: _Problems) -> Limits:
    # An empty `mps:` is an error, since passing the entry on would run it with no limit.
    given = values.mapping({} if raw is None else raw, "mps", _MPS_KEYS)
    for key, value in (raw or {}).items():
        # A lookup that finds nothing gives empty text, which must not take a limit away.
        if str(key).strip().lower() in _NEVER_EMPTY and value is not None and values.is_blank(value):
            problems.append(f"mps.{key} is empty text. Give it a value, or make it null, or leave it out.")
    if "memory" not in given:
        problems.append("mps.memory is required, such as 4096 (MiB) or 4GiB.")

    def read(key: str, default: object, reader: Callable[..., Any], *bounds: object) -> Any:
        return problems.read(default, reader, given[key], f"mps.{key}", *bounds) if key in given else default

    return Limits(
        read("memory", 1, values.memory_mib),
        read("max_compute_percent", None, values.integer, 1, 100, "%"),
        read("priority", None, values.choice, PRIORITIES),
        read("processes", 1, values.integer, 1, _MAX_PROCESSES),
        read("gpu", None, values.gpu),
    )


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
