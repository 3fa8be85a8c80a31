"""Follows links without entering a file system that may never answer, as a hard NFS mount whose server is dead."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection

_REMOTE = re.compile(r"nfs4?|cifs|smb3|ceph|lustre|beegfs|gpfs|wekafs|afs|9p|virtiofs|autofs|fuse(\..*)?")
# As in the kernel.
_MAX_LINKS = 40


def remote_mounts(table: str = "/proc/self/mounts") -> frozenset[str]:
    """The mount points of the file systems that another machine or a program serves."""
    with open(table, "rb") as file:
        rows = [os.fsdecode(line).split(" ") for line in file]
    points = (row[1] for row in rows if _REMOTE.fullmatch(row[2]))
    return frozenset(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point) for point in points)


def resolve(path: str, remote: Collection[str]) -> str:
    """Where an absolute path leads. From one of the `remote` mount points on, it is taken as written."""
    reached, ahead, links = "/", path.split("/"), 0
    while ahead:
        step = posixpath.normpath(posixpath.join(reached, ahead.pop(0)))
        is_remote = any(f"{step}/".startswith(f"{point}/") for point in remote)
        if not is_remote and links < _MAX_LINKS and (target := _target(step)):
            links += 1
            ahead[:0] = target.split("/")
            step = "/" if target.startswith("/") else reached
        reached = step
    return reached


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return None
