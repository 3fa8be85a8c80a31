"""Versioned JSON documents, replaced atomically."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from .errors import MpsError

Content = dict[str, Any]


class DamagedError(MpsError):
    """A stored document is not what any release writes."""


class Document(NamedTuple):
    """A JSON file with a format version of its own. A durable one also survives a power cut."""

    path: str
    version: int = 1
    mode: int = 0o644
    durable: bool = False

    def under(self, root: str) -> Document:
        """The same document in another root directory. The host's own is the empty one."""
        return self._replace(path=root + self.path)

    def load(self) -> Content | None:
        """The content, or None if there is no such file."""
        try:
            with open(self.path, "rb") as file:
                content: Content = json.load(file)
            version = int(content.pop("format"))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
            raise DamagedError(f"{self.path} is damaged") from error
        if version != self.version:
            raise MpsError(
                f"{self.path} has format {version}, and this release reads {self.version}. Upgrade gpushare.mps."
            )
        return content

    def recall(self) -> Content:
        """The content of a document that can be rebuilt: one that is missing or damaged reads as empty."""
        try:
            return self.load() or {}
        except DamagedError:
            return {}

    def encode(self, content: Content, indent: int | None = None) -> bytes:
        return json.dumps({"format": self.version, **content}, indent=indent).encode() + b"\n"

    def save(self, content: Content) -> None:
        write(self.path, self.encode(content), self.mode, durable=self.durable)


def write(path: str, content: bytes, mode: int = 0o644, *, durable: bool = False) -> None:
    """Readers see the old content or the new, never a part. Durable content also survives a power cut."""
    make_directory(os.path.dirname(path))
    scratch = f"{path}.{os.getpid()}.tmp"
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(scratch, path)
        if durable:
            _sync(os.path.dirname(path))
    except OSError as error:
        discard(scratch)
        # An error in the writing itself, such as a full disk, names no file.
        raise OSError(error.errno, error.strerror, path) from error


def _sync(directory: str) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def link(target: str, path: str) -> None:
    """Point a symbolic link at target, atomically."""
    make_directory(os.path.dirname(path))
    scratch = f"{path}.{os.getpid()}.tmp"
    discard(scratch)
    os.symlink(target, scratch)
    os.replace(scratch, path)


def make_directory(path: str) -> None:
    """Any user may read the status, whatever umask Ansible ran under."""
    if not os.path.isdir(path):
        make_directory(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path)
        os.chmod(path, 0o755)  # noqa: S103


def discard(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
