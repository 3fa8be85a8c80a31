"""The copy of this package that a host runs. A new one is put beside the old, and one link switches over."""

from __future__ import annotations

import compileall
import hashlib
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping

from .. import paths, storage
from . import files

Sources = Mapping[str, str]


def read(directory: str) -> dict[str, str]:
    """Every file below the directory, by its relative path."""
    sources = {}
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        for name in names:
            with open(f"{parent}/{name}", encoding="utf-8", errors="replace") as file:
                sources[os.path.relpath(file.name, directory)] = file.read()
    return sources


def digest(sources: Sources) -> str:
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def is_installed(wanted_digest: str) -> bool:
    """Whether the host has these sources, with the right modes, and compiled for this Python."""
    sources = read(paths.RELEASE)
    installed = [f"{paths.RELEASE}/{name}" for name in sources]
    modes = {**dict.fromkeys(installed, 0o644), **dict.fromkeys(map(os.path.dirname, installed), 0o755)}
    return (
        digest(sources) == wanted_digest
        and all(files.is_roots(path, mode) for path, mode in modes.items())
        and all(os.path.exists(importlib.util.cache_from_source(path)) for path in installed)
    )


def unpack(sources: Sources) -> str:
    """Writes the sources into a new directory, and returns its name for the link."""
    storage.make_directory(paths.LIB)
    directory = tempfile.mkdtemp(prefix="release-", dir=paths.LIB)
    files.open_up([directory])
    for name, text in sources.items():
        storage.write(f"{directory}/{name}", text.encode(), durable=True)
    # The reporter's sandbox keeps it from caching bytecode itself.
    compileall.compile_dir(directory, quiet=2)
    return os.path.basename(directory)


def prune(links: Iterable[files.File | None]) -> None:
    """Remove every release that none of these points to."""
    keep = {link.content.decode() for link in links if link}
    for name in os.listdir(paths.LIB):
        if name.startswith("release-") and name not in keep:
            shutil.rmtree(f"{paths.LIB}/{name}")
