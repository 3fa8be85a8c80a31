"""Who would suffer from a restart or a reload, and how MPS containers are stopped for one and brought back."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import documents, paths, storage
from ..adapters import control, docker
from ..adapters.nvml import Gpu
from ..deploy import deployed, drain
from ..errors import MpsError
from ..health import status_file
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
        return len(pids | {pid for pid in remembered if os.path.exists(f"/proc/{pid}")})


def endangered_by_reload(containers: Sequence[Container]) -> list[str]:
    return [c.name for c in containers if c.running and holders.loses_gpu_on_reload(c.access)]


def suspended() -> list[str]:
    return list(documents.SUSPENDED.recall().get("containers", []))


def suspend(containers: Sequence[Container]) -> list[str]:
    """Drain every client, and stop the MPS containers. They are noted first, for a run that is killed here."""
    running = [container for container in containers if container.is_mps and container.running]
    if running:
        noted = dict.fromkeys([*suspended(), *(container.id for container in running)])
        documents.SUSPENDED.save({"containers": list(noted)})
    warnings = [
        f"{container.name} has auto_remove, so Docker removes it as it stops. Deploy it again afterwards."
        for container in running
        if container.auto_remove
    ]
    warnings += [warning for container in running for warning in drain.stop(container)]
    return warnings + [f"A client was not drained: {why}" for why in drain.detach({}, everyone=True).failures]


def resume() -> None:
    """Start what `suspend` stopped, unless a deploy has since removed it or wants it stopped."""
    noted = suspended()
    if not noted:
        return
    failures = []
    for container in holders.containers():
        if container.id in noted and not deployed.is_meant_to_rest(container.name):
            try:
                docker.start(container.id)
            except MpsError as error:
                failures.append(f"{container.name} could not be started again. {error}")
    storage.discard(paths.SUSPENDED)
    if failures:
        raise MpsError(" ".join(failures))
