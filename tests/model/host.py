"""The host in memory, with the calls that the tests of a deploy make on it."""

import shutil

from _mps import paths
from _mps.adapters.nvml import Gpu, Inventory
from _mps.deploy import recovery, suspended
from _mps.deploy.entry import parse_all
from _mps.deploy.plan import Request
from _mps.deploy.run import Deploy
from _mps.deploy.system import Setup, System
from _mps.errors import MpsError
from model.engine import Engine
from model.scheduler import Clock

GIB = 1024
# Two shares of 10 GiB do not fit on one.
TOTAL_MIB = 14 * GIB
GPUS = [Gpu(n, f"GPU-{n}", "L4", n, TOTAL_MIB, False, False, 0, []) for n in range(2)]


def mps(name, gib, command="serve", gpu=None, **options):
    limits = {"memory": gib * GIB, **({} if gpu is None else {"gpu": gpu})}
    return {**plain(name, command, **options), "mps": limits}


def plain(name, command="serve", **options):
    return {"name": name, "image": "image", "command": command, **options}


class Host(System):
    """Its documents and locks are real files under `root`. The gate is closed while `closed` has a reason."""

    def __init__(self, root):
        clock = Clock()
        super().__init__(engine=Engine(clock), clock=clock, root=str(root))
        self.closed = None
        self.failed_gpus = {}
        self.drained = []

    def read_setup(self):
        return Setup(None, Inventory("555.42", GPUS, 0, None, len(GPUS)))

    def why_no_gpu(self, _setup):
        return None

    def why_no_mps(self, _setup, check_mode):
        return self.closed

    def closed_gpus(self):
        return self.failed_gpus

    def why_closed(self):
        return self.closed

    def drain(self, container):
        self.drained.append(container.id)
        return []

    def deploy(self, containers, min_uptime=10, **variables):
        """Returns the role's result. Bad input is a failed one, as in the module."""
        try:
            request = Request(parse_all(containers, "containers"), min_uptime=min_uptime, **variables)
        except MpsError as error:
            return {"failed": True, "changed": False, "msg": str(error)}
        return Deploy(self, self.docker, request).run()

    def report(self):
        """What the reporter does in a tick."""
        try:
            with self.name_locks() as held:
                list(recovery.take_over(self, held))
            suspended.resume(self, retry=True)
        except MpsError:
            pass

    def reboot(self):
        shutil.rmtree(self.root + paths.RUN, ignore_errors=True)
        self.docker.reboot()

    def ids(self):
        return {container.name: container.id for container in self.docker.all.values()}

    def running(self):
        return {container.name for container in self.docker.all.values() if container.running}
