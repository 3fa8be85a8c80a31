"""The three steps of nvidia-mps.service. What depends on the driver is chosen here, at each start."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from .. import config, launch, paths
from ..adapters import control, process
from ..errors import MpsError
from ..health import signals, stability
from . import compute_mode, device_nodes, pipes, shm

# RestartPreventExitStatus in the unit.
_EX_CONFIG = 78
_STEP_TIMEOUT = 3.0
_MULTIUSER = "-multiuser-server"


def run() -> None:
    """Becomes the daemon."""
    current = config.require()
    if current.maintenance:
        sys.stderr.write("The host is in maintenance. Roll out with mps_host_state: present to end it.\n")
        raise SystemExit(_EX_CONFIG)
    daemon = current.daemon
    binary = process.find(control.BINARY)
    if binary is None:
        raise MpsError(f"{control.BINARY} is not installed.")
    if owner := pipes.foreign_daemon(daemon.pipe_directory):
        raise MpsError(f"Another MPS daemon runs on {daemon.pipe_directory}: {owner}.")
    pipes.prepare(daemon.pipe_directory)
    shm.provide(current.shm_mib)
    try:
        device_nodes.provide(_STEP_TIMEOUT)
        compute_mode.make_exclusive(daemon.exclusive_gpus, _STEP_TIMEOUT)
    except MpsError as error:
        # The reporter says what is wrong with the GPUs, and running containers still need the daemon.
        sys.stderr.write(f"{error}\n")

    multiuser = serves_several_users(binary)
    launch.save(daemon, multiuser=multiuser)
    # In the journal, each probe would leave its lines. The reporter reads this file and keeps it short.
    log = os.open(paths.DAEMON_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640)
    sys.stderr.flush()
    os.dup2(log, sys.stdout.fileno())
    env = {
        "PATH": process.SYSTEM_PATH,
        "CUDA_MPS_PIPE_DIRECTORY": daemon.pipe_directory,
        "CUDA_MPS_LOG_DIRECTORY": paths.RUN,
        "CUDA_VISIBLE_DEVICES": ",".join(daemon.gpus),
    }
    argv = shm.as_dev_shm([binary, "-f", *([_MULTIUSER] if multiuser else [])])
    os.execvpe(argv[0], argv, env)  # noqa: S606


def await_answer() -> None:
    """Waits for the daemon to answer, and opens it to clients. The unit then counts as started."""
    directory = config.require().daemon.pipe_directory
    while _is_alive(os.environ.get("MAINPID")):
        with suppress(control.ControlError):
            with suppress(control.BusyError):
                control.ping(directory, 1.0)
            if not pipes.foreign_daemon(directory):
                pipes.open_to_clients(directory)
                signals.wake()
                return
        time.sleep(0.02)
    raise MpsError(f"The daemon exited before it answered. See {paths.DAEMON_LOG}.")


def clean_up() -> None:
    pipes.close_to_clients()
    if os.environ.get("SERVICE_RESULT") != "success":
        with suppress(OSError):
            stability.record_crash()
    signals.wake()


def _is_alive(pid: str | None) -> bool:
    return pid is not None and os.path.exists(f"/proc/{pid}")


def serves_several_users(binary: str) -> bool:
    """Whether the binary knows -multiuser-server. One that does not acts as a client, and finds no daemon."""
    env = {"CUDA_MPS_PIPE_DIRECTORY": f"{os.devnull}/none", "CUDA_MPS_LOG_DIRECTORY": paths.RUN}
    return control.NO_DAEMON not in process.run([binary, "-f", _MULTIUSER], _STEP_TIMEOUT, env=env).output
