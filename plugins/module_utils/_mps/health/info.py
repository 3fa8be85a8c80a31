"""All that anyone may know about a host's health, from what is stored. This is mps_health_info and `mps-health`."""

from __future__ import annotations

import os
import time
from typing import Any

from .. import config, launch, paths
from . import status_file


def of_rolled_out(current: config.Config) -> dict[str, Any]:
    stored = status_file.load()
    published = status_file.aged(stored, time.monotonic())
    pending = list(current.pending)
    started = launch.load() if os.path.exists(paths.DAEMON_LINK) else None
    if started and started.driver != launch.installed_driver() and not any(launch.DRIVER_CHANGED in p for p in pending):
        pending.append(f"restart pending: {launch.DRIVER_CHANGED}")
    return {
        "rolled_out": True,
        "has_gpu": True,
        "maintenance": current.maintenance,
        "pending": pending,
        "health": status_file.health_now(stored),
        **{key: published[key] for key in ("gpus", "sinks", "problems")},
        # The reporter of release 0.1.0 does not say.
        "serving": published.get("serving", {}),
    }


def of_bare(pynvml_directory: str | None) -> dict[str, Any]:
    from ..adapters import nvml

    has_gpu = nvml.has_gpu(pynvml_directory)
    lists: dict[str, Any] = {key: [] for key in ("pending", "gpus", "sinks", "problems")}
    return {
        "rolled_out": False,
        "has_gpu": has_gpu,
        "maintenance": False,
        "health": status_file.document([], []),
        "serving": {},
        **lists,
    }
