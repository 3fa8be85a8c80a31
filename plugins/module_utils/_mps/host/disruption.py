"""Who would suffer from a restart or a reload, and how MPS containers are stopped for one and brought back."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import paths
from ..adapters import control
from ..adapters.nvml import Gpu
from ..deploy import drain, lifecycle, namespaces, suspended
from ..deploy.system import System
from ..errors import MpsError
from ..health import server_start, status_file
from ..ledger import holders
from ..ledger.holders import Container

_TIMEOUT = 3.0


def attached_clients(pipe_directory: str, gpus: Sequence[Gpu] = ()) -> int:
    """A daemon that does not answer may still have a server at work, so others are asked too."""
    pids = {process.pid for gpu in gpus for process in gpu.processes if process.is_mps_client}
    try:
        return len({client.pid for client in control.attachments(pipe_directory, _TIMEOUT).clients})
    except control.ControlError:
        remembered = status_file.load().get("attached", [])
        # A server starts only for a client, which no list has yet.
        waiting = server_start.verdict(paths.DAEMON_LOG) is not None
        return len(pids | {pid for pid in remembered if os.path.exists(f"/proc/{pid}")}) + waiting


def endangered_by_reload(containers: Sequence[Container]) -> list[str]:
    return [c.name for c in containers if c.running and holders.loses_gpu_on_reload(c.access)]


def suspend(containers: Sequence[Container]) -> list[str]:
    """Drains every client, and stops the MPS containers and those in their namespaces.

    They are noted first, for a run that is killed here.
    """
    system = System()
    shared = [container for container in containers if container.is_mps and container.running]
    followers = namespaces.followers([container.id for container in shared], containers)
    running = namespaces.in_start_order([*shared, *(c for c in followers if c.running)])
    suspended.add(system, (container.id for container in running))
    warnings = [
        f"{container.name} has auto_remove, so Docker removes it as it stops. Deploy it again afterwards."
        for container in running
        if container.auto_remove
    ]
    warnings += [warning for container in reversed(running) for warning in lifecycle.stop(system, container)]
    return warnings + [f"A client was not drained: {why}" for why in drain.detach({}, everyone=True).failures]


def resume() -> None:
    """Starts what `suspend` stopped."""
    if failures := suspended.resume(System(), retry=False):
        raise MpsError(" ".join(failures))
