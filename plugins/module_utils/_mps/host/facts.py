"""The result of mps_facts."""

from __future__ import annotations

import os
from typing import Any

from .. import capability, config, launch, paths
from ..adapters import nvml
from ..health import probe, toolkit
from ..health.status import OK


def gather(pynvml_directory: str | None) -> dict[str, Any]:
    current = config.load()
    inventory = nvml.read(pynvml_directory)
    shared = current.daemon.gpus if current else None
    unmet = capability.unmet(inventory, shared, capability.missing_binaries())
    unmet += toolkit.unmet() if inventory.has_gpu else []
    pipes = probe.Pipes.rolled_out(current.daemon.pipe_directory) if current else probe.Pipes.by_hand(None)
    started = launch.load()
    return {
        "has_gpu": inventory.has_gpu,
        "capable": not unmet,
        "unmet_conditions": unmet,
        "driver_version": inventory.driver,
        "gpus": [
            {
                "index": gpu.number,
                "uuid": gpu.uuid,
                "name": gpu.name,
                "memory_mib": gpu.total_mib,
                "vgpu": gpu.vgpu,
                "mig": gpu.mig,
                "exclusive_mode": gpu.compute_mode == nvml.EXCLUSIVE_PROCESS,
                "shared": gpu.uuid in (shared or []),
            }
            for gpu in inventory.gpus
        ],
        "daemon": {
            "rolled_out": current is not None,
            "enabled": os.path.exists(paths.DAEMON_ENABLED),
            "maintenance": bool(current and current.maintenance),
            "answering": probe.probe(pipes, config.Thresholds().timeout).status == OK,
            "pipe_directory": pipes.daemon,
            "multiuser": started.multiuser if started else None,
        },
    }
