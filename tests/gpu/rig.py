"""A daemon in a private directory, and CUDA processes that end with it. No setting of a GPU is changed."""

import ctypes
import importlib.util
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from _mps import capability
from _mps.adapters import control, nvml, process
from _mps.deploy import limits
from _mps.errors import MpsError
from _mps.health import probe
from _mps.health.status import OK
from _mps.host import daemon, pipes
from _mps.proof import cuda_client
from _mps.proof.dialogue import Dialogue

TIMEOUT = 30.0
# As in nvidia-mps.service.
OPEN_FILES = 16384
FALLBACK = Path(__file__).with_name("fallback")

_KEPT_LINES = 200


def pynvml_directory():
    installed = importlib.util.find_spec("pynvml")
    return Path(installed.origin).parent if installed else FALLBACK


def inventory():
    return nvml.read(str(pynvml_directory()), TIMEOUT)


def idle_gpus():
    """Those that CUDA_VISIBLE_DEVICES allows. Raises MpsError with the reason if there is none."""
    found = inventory()
    if found.error or not found.gpus:
        raise MpsError("; ".join(capability.unmet(found, None, [])))
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise MpsError(f"the driver's CUDA library is missing ({error})") from None
    gpus = found.gpus
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = [capability.resolve(found, name.strip(), "CUDA_VISIBLE_DEVICES") for name in allowed.split(",")]
    objections = {gpu.uuid: capability.unmet(found, [gpu.uuid], capability.missing_binaries()) for gpu in gpus}
    for gpu in gpus:
        if gpu.processes:
            objections[gpu.uuid].append(f"{capability.describe(gpu)} is in use, and the tests would fill it")
        if gpu.compute_mode:
            objections[gpu.uuid].append(f"{capability.describe(gpu)} is not in the default compute mode")
    if all(objections.values()):
        raise MpsError("; ".join(dict.fromkeys(line for lines in objections.values() for line in lines)))
    return [gpu for gpu in gpus if not objections[gpu.uuid]]


def eventually(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {TIMEOUT:g}s in vain for {what}."
        time.sleep(0.05)
    return value


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


@contextmanager
def for_one_claim(gpus, evidence):
    """A rig with a daemon on up to two of these GPUs. Whatever the outcome, `evidence` gets what was said and seen."""
    with Rig(gpus[:2]) as rig:
        try:
            rig.start_daemon()
            yield rig
        finally:
            evidence.update(rig.evidence())
    eventually(lambda: not rig.look().processes, "the GPU to be idle again")


class Client(Dialogue):
    """A running worker.py. `note` is told of each request and its answer."""

    def __init__(self, env, wrapper, user, note):
        self.note = note
        search_path = [str(Path(cuda_client.__file__).parents[2]), str(Path(__file__).parent)]
        # Another user may not be able to read Python or the checkout, so the worker changes user once it is loaded.
        become = "" if user is None else f"os.setgroups([]); os.setgid({user}); os.setuid({user}); "
        program = (
            f"import os, sys; sys.path[:0] = {search_path!r}; import worker; "
            f"{become}worker.cuda_client.serve(worker.Worker())"
        )
        self.connection, theirs = socket.socketpair()
        super().__init__(self.connection, lambda: self.connection.recv(1 << 16))
        with theirs:
            argv = [*wrapper, sys.executable, "-IBc", program]
            self.process = subprocess.Popen(argv, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        self.pid = self.process.pid

    def ask(self, *request):
        asked = f"client {self.pid}: {' '.join(map(str, request))}"
        try:
            answer = super().ask(*request)
        except MpsError as error:
            self.note(f"{asked} failed: {error}")
            raise
        self.note(f"{asked} -> {answer!s:.80}")
        return answer

    def close(self):
        if not self.end(5):
            self.process.kill()
        self.process.wait(TIMEOUT)
        self.connection.close()


class Rig(ExitStack):
    """The daemon serves `gpus`, and clients use the last of them. Leaving the `with` block ends every process."""

    def __init__(self, gpus):
        super().__init__()
        self.gpus, self.gpu = gpus, gpus[-1]
        self.binary = process.find(control.BINARY)
        self.multiuser = os.geteuid() == 0 and daemon.serves_several_users(self.binary)
        # Short enough for a socket's path, and open to a second user.
        self.root = Path(tempfile.mkdtemp(prefix="mps-", dir="/tmp"))
        self.callback(shutil.rmtree, self.root)
        self.pipes = probe.Pipes(str(self.root / "pipe"), str(self.root / "pipe/clients"))
        self.log = self.root / "daemon.log"
        self.log.touch()
        Path(self.pipes.daemon).mkdir()
        for directory in (self.root, Path(self.pipes.daemon)):
            directory.chmod(0o755)
        self.daemon = None
        self.notes = []
        self.callback(self.stop_daemon)

    def start_daemon(self):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
        env = self._env(self.gpus, {limits.PIPE_DIRECTORY: self.pipes.daemon})
        with self.log.open("ab") as log:
            argv = [self.binary, "-f", *(["-multiuser-server"] if self.multiuser else [])]
            self.daemon = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def answers():
            assert self.daemon.poll() is None, f"The daemon exited: {self.log.read_text()}"
            return probe.probe(probe.Pipes.by_hand(self.pipes.daemon), TIMEOUT).status == OK

        eventually(answers, "the daemon")
        self._link_for_clients()

    def _link_for_clients(self):
        if os.geteuid() == 0:
            pipes.renew_links(self.pipes.daemon)
            return
        # The collection's own way gives the directory to root.
        Path(self.pipes.clients).mkdir(exist_ok=True)
        for name in ("control", "log"):
            Path(self.pipes.clients, name).unlink(missing_ok=True)
            os.link(Path(self.pipes.daemon, name), Path(self.pipes.clients, name))

    def stop_daemon(self, first_signal=signal.SIGTERM):
        """As systemd ends the unit: the servers get SIGTERM, and SIGKILL if they stay."""
        if self.daemon is None:
            return
        servers = children(self.daemon.pid)
        self.daemon.send_signal(first_signal)
        for number, patience in ((signal.SIGTERM, 3), (signal.SIGKILL, TIMEOUT)):
            for pid in servers:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            deadline = time.monotonic() + patience
            while (servers := list(filter(_is_alive, servers))) and time.monotonic() < deadline:
                time.sleep(0.05)
        self.daemon.kill()
        self.daemon.wait()
        self.daemon = None

    def spawn(self, wanted, *, pipe_directory=None, wrapper=(), user=None):
        """A process under these limits that has not touched CUDA yet. With None it looks where no daemon is."""
        if wanted is None:
            env = {limits.PIPE_DIRECTORY: str(self.root / "nowhere")}
        else:
            env = limits.client_env(wanted, pipe_directory or self.pipes.clients)
        client = Client(self._env([self.gpu], env), wrapper, user, self.note)
        self.callback(client.close)
        self.note(f"client {client.pid}: started under {wanted or 'no daemon'}")
        return client

    def connect(self, wanted, *, kernels=False, **options):
        client = self.spawn(wanted, **options)
        for request in ("load", "connect", *(["prepare"] if kernels else [])):
            client.ask(request)
        return client

    def listed(self):
        """The daemon's clients, by pid."""
        return {client.pid: client for client in control.clients(self.pipes.daemon, TIMEOUT)}

    def look(self):
        """The GPU as NVML sees it now."""
        return capability.resolve(inventory(), self.gpu.uuid, "The test")

    def note(self, figure):
        self.notes.append(str(figure))

    def evidence(self):
        """Lists of lines, by title. The daemon's answers are as it prints them."""
        servers = [word for word in self._raw("get_server_list") if word.isdigit()]
        commands = ["ps", "get_device_client_list"]
        commands += [f"{command} {pid}" for pid in servers for command in ("get_server_status", "get_client_list")]
        found = {
            "figures": self.notes,
            "nvml": [str(each) for gpu in inventory().gpus if gpu.uuid == self.gpu.uuid for each in gpu.processes],
            **{log.name: log.read_text(errors="replace").splitlines() for log in sorted(self.root.glob("*.log"))},
            "daemon_answers": [line for command in commands for line in (f"> {command}", *self._raw(command))],
        }
        return {title: lines[-_KEPT_LINES:] for title, lines in found.items()}

    def _raw(self, command):
        try:
            return process.run(
                [self.binary], 3, f"{command}\n", {limits.PIPE_DIRECTORY: self.pipes.daemon}
            ).output.splitlines()
        except MpsError as error:
            return [str(error)]

    def _env(self, gpus, settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDA_")}
        own = {
            "PATH": f"{os.environ.get('PATH', os.defpath)}:{process.SYSTEM_PATH}",
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus),
            "CUDA_MPS_LOG_DIRECTORY": str(self.root),
            "CUDA_CACHE_DISABLE": "1",
        }
        return {**inherited, **own, **settings}


def _is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
