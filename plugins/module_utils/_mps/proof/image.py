"""An image made of the host's own Python, since a host may reach no registry.

The files are copied. The container toolkit adds the driver under /usr, so it would fail on a read-only mount there,
and the host's own libcuda in such a mount would hide a toolkit that adds none.
"""

from __future__ import annotations

import io
import json
import os
import sys
import tarfile
from typing import NamedTuple

from ..adapters import process
from ..errors import MpsError

_TIMEOUT = 60.0
_PYTHON_OPTIONS = ("-ISB", "-Xutf8", "-c")

# Runs after the client's own text, and lists every module and library that is then loaded.
_LIST_FILES = """
for name in ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"):  # what libcuda links to
    ctypes.CDLL(name)
libraries = []
@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)
def note(info, size, data):
    libraries.append(info[1].decode())  # dl_phdr_info.dlpi_name
    return 0
ctypes.CDLL(None).dl_iterate_phdr(note, None)
import os  # Python finds its library by this file
modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
sys.stdout.write("\\n" + json.dumps([[p for p in paths if p and p[0] == "/"] for paths in (modules, libraries)]))
"""

# By the first the toolkit chooses the directory for libcuda. It may run the image's ldconfig to name it.
_FOR_TOOLKIT = ("/etc/debian_version", "/sbin/ldconfig", "/sbin/ldconfig.real")
# With CDI, the toolkit renews only a cache that exists.
_LINKER_FILES = {"etc/ld.so.conf": b"include /etc/ld.so.conf.d/*.conf\n", "etc/ld.so.cache": b""}


class Image(NamedTuple):
    """`archive` is None for an image that the host has already."""

    name: str
    argv: list[str]
    env: dict[str, str]
    archive: bytes | None


def of_user(name: str, program: str) -> Image:
    return Image(name, ["python3", *_PYTHON_OPTIONS, program], {}, None)


def of_host(name: str, program: str) -> Image:
    python = os.path.realpath(sys.executable)
    finished = process.run([python, *_PYTHON_OPTIONS, program + _LIST_FILES], _TIMEOUT)
    last_line = finished.output.strip().rpartition("\n")[2]
    if finished.status != 0:
        raise MpsError(f"{python} cannot be made into an image ({last_line}). Set mps_verify_image.")
    modules, libraries = ([os.path.normpath(path) for path in paths] for paths in json.loads(last_line))
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in filter(os.path.isfile, sorted({python, *modules, *libraries, *_FOR_TOOLKIT})):
            with open(path, "rb") as file:
                _add(tar, path.lstrip("/"), file.read())
        for path, content in _LINKER_FILES.items():
            _add(tar, path, content)
    # The host may know these directories only from its linker's cache.
    env = {"LD_LIBRARY_PATH": ":".join(dict.fromkeys(map(os.path.dirname, libraries)))}
    return Image(name, [python, *_PYTHON_OPTIONS, program], env, archive.getvalue())


def _add(tar: tarfile.TarFile, path: str, content: bytes) -> None:
    member = tarfile.TarInfo(path)
    member.size, member.mode = len(content), 0o755
    tar.addfile(member, io.BytesIO(content))
