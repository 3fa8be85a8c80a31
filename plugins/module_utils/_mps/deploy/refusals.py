"""Gathers every problem of every entry, so that one run shows them all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..adapters import docker_options
from ..adapters.docker_types import Image, Mount
from ..errors import MpsError
from . import conflicts
from .entry import BadEntriesError, Entry, always_pulls, is_name, parse_all, read_env_file
from .system import Setup, System


def read_entries(system: System, raw: object, variable: str, defaults: Mapping[str, Any] | None = None) -> list[Entry]:
    """As `parse_all`, but its error also has what is wrong with the rest of the list."""
    try:
        return parse_all(raw, variable, defaults)
    except BadEntriesError as error:
        setup = system.read_setup() if any(entry.needs_gpu for entry in error.entries) else None
        raise MpsError(" ".join([str(error), *problems(system, setup, error.entries)])) from None


def problems(system: System, setup: Setup | None, entries: Sequence[Entry], *, pulled: bool = False) -> list[str]:
    """Until the deploy has `pulled`, an image that it will pull says nothing: the new one may be the remedy."""
    if setup is None:
        return []
    images = _Images(system, pulled=pulled)
    found = []
    for entry in (entry for entry in entries if entry.needs_gpu):
        try:
            env_file = read_env_file(entry)
        except MpsError as error:
            env_file = ""
            found.append(str(error))
        found += [f"{entry.name}: {why}." for why in _of_gpu_entry(system, setup, entry, env_file, entries, images)]
    if found and setup.serves_one_user:
        # Otherwise the booking says it, which also knows of other deploys and of what this one removes.
        listed = {entry.name for entry in entries}
        others = {c.name: uid(c.user) for c in system.containers() if c.is_mps and c.name not in listed}
        found += second_users(users(system, entries), others)
    return found


def users(system: System, entries: Sequence[Entry]) -> dict[str, str]:
    """The user of each MPS entry. One that takes it from an image has none until that has been pulled."""
    images = _Images(system, pulled=True)
    found = {}
    for entry in (entry for entry in entries if entry.mps and entry.needs_gpu):
        if (user := entry.options.get("user")) not in {None, ""} or not entry.options.get("image"):
            found[entry.name] = uid(user or "")
        elif image := images.of(entry):
            found[entry.name] = uid(image.user)
    return found


def second_users(wanted: Mapping[str, str], present: Mapping[str, str]) -> list[str]:
    """For a daemon that serves one user at a time. Both have the user of each name."""
    first, first_user = next(iter({**present, **wanted}.items()), ("", ""))
    return [
        f"{name} runs as user {user} and {first} as {first_user}, but this driver's MPS daemon serves one "
        f"user at a time, so {name} would hang. Give both the same numeric user, or upgrade to driver 555."
        for name, user in wanted.items()
        if user != first_user
    ]


def uid(user: object) -> str:
    name = str(user).partition(":")[0]
    return "0" if name in {"", "root"} else name


class _Images:
    def __init__(self, system: System, *, pulled: bool) -> None:
        self._docker = system.docker
        self._pulled = pulled
        self._known: dict[str, Image | None] = {}

    def of(self, entry: Entry) -> Image | None:
        reference = str(entry.options.get("image") or "")
        if not reference or (always_pulls(entry.options) and not self._pulled):
            return None
        if reference not in self._known:
            self._known[reference] = self._docker.image(reference) if self._docker.is_installed() else None
        return self._known[reference]


def _of_gpu_entry(  # noqa: PLR0913, PLR0917
    system: System, setup: Setup, entry: Entry, env_file: str, entries: Sequence[Entry], images: _Images
) -> list[str]:
    if entry.is_remote:
        return ["a GPU entry needs the host's own Docker; remove docker_host and DOCKER_HOST"]
    constraints = conflicts.Constraints.of(setup.config, setup.inventory, selinux=setup.selinux)
    try:
        return docker_options.misshapen(entry.options) or conflicts.of_entry(
            entry, env_file, images.of(entry), list(_inherited(system, entry, entries, {entry.name})), constraints
        )
    except MpsError as error:
        return [str(error).removesuffix(".")]


def _inherited(system: System, entry: Entry, entries: Sequence[Entry], seen: set[str]) -> Iterator[Mount]:
    """The mounts that `volumes_from` brings: a listed container's by its entry, and any other's as it is."""
    for reference in entry.options.get("volumes_from") or []:
        name = str(reference).partition(":")[0].lstrip("/")
        listed = next((each for each in entries if each.name == name and each.options.get("image")), None)
        if listed is None:
            container = system.inspect(name) if system.docker.is_installed() and is_name(name) else None
            yield from container.access.mounts if container else ()
        elif name not in seen and not docker_options.misshapen(listed.options):
            seen.add(name)
            yield from docker_options.mounts(listed.options)
            yield from _inherited(system, listed, entries, seen)
