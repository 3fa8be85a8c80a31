"""From driver 615, the kernel driver enforces a cgroup's memory. A cgroup of the test's own stands for a container."""

import ctypes
import os
from pathlib import Path
from unittest import SkipTest

from _mps.deploy.entry import Limits
from _mps.proof.cuda_client import MIB
from gpu.expect import near
from gpu.rig import inventory

CAP = 4096
CGROUPS = Path("/sys/fs/cgroup")
UNLIMITED = 2**64 - 1


class MemoryLimits(ctypes.Structure):
    """The structure that sets them is this one without `used`."""

    _fields_ = (("cgroup", ctypes.c_char_p), *((name, ctypes.c_ulonglong) for name in ("soft", "hard", "used")))


class Cgroup:
    """It goes after the clients that the rig starts in it."""

    def __init__(self, rig):
        if int(inventory().driver.partition(".")[0]) < 615:
            raise SkipTest("needs driver 615 or later")
        if not ((CGROUPS / "cgroup.controllers").exists() and os.access(CGROUPS, os.W_OK)):
            raise SkipTest("needs root, and cgroup v2 that it may write to")
        self.rig, self.path = rig, CGROUPS / rig.root.name
        self.path.mkdir()
        rig.callback(self.path.rmdir)

    def connect(self, limits):
        return self.rig.connect(limits, wrapper=["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(self.path)])

    def limit(self, mib):
        """With a soft limit of 0, which reserves nothing on the cgroups above."""
        self._call("nvmlDeviceSetMemoryLimits_v1", MemoryLimits(bytes(self.path), 0, mib * MIB))
        return self

    def read(self):
        return self._call("nvmlDeviceGetMemoryLimits_v1", MemoryLimits(bytes(self.path)))

    def _call(self, name, limits):
        nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        code = (
            nvml.nvmlInit_v2()
            or nvml.nvmlDeviceGetHandleByUUID(self.rig.gpu.uuid.encode(), ctypes.byref(device))
            or getattr(nvml, name)(device, ctypes.byref(limits))
        )
        nvml.nvmlShutdown()
        self.rig.note(f"{name} returned {code}: soft {limits.soft}, hard {limits.hard}, used {limits.used}")
        assert code == 0, f"{name} returned {code}"
        return limits


def test_a_hard_limit_reads_back_as_it_was_set(rig):
    cgroup = Cgroup(rig)
    assert cgroup.read().hard == UNLIMITED
    cgroup.limit(CAP).connect(Limits(CAP)).ask("allocate", 512)
    limits = cgroup.read()
    assert (limits.soft, limits.hard) == (0, CAP * MIB)
    assert 512 * MIB <= limits.used < CAP * MIB


def test_a_hard_limit_covers_all_clients_of_a_cgroup_together(rig):
    cgroup = Cgroup(rig).limit(CAP)
    first, second = (cgroup.connect(Limits(CAP)) for _ in range(2))
    assert first.ask("allocate", CAP // 2)
    assert second.ask("allocate", CAP // 2) is None
    assert rig.connect(Limits(CAP)).ask("allocate", CAP // 2)


def test_a_hard_limit_holds_for_a_process_outside_mps(rig):
    assert 0 < Cgroup(rig).limit(CAP).connect(None).ask("fill") <= CAP


def test_a_hard_limit_can_be_set_on_a_running_process(rig):
    cgroup = Cgroup(rig)
    client = cgroup.connect(Limits(2 * CAP))
    cgroup.limit(CAP)
    assert client.ask("allocate", CAP + 1) is None
    assert client.ask("allocate", CAP // 2)


def test_cuda_reports_a_hard_limit_as_the_total(rig):
    assert near(Cgroup(rig).limit(CAP).connect(Limits(CAP)).ask("total_mib"), CAP, CAP / 100)
