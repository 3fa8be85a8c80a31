"""The three steps of nvidia-mps.service. What depends on the driver is chosen here, at each start."""

from __future__ import annotations

import os
import select
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from .. import config, launch, paths
from ..adapters import control, nvml, process
from ..errors import MpsError
from ..health import server_start, signals, stability, surroundings
from . import device_nodes, gpu_modes, pipes, shm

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
    if owner := surroundings.foreign_daemon(daemon.pipe_directory):
        raise MpsError(f"Another MPS daemon runs on {daemon.pipe_directory}: {owner}.")
    pipes.prepare(daemon.pipe_directory)
    shm.provide(current.shm_mib)
    with _noting_errors():
        device_nodes.provide(_STEP_TIMEOUT)
    _set_modes_aside(daemon.exclusive_gpus)

    multiuser = serves_several_users(binary)
    launch.save(daemon, multiuser=multiuser)
    # In the journal, each probe would leave its lines. The reporter reads this file and keeps it short.
    log = os.open(paths.DAEMON_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    # A probe by any user looks there to tell a server's start from a wedge.
    os.fchmod(log, 0o644)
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


def _set_modes_aside(exclusive: Sequence[str]) -> None:
    """Sets the GPUs' modes in another process of the unit, since a cold driver outlasts the unit's start timeout."""
    done, working = os.pipe()
    if child := os.fork():
        os.close(working)
        os.waitpid(child, 0)
        # The first client should find exclusive mode in force. Nothing depends on persistence mode.
        select.select([done], [], [], _STEP_TIMEOUT if exclusive else 0)
        os.close(done)
        return
    try:
        # Twice, so that the daemon has no child that is not one of its servers.
        if not os.fork():
            with _noting_errors():
                gpu_modes.enforce(exclusive)
                # A cold driver may have made its files only now.
                device_nodes.provide(nvml.TIMEOUT)
    finally:
        os._exit(0)


@contextmanager
def _noting_errors() -> Iterator[None]:
    """Writes an error to the journal, and goes on: running containers need the daemon whatever ails the GPUs."""
    try:
        yield
    except (MpsError, OSError) as error:
        sys.stderr.write(f"{error}\n")
        sys.stderr.flush()


def await_answer() -> None:
    """Waits for the daemon to answer, and opens it to clients. The unit then counts as started."""
    directory = config.require().daemon.pipe_directory
    while _is_alive(os.environ.get("MAINPID")):
        if _is_up(directory) and not surroundings.foreign_daemon(directory):
            pipes.open_to_clients(directory)
            signals.wake()
            return
        time.sleep(0.02)
    raise MpsError(f"The daemon exited before it answered. See {paths.DAEMON_LOG}.")


def _is_up(directory: str) -> bool:
    try:
        control.ping(directory, 1.0)
    except control.SilentError:
        # A client came first. Killing the daemon at the start timeout would only have its server begin again.
        return server_start.verdict(paths.DAEMON_LOG) is not None
    except control.ControlError as error:
        return isinstance(error, control.BusyError)
    return True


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
