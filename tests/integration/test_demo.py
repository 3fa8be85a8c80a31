"""`make demo` tells its story, and leaves no host behind however it ends."""

import os
import signal
import subprocess
import sys

import pytest

from integration.doc_examples import ROOT
from testbed import Host


@pytest.fixture
def start_demo():
    started = []

    def start(**env):
        started.append(
            subprocess.Popen(
                [sys.executable, ROOT / "tests/demo.py"],
                env={**os.environ, **env},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
        )
        return started[-1]

    yield start
    for demo in started:
        demo.terminate()
        demo.wait()


def hosts_of(demo):
    return [host for host in Host.all() if host.name.startswith(f"demo-{demo.pid}-")]


def test_it_shows_the_fault_and_the_repair(start_demo):
    demo = start_demo()
    output = demo.communicate()[0]

    assert demo.returncode == 0, output
    broken, _heading, repaired = output.partition("8/8")
    unproven, _heading, proven = broken.partition("4/8")
    assert 'on GPU 0, 1 failed at the step "be refused above the cap"' in unproven
    assert "wc --lines\n  0\n" in unproven
    assert "2 OK" in proven
    assert "embed exited at once with status 1. The previous embed was put back." in proven
    assert "gpu-b  not reached" in proven
    assert "IMPAIRED: mps control daemon probe timed out after 3s (daemon wedged?)" in broken
    assert "2 OK" in repaired
    assert "TASK" not in output
    assert not hosts_of(demo)


def test_ctrl_c_cleans_up(start_demo):
    demo = start_demo()
    assert any("gpushare.mps.rollout" in line for line in demo.stdout)
    assert len(hosts_of(demo)) == 2

    os.killpg(demo.pid, signal.SIGINT)
    output = demo.communicate()[0]

    assert demo.returncode == 130, output
    assert "Traceback" not in output
    assert not hosts_of(demo)


def test_a_failure_is_shown_and_cleans_up(start_demo):
    demo = start_demo(ANSIBLE_STDOUT_CALLBACK="no_such_callback")
    output = demo.communicate()[0]

    assert demo.returncode == 1
    assert "The demo failed: rollout exited" in output
    assert "no_such_callback" in output
    assert not hosts_of(demo)
