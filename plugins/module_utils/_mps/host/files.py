"""The files of a rollout: what they should be, what they are, and the difference."""

from __future__ import annotations

import os
import shlex
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .. import documents, paths, storage
from ..config import Config, Secrets
from ..errors import UNKNOWN

UNIT_NAMES = (paths.DAEMON_UNIT, paths.REPORTER_UNIT, paths.TIMER_UNIT)
UNIT_PATHS = tuple(f"{paths.UNITS}/{name}" for name in UNIT_NAMES)

_OPEN = 0o755
# The link is resolved once, so that a tick never mixes two releases. -IS saves most of Python's start-up.
# With -Xutf8, a check's arguments do not depend on the host's locale.
_COMMAND = f"""#!/bin/sh
# Installed by the Ansible collection gpushare.mps.
program='import os, sys; sys.path.insert(0, os.path.realpath("{paths.RELEASE}"))
from _mps.entry_point import main; main()'

python={{python}}
[ -x "$python" ] && exec "$python" -ISXutf8 -c "$program" "$@"

# The rollout's Python is gone, as after an upgrade of the distribution.
for python in /usr/bin/python3 /usr/local/bin/python3 /usr/bin/python3.* /usr/local/bin/python3.*; do
    case $python in *-*) continue ;; esac
    "$python" -ISc 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null &&
        exec "$python" -ISXutf8 -c "$program" "$@"
done
echo "mps-health: this host has no Python 3.9 or later. Install one, and roll out again." >&2
exit {UNKNOWN}
"""


class File(NamedTuple):
    """A file or a symbolic link. A link has no mode, and its target as content."""

    content: bytes
    mode: int | None = 0o644
    uid: int = 0


Files = Mapping[str, "File | None"]


def wanted(config: Config, secrets: Secrets, units: Mapping[str, str]) -> Files:
    """The files that the host should have, in the order of writing. None stands for one that it should not have."""

    def enabled(unit: str) -> File:
        # What `systemctl enable` makes, without its daemon-reload.
        return File(f"{paths.UNITS}/{unit}".encode(), None)

    return {
        paths.SECRETS: File(documents.SECRETS.encode(secrets._asdict(), 2), documents.SECRETS.mode),
        paths.CONFIG: of_config(config),
        paths.COMMAND: File(_COMMAND.format(python=shlex.quote(sys.executable)).encode(), 0o755),
        **{f"{paths.UNITS}/{name}": File(units[name].encode()) for name in UNIT_NAMES},
        paths.DAEMON_ENABLED: None if config.maintenance else enabled(paths.DAEMON_UNIT),
        paths.TIMER_ENABLED: enabled(paths.TIMER_UNIT),
    }


def of_config(config: Config) -> File:
    return File(documents.CONFIG.encode(config.document(), 2))


def closed_directories(pipe_directory: str) -> list[str]:
    """Our directories that have another mode or owner. Root would not notice, but other users would be shut out."""
    own = (paths.ETC, paths.LIB, paths.STATE, paths.RUN, pipe_directory, paths.CLIENTS)
    return [path for path in own if os.path.isdir(path) and not is_roots(path, _OPEN)]


def open_up(directories: Iterable[str]) -> None:
    for path in directories:
        os.chown(path, 0, 0)
        os.chmod(path, _OPEN)


def is_roots(path: str, mode: int) -> bool:
    status = os.stat(path)
    return (status.st_uid, stat.S_IMODE(status.st_mode)) == (0, mode)


def read(path: str) -> File | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(status.st_mode):
        return File(os.readlink(path.encode()), None)
    with open(path, "rb") as file:
        return File(file.read(), stat.S_IMODE(status.st_mode), status.st_uid)


def differing(files: Files) -> Files:
    return {path: file for path, file in files.items() if read(path) != file}


def write(files: Files) -> None:
    for path, file in files.items():
        if file is None:
            storage.discard(path)
        elif file.mode is None:
            storage.link(file.content.decode(), path)
        else:
            storage.write(path, file.content, file.mode, durable=True)


def diff(files: Files) -> list[dict[str, str]]:
    """How these files differ from the host's, in the form of Ansible's --diff."""

    def show(path: str, file: File | None, age: str) -> str:
        if file is None:
            return ""
        if file.mode is None:
            return f"link to {file.content.decode(errors='replace')}\n"
        text = (
            f"({age} sinks and checks, not shown)\n" if path == paths.SECRETS else file.content.decode(errors="replace")
        )
        return f"(mode {file.mode:04o}, uid {file.uid})\n{text}"

    return [
        {"before_header": p, "after_header": p, "before": show(p, read(p), "old"), "after": show(p, file, "new")}
        for p, file in files.items()
    ]
