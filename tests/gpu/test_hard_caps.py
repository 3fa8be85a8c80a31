"""From driver 615, the kernel driver enforces a cgroup's memory. A cgroup of the test's own stands for a container."""

import os
import sys
from pathlib import Path
from unittest import SkipTest

from _mps import capability, paths
from _mps.adapters import memory_limits, memory_limits_child, process
from _mps.deploy.entry import Limits
from gpu.expect import near
from gpu.rig import TIMEOUT, inventory

CAP = 4096


class Cgroup:
    """It goes after the clients that the rig starts in it."""

    def __init__(self, rig):
        if not (capability.has_hard_caps(inventory().driver) and os.access(paths.CGROUPS, os.W_OK)):
            raise SkipTest("needs driver 615 or later, and cgroup v2 that it may write to")
        self.rig, self.path = rig, Path(paths.CGROUPS, rig.root.name)
        self.path.mkdir()
        rig.callback(self.path.rmdir)

    def connect(self, limits):
        return self.rig.connect(limits, wrapper=["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(self.path)])

    def limit(self, mib):
        """As `memory_limits.write` does, but without systemd."""
        argv = [sys.executable, "-ISB", memory_limits_child.__file__, "write", self.rig.gpu.uuid, str(self.path)]
        complaint = process.run([*argv, str(mib)], TIMEOUT).output
        assert not complaint, complaint
        return self

    def read(self):
        [mib] = memory_limits.read([memory_limits.Limit(self.rig.gpu.uuid, str(self.path), 0)])
        self.rig.note(f"the hard limit reads {mib}")
        return mib


def test_a_hard_limit_reads_back_as_it_was_set(rig):
    cgroup = Cgroup(rig)
    assert cgroup.read() is None
    assert cgroup.limit(CAP).read() == CAP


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
