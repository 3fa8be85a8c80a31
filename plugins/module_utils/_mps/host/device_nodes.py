"""NVIDIA's files under /dev. The driver makes them on first use, but Docker needs them as soon as it starts."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from .. import storage
from ..adapters import nvml, process


def provide(timeout: float) -> None:
    if not os.path.exists("/dev/nvidiactl"):
        nvml.read(timeout=timeout)
    if not os.path.exists("/dev/nvidia-uvm") and (helper := process.find("nvidia-modprobe")):
        process.run([helper, "--unified-memory", "--create-nvidia-device-file=0"], timeout)
    for name in os.listdir("/dev"):
        # Running containers need the daemon more than they need a link.
        with suppress(OSError):
            if name.startswith("nvidia"):
                _link(name)


def _link(name: str) -> None:
    """Links a device under /dev/char. With runc 1.1.3 to 1.1.6, a reload takes devices without that link away."""
    node = os.lstat(f"/dev/{name}")
    link = f"/dev/char/{os.major(node.st_rdev)}:{os.minor(node.st_rdev)}"
    if stat.S_ISCHR(node.st_mode) and not os.path.exists(link):
        storage.link(f"../{name}", link)
