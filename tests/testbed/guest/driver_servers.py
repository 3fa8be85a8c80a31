"""The simulated MPS servers. Each is an idle process that stands where the real daemon would have started one."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from . import driver_gpus

_PROGRAM = "/opt/testbed/server/nvidia-cuda-mps-server"


class Daemon:
    """A real control daemon, as its process shows it."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.proc = Path(f"/proc/{pid}")
        env = dict(entry.partition("=")[::2] for entry in (self.proc / "environ").read_text().split("\0"))
        self.multiuser = "-multiuser-server" in (self.proc / "cmdline").read_text().split("\0")
        self.gpus = driver_gpus.selected(driver_gpus.visible_to(pid), env.get("CUDA_VISIBLE_DEVICES"))
        self.directory = Path(env.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"))

    def listens_in(self, directory: Path) -> bool:
        with suppress(OSError):
            return directory.samefile(self.directory) or (directory / "control").samefile(self.directory / "control")
        return False

    def shares_shm_with(self, pid: int) -> bool:
        with suppress(OSError):
            return (self.proc / "root/dev/shm").samefile(f"/proc/{pid}/root/dev/shm")
        return False

    def log(self, line: str) -> None:
        """Where the daemon's own lines go to a file, this one joins them."""
        output = self.proc / "fd/1"
        with suppress(OSError):
            if output.is_file():
                with output.open("a") as file:
                    file.write(f"[{time.strftime('%F %T')}.000 Control {self.pid:5}] {line}\n")

    def adopt(self, pid: int) -> None:
        """Move a process into the daemon's cgroup, so that systemd counts it to the same unit."""
        for line in (self.proc / "cgroup").read_text().splitlines():
            _number, controllers, path = line.split(":", 2)
            for hierarchy in {"name=systemd": ["systemd"], "": ["unified", ""]}.get(controllers, []):
                members = Path(f"/sys/fs/cgroup/{hierarchy}{path}/cgroup.procs")
                if members.exists():
                    members.write_text(str(pid))


class Server:
    """It ends with its daemon. `endings` become readable when either process has exited."""

    def __init__(self, daemon: Daemon, uid: int) -> None:
        self.daemon, self.uid = daemon, uid
        daemon_ending = os.pidfd_open(daemon.pid)
        self._process = subprocess.Popen([_PROGRAM, "infinity"], user=uid)
        self.pid = self._process.pid
        self.endings = (daemon_ending, os.pidfd_open(self.pid))
        with suppress(OSError):
            daemon.adopt(self.pid)
        daemon.log(f"Starting new server {self.pid} for user {uid}")
        daemon.log(f"NEW SERVER {self.pid}: Ready")

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        for ending in self.endings:
            os.close(ending)
