"""A test host: a container with systemd, Docker and NVIDIA's MPS binaries."""

from __future__ import annotations

import dataclasses
import functools
import io
import json
import os
import shlex
import subprocess
import tarfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from testbed import engine, image, machine, receiver
from testbed import ssh as sshd
from testbed.gpu import CudaFault, Gpu, NvmlFault, Process, Server, Termination
from testbed.machine import TestbedError

DRIVERS = ("535", "550", "555")
# The binaries of the last real driver, under the version from which the stand-ins have hard limits.
SIMULATED_DRIVER = "615"
WORKLOAD_IMAGE = "testbed/cuda:1"

_LABEL = "gpushare.mps.testbed"
_STATE = "/var/lib/testbed"
_BOOT_TIMEOUT = 180

# Less than --privileged, which fails on a machine that itself lacks a capability.
_CONTAINER_OPTIONS = (
    "--network=none",
    "--sysctl=net.ipv4.ip_forward=1",  # or the inner Docker warns at every run
    "--cgroupns=private",
    "--cap-add=SYS_ADMIN",
    "--cap-add=NET_ADMIN",
    "--cap-add=SYS_PTRACE",
    "--security-opt=seccomp=unconfined",
    "--security-opt=apparmor=unconfined",
    "--security-opt=systempaths=unconfined",
    "--device-cgroup-rule=c 60:* rwm",  # a number for experiments, which no driver has
    "--env=container=docker",
    "--tmpfs=/run:mode=755",
    "--tmpfs=/run/lock",
    "--volume=/var/lib/docker",
    "--stop-signal=SIGRTMIN+3",
    "--stop-timeout=120",
)


class Host:
    """`Host.start(name)` makes a host, and `Host(name)` attaches to one. Leaving a `with` block removes it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.container = f"mps-testbed-{name}"

    def __repr__(self) -> str:
        return f"Host({self.name!r})"

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.remove()

    @classmethod
    def start(
        cls,
        name: str,
        *,
        driver: str | None = DRIVERS[-1],
        gpus: Sequence[Gpu] = (Gpu(), Gpu()),
        ssh: bool = False,
        mounts: Mapping[Path, str] | None = None,
        suite: str = image.SUITE,
        cgroup_v2: bool = False,
    ) -> Host:
        """Boot a fresh host, in place of any test host of that name.

        A host with no GPUs, or with `driver=None`, has no NVIDIA software. `mounts` maps directories of this machine
        to paths on the host. `suite` is a Debian release. Without `cgroup_v2`, the host has the machine's cgroups.
        """
        state = {
            "driver": _checked(driver) if driver and gpus else "",
            "gpus": _gpu_lines(gpus),
            "fault": "",
            "old_toolkit": "",
            "terminations": "",
            "authorized_keys": sshd.public_key() if ssh else "",
        }
        options = [f"--volume={Path(source).resolve()}:{target}" for source, target in (mounts or {}).items()]
        options.append("--env=TESTBED_CGROUP=2" if cgroup_v2 else "--env=TESTBED_CGROUP")
        host = cls(name)
        host.remove()
        options += [f"--name={host.container}", f"--hostname={name}", f"--label={_LABEL}={name}"]
        options += [f"--label={_LABEL}.connection={'ssh' if ssh else 'docker'}"]
        engine.docker("create", *_CONTAINER_OPTIONS, *options, image.build(suite), "/opt/testbed/boot.sh")
        try:
            engine.docker("cp", "-", f"{host.container}:{_STATE}", stdin=_archive(state))
            engine.docker("start", host.container)
            host._await_boot()
            host.run("docker", "import", '--change=CMD ["idle"]', "/opt/testbed/workload.tar", WORKLOAD_IMAGE)
        except BaseException:
            host.remove()
            raise
        return host

    @classmethod
    def all(cls) -> list[Host]:
        """Every test host of the engine, whichever process started it."""
        names = engine.docker("ps", "--all", f"--filter=label={_LABEL}", f'--format={{{{.Label "{_LABEL}"}}}}')
        return [cls(name) for name in sorted(names.split())]

    @functools.cached_property
    def vars(self) -> dict[str, object]:
        """The host's variables for an Ansible inventory."""
        variables: dict[str, object] = {
            "ansible_host": self.container,
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
        }
        if self._inspect(f'index .Config.Labels "{_LABEL}.connection"') == "ssh":
            # Ansible names its shared connection after the host. The id keeps it apart from a predecessor's.
            return variables | sshd.inventory_variables(self.container) | {"ansible_host": self._inspect(".Id")[:12]}
        return variables | {
            "ansible_connection": "community.docker.docker",
            "ansible_user": "root",
            "ansible_docker_extra_args": shlex.join(engine.client_options()),
        }

    def run(
        self,
        *argv: str,
        user: str | int = "root",
        check: bool = True,
        input: str = "",  # noqa: A002 (the name that subprocess uses)
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command on the host. A single argument is a shell script."""
        words = ("sh", "-c", *argv) if len(argv) == 1 else argv
        options = [f"--user={user}", *(f"--env={key}={value}" for key, value in (env or {}).items())]
        command = engine.command("exec", "--interactive", *options, self.container, *words)
        result = subprocess.run(command, input=input, capture_output=True, text=True, timeout=timeout, check=False)
        if check and result.returncode != 0:
            output = result.stdout + result.stderr
            raise TestbedError(f"{self.name}: {' '.join(argv)} exited {result.returncode}:\n{output}")
        return result

    def read(self, path: str) -> str:
        return self.run("cat", path).stdout

    def write(self, path: str, content: str, mode: int = 0o644) -> None:
        """Replace a file atomically, and create its directory."""
        script = 'mkdir -p "$(dirname "$1")" && cat >"$1.new" && chmod "$2" "$1.new" && mv "$1.new" "$1"'
        self.run("sh", "-c", script, "sh", path, f"{mode:o}", input=content)

    def exists(self, path: str) -> bool:
        return bool(self.run("sh", "-c", 'if [ -e "$1" ]; then echo yes; fi', "sh", path).stdout)

    def set_gpus(self, gpus: Sequence[Gpu]) -> None:
        """Change the GPUs in NVML, on the PCI bus and under /dev. The driver stays installed."""
        self.write(f"{_STATE}/gpus", _gpu_lines(gpus))
        self.run("/opt/testbed/plug.sh")

    def set_nvml_fault(self, fault: NvmlFault | None) -> None:
        """Break NVML's initialisation, across reboots, until this is called with None."""
        self.write(f"{_STATE}/fault", fault or "")
        self.run("/opt/testbed/plug.sh")

    def set_cuda_fault(self, fault: CudaFault | None) -> None:
        """Make the simulated CUDA grant memory above every cap, or go around the daemon, until called with None."""
        self.write(f"{_STATE}/cuda_fault", fault or "")

    def set_old_toolkit(self, old: bool) -> None:
        """An old container toolkit sets no hard limit, whatever a container's variables ask for."""
        self.write(f"{_STATE}/old_toolkit", "yes" if old else "")

    def set_processes(self, processes: Iterable[Process]) -> None:
        self.write(f"{_STATE}/processes", "".join(process.line() for process in processes))

    def install_driver(self, driver: str) -> None:
        """Replace the MPS binaries, libcuda and the version that NVML reports. Nothing is restarted."""
        self.write(f"{_STATE}/driver", _checked(driver))
        self.run("/opt/testbed/install-driver.sh && /opt/testbed/plug.sh")

    def script_servers(self, servers: Iterable[Server] | None) -> None:
        """Make the control binary report these servers, beside those of the simulated CUDA. None ends that."""
        if servers is None:
            self.run("rm", "-f", f"{_STATE}/servers.json")
        else:
            self.write(f"{_STATE}/servers.json", json.dumps([dataclasses.asdict(server) for server in servers]))
        self.write(f"{_STATE}/terminations", "")

    def terminations(self) -> list[Termination]:
        """The `terminate_client` calls since the last `script_servers`, oldest first."""
        return [Termination(**json.loads(line)) for line in self.read(f"{_STATE}/terminations").splitlines()]

    def nsenter(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> list[str]:
        """The command that runs a program of this machine, as this user, in the host's network namespace."""
        # sudo resets the environment, so it is set on the far side.
        settings = [f"{key}={value}" for key, value in {"PATH": os.environ["PATH"], **(env or {})}.items()]
        identity = [f"--setuid={os.getuid()}", f"--setgid={os.getgid()}"]
        namespace = f"--net=/proc/{self._inspect('.State.Pid')}/ns/net"
        return machine.as_root("nsenter", namespace, *identity, "env", *settings, *argv)

    @contextmanager
    def serve(self, argv: Sequence[str], *, port: int, env: Mapping[str, str] | None = None) -> Iterator[None]:
        """Run a program of this machine on the host's loopback. The block starts once it listens on `port`."""
        sockets = Path("/proc", self._inspect(".State.Pid"), "net")
        with receiver.listening(self.nsenter(argv, env), sockets, port):
            yield

    def reboot(self) -> None:
        """Shut down in order and boot again. Returns when systemd has finished starting."""
        engine.docker("restart", self.container)
        self._await_boot()

    def remove(self) -> None:
        """Remove the host, if there is one. A container without the testbed's label is never touched."""
        if container := engine.docker("ps", "--all", "--quiet", f"--filter=label={_LABEL}={self.name}"):
            engine.docker("rm", "--force", "--volumes", container)

    def _inspect(self, field: str) -> str:
        return engine.docker("container", "inspect", f"--format={{{{{field}}}}}", self.container)

    def _await_boot(self) -> None:
        wait = "until [ -S /run/systemd/private ]; do sleep 0.05; done; systemctl is-system-running --wait"
        deadline = time.monotonic() + _BOOT_TIMEOUT
        while self.run(wait, check=False, timeout=_BOOT_TIMEOUT).stdout.strip() not in ("running", "degraded"):
            if self._inspect(".State.Running") != "true" or time.monotonic() > deadline:
                log = subprocess.run(engine.command("logs", self.container), capture_output=True, check=False)
                raise TestbedError(f"{self.name} did not boot:\n{(log.stdout + log.stderr).decode(errors='replace')}")


def _checked(driver: str) -> str:
    if driver not in (known := (*DRIVERS, SIMULATED_DRIVER)):
        raise TestbedError(f"The testbed has no driver {driver!r}. Choose one of {', '.join(known)}.")
    return driver


def _gpu_lines(gpus: Sequence[Gpu]) -> str:
    return "".join(gpu.line(index) for index, gpu in enumerate(gpus))


def _archive(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            content = text.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
