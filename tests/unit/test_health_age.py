"""Whatever has no fresh result shows as unknown."""

import threading

import pytest

from _mps.adapters.nvml import Inventory
from _mps.audit.job import Audit
from _mps.config import Config, Daemon, Thresholds
from _mps.errors import MpsError
from _mps.health import status_file
from _mps.health.check_states import CheckStates
from _mps.health.checks import GpuCheck
from _mps.health.jobs import Job, Result, View
from _mps.health.status import ACCELERATED_COMPUTE, INSUFFICIENT_DATA, OK, Verdict
from _mps.notify.outbox import Outbox
from _mps.reporter.publisher import Publisher
from _mps.reporter.tick import Tick, Work
from unit.clocks import FastClock, StillClock

CONFIG = Config(Daemon("/none", [], False), 1, False, Thresholds(), 5.0, True, None, None, [])
FOUND = {"gpus": ["a GPU"], "findings": [{"container": "app", "kind": "ESCAPED", "reason": "why"}]}


class Reporter:
    """Takes the audit through the steps of a tick, on a clock that the test sets. It starts with a good audit at 0."""

    def __init__(self, root):
        self.root, self._clock = root, StillClock(0.0)
        self.data = {}
        self.look_at_gpus(0.0)
        self.audit(0.0, lambda *_: FOUND)

    def look_at_gpus(self, now, error=None):
        self.data[GpuCheck.key] = {"at": now, "inventory": Inventory("555", [], 0, error, 1)}

    def audit(self, now, audit=None):
        """Without an audit, the run never ends."""
        self._clock.now = now
        job = Audit(CONFIG, audit, self._clock)
        assert job.is_wanted(View(self.data, True))
        self.data[job.key] = job.starting(self.data.get(job.key, {}), now)
        if audit:
            self.data[job.key] = job.run(View(self.data, True)).data

    def reads(self, now, published=None, planned=False):
        """The kinds of the findings and the ledger, from a status that was published then or at another time."""
        published = now if published is None else published
        check = Check()
        states = CheckStates(CONFIG, [check], {}, published)
        states.record(check, Result(Verdict(OK)), (published, published, 0), planned=False)
        publisher = Publisher(CONFIG, states, Outbox.read(self.root), self.root)
        publisher.publish({"data": self.data}, published, 0, planned=planned)
        current = status_file.aged(status_file.load(self.root), now)
        return [finding["kind"] for finding in current["findings"]], current["gpus"]


class Check(Job):
    key, type = "stuck", ACCELERATED_COMPUTE

    def __init__(self):
        super().__init__(CONFIG)
        self.released = threading.Event()

    def run(self, view):
        self.released.wait()
        return Result(Verdict(OK))


FRESH, OVERDUE, NO_LEDGER = (["ESCAPED"], ["a GPU"]), (["ESCAPED", "UNAUDITED"], []), (["ESCAPED"], [])


@pytest.fixture
def reporter(tmp_path):
    return Reporter(str(tmp_path))


def fail(*_):
    raise MpsError("no luck")


@pytest.mark.parametrize("audit", [None, fail])
@pytest.mark.parametrize(("starts", "overdue"), [(1.0, 40.0), (30.0, 42.0), (3600.0, 3612.0)])
def test_an_audit_that_hangs_or_fails_keeps_its_findings_and_becomes_one(reporter, audit, starts, overdue):
    reporter.look_at_gpus(starts)
    reporter.audit(starts, audit)
    assert reporter.reads(overdue - 1) == FRESH
    assert reporter.reads(overdue, published=overdue - 1) == OVERDUE


def test_the_next_tick_does_not_give_a_hanging_audit_new_time(reporter):
    reporter.look_at_gpus(30.0)
    reporter.audit(30.0)
    reporter.audit(90.0)
    assert reporter.reads(90.0) == OVERDUE
    assert Outbox.read(reporter.root).latest()["detail"]["findings"][-1]["kind"] == "UNAUDITED"


def test_an_audit_that_fails_once_is_repeated_before_anyone_is_paged(reporter):
    reporter.look_at_gpus(30.0)
    reporter.audit(30.0, fail)
    reporter.audit(35.0, lambda *_: FOUND)
    assert reporter.reads(60.0) == FRESH


def test_an_audit_may_wait_for_a_rollout(reporter):
    reporter.look_at_gpus(30.0)
    reporter.audit(30.0)
    assert reporter.reads(90.0, planned=True) == FRESH


def test_without_the_driver_there_is_no_ledger_and_no_second_page(reporter):
    reporter.look_at_gpus(30.0, error="Driver Not Loaded")
    reporter.audit(30.0, lambda *_: FOUND)
    assert reporter.reads(90.0) == NO_LEDGER


def test_the_ledger_expires_with_a_silent_reporter(reporter):
    assert reporter.reads(29.0, published=0.0) == FRESH
    assert reporter.reads(30.0, published=0.0) == NO_LEDGER


def test_a_check_that_never_ends_is_announced_as_unknown(tmp_path):
    check, root = Check(), str(tmp_path)
    Tick(CONFIG, Work([check], [], Outbox.read(root)), root, FastClock(50)).run()
    check.released.set()
    [said] = Outbox.read(root).latest()["detail"]["healthChecks"]
    assert (said["status"], said["statusReason"]) == (INSUFFICIENT_DATA, "the stuck check does not finish")
