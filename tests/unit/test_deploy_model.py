"""The promises of a deploy hold in every order of events. model/history.py has the promises and the events."""

import shutil

import pytest

from _mps import paths
from _mps.locks import NameLocks
from model.history import BrokenPromiseError, History
from model.host import Host


@pytest.mark.parametrize("seed", range(100))
def test_every_promise_holds(tmp_path, seed):
    History(Host(tmp_path), seed).run()


def test_the_histories_meet_every_kind_of_trouble_and_outcome(tmp_path):
    histories = [History(Host(tmp_path / str(seed)), seed) for seed in range(20)]
    for history in histories:
        history.run()

    met = {kind for history in histories for kind, count in history.counts.items() if count}
    assert met >= {"kill", "reboot", "failure", "gate", "created", "replaced", "put back", "removed", "not reached"}


class NoLocks(NameLocks):
    def take(self, _names):
        return None


class HostWithoutNameLocks(Host):
    def name_locks(self):
        return NoLocks(self.root, self.clock)


class HostWithoutRecords(Host):
    """Every record is gone before anyone could read it."""

    def name_locks(self):
        shutil.rmtree(self.root + paths.CHANGES, ignore_errors=True)
        return super().name_locks()


@pytest.mark.parametrize("broken", [HostWithoutNameLocks, HostWithoutRecords])
def test_a_promise_breaks_without_the_lock_or_the_record(tmp_path, broken):
    def run_all():
        for seed in range(100):
            History(broken(tmp_path / str(seed)), seed).run()

    with pytest.raises(BrokenPromiseError):
        run_all()
