"""Takes the collection off a host."""

from __future__ import annotations

import glob
import os
import shutil
from contextlib import suppress
from typing import Any

from .. import launch, paths, storage
from ..adapters import docker, systemd
from ..errors import MpsError
from ..ledger import holders
from ..ledger.holders import Container
from ..locks import host_lock
from ..notify import metrics
from . import disruption, files, gpu_modes, pipes, shm
from .plan import stored_config
from .settings import Settings

# The configuration goes last: until then, a run that was killed finds the rest.
_DIRECTORIES = (paths.LIB, paths.STATE, paths.RUN, paths.ETC)
_FILES = (paths.DAEMON_ENABLED, paths.TIMER_ENABLED, *files.UNIT_PATHS, paths.COMMAND)


def preview(settings: Settings) -> dict[str, Any]:
    # Without our configuration, a unit of the same name is someone else's.
    rolled_out = os.path.isdir(paths.ETC)
    present = [path for path in (*(_FILES if rolled_out else ()), *_DIRECTORIES) if os.path.lexists(path)]
    doomed = _refuse_or_list(settings) if rolled_out else []
    actions = [*(f"drain and remove {container.name}" for container in doomed), *(f"remove {p}" for p in present)]
    diff = [{"before": "".join(f"{path}\n" for path in present), "after": ""}] if present else []
    return {"changed": bool(actions), "due": bool(actions), "actions": actions, "pending": [], "diff": diff}


def apply(settings: Settings) -> dict[str, Any]:
    with host_lock():
        result = preview(settings)
        if os.path.isdir(paths.ETC):
            result["warnings"] = _dismantle(settings)
        for directory in filter(os.path.isdir, _DIRECTORIES):
            shutil.rmtree(directory)
    return result


def _refuse_or_list(settings: Settings) -> list[Container]:
    if docker.is_installed() and not docker.is_running():
        raise MpsError("Docker is not running, so it is unknown whether MPS containers exist. Start it first.")
    doomed = [container for container in holders.containers_if_running() if container.is_mps]
    if not settings.allow_disruption:
        way_out = "or set mps_host_allow_disruption to true"
        if doomed:
            names = ", ".join(container.name for container in doomed)
            raise MpsError(f"Without MPS, {names} would have no limits. Remove the containers first, {way_out}.")
        if clients := max(map(disruption.attached_clients, _pipe_directories()), default=0):
            raise MpsError(f"{clients} client(s) are attached to the daemon. Stop them first, {way_out}.")
    return doomed


def _pipe_directories() -> set[str]:
    """Where a daemon of ours may run. Its own record counts too, since the configuration may be damaged or newer."""
    return {record.daemon.pipe_directory for record in (stored_config(), launch.load()) if record}


def _dismantle(settings: Settings) -> list[str]:
    current = stored_config()
    doomed = _refuse_or_list(settings)
    # The reporter goes first, so that nobody is paged.
    storage.discard(paths.TIMER_ENABLED)
    _stop(paths.TIMER_UNIT, paths.REPORTER_UNIT)
    warnings = disruption.suspend(doomed)
    for container in doomed:
        docker.remove(container.id)
    _stop(paths.DAEMON_UNIT)
    try:
        gpu_modes.restore()
    except MpsError as error:
        warnings.append(f"{error} The next boot restores them.")
    shm.remove()
    for directory in _pipe_directories():
        pipes.remove(directory)
    metrics_files = [f"{current.metrics_directory}/{metrics.FILE}"] if current and current.metrics_directory else []
    for path in (*metrics_files, *_FILES):
        # With what a writer that was killed has left beside it.
        for each in (path, *glob.glob(f"{glob.escape(path)}.*.tmp")):
            storage.discard(each)
    for unit in files.UNIT_NAMES:
        with suppress(MpsError):
            systemd.systemctl("reset-failed", unit)
    # Stopped units without files do no harm, so a reload is not worth any container's GPU.
    if not disruption.endangered_by_reload(holders.containers_if_running()):
        systemd.systemctl("daemon-reload")
    return warnings


def _stop(*names: str) -> None:
    for name, unit in zip(names, systemd.show(*names)):
        if unit["ActiveState"] != "inactive":
            systemd.systemctl("stop", name)
