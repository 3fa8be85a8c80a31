"""The outbox, the life of a tick, and the programs that it runs."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from _mps import documents, paths, storage
from _mps.adapters import process
from _mps.config import Config, Daemon, Secrets, Thresholds
from _mps.health import checks, status_file
from _mps.health.jobs import Result
from _mps.health.status import IMPAIRED, OK, Verdict
from _mps.notify import events
from _mps.notify.outbox import MAX_WAITING, Outbox
from _mps.reporter import tick

SINKS = [{"id": name, "name": name, "type": "webhook"} for name in ("dead", "live")]


@pytest.fixture(autouse=True)
def _own_paths(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "RUN", str(tmp_path))
    for name in ("OUTBOX", "LIVE_OUTBOX", "STATUS_FILE", "TRIGGER", "QUIET"):
        monkeypatch.setattr(paths, name, str(tmp_path / name))
        if hasattr(documents, name):
            monkeypatch.setattr(documents, name, storage.Document(str(tmp_path / name)))


def filled(count):
    outbox = Outbox.read()
    outbox.serve(SINKS)
    for number in range(count):
        outbox.add({**events.build(status_file.document([], []), None, 0), "id": number})
        outbox.done("live", number)
    outbox.persist()
    return outbox


def test_overflow_drops_the_oldest_and_says_so():
    filled(MAX_WAITING + 5)
    outbox = Outbox.read()
    dead, live = outbox.summary()
    assert (dead["waiting"], dead["dropped"], live["waiting"], live["dropped"]) == (MAX_WAITING, 5, 0, 0)
    assert "oldest were dropped" in dead["loss"]
    assert outbox.peek("dead")[1]["id"] == 5
    assert len(documents.OUTBOX.load()["events"]) == MAX_WAITING


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document["events"].insert(0, 7),
        lambda document: document["sinks"]["dead"].update(next=99),
        lambda document: document["sinks"]["dead"].update(next=-1),
        lambda document: document["sinks"]["dead"].pop("type"),
        lambda document: document.clear(),
    ],
)
def test_a_damaged_outbox_falls_back_on_its_copy_or_says_what_is_lost(damage):
    filled(3)
    document = documents.LIVE_OUTBOX.load()
    damage(document)
    documents.LIVE_OUTBOX.save(document)
    assert Outbox.read().summary()[0]["waiting"] == 3
    documents.OUTBOX.save(document)
    assert "earlier events are lost" in str(Outbox.read().problems())


def tick_of(monkeypatch, run, interval):
    config = Config(Daemon("/none", [], False), 1, False, Thresholds(retry_delay=0), interval, True, None, None, [])
    check = checks.DaemonCheck(config)
    monkeypatch.setattr(check, "run", run)
    monkeypatch.setattr(checks, "registered", lambda *_: [check])
    return tick._Tick(config, Secrets([], [], ""), triggered=False)  # noqa: SLF001


def test_a_tick_ends_although_one_probe_follows_the_other(monkeypatch):
    def slow(_view):
        time.sleep(0.05)
        return Result(Verdict(IMPAIRED, "wedged"))

    monkeypatch.setattr(tick, "_MAX_LIFE", 0.2)
    thread = threading.Thread(target=tick_of(monkeypatch, slow, 0.01).run, daemon=True)
    thread.start()
    thread.join(60)
    assert not thread.is_alive()


def test_without_room_for_a_report_no_ok_stays_and_no_boot_grace_returns(monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    tick_of(monkeypatch, lambda _: Result(Verdict(OK)), 5).run()
    assert status_file.load()["details"][0]["status"] == OK
    monkeypatch.setattr(storage, "write", full)
    tick_of(monkeypatch, lambda _: Result(Verdict(OK)), 5)._publisher.publish({"data": {}})  # noqa: SLF001
    assert status_file.load()["details"] == []
    last = tick_of(monkeypatch, lambda _: Result(Verdict(IMPAIRED, "down")), 5)
    last.run()
    assert last._check_states.details(0)[0]["status"] == IMPAIRED  # noqa: SLF001


def test_a_tick_imports_nothing_heavy():
    core = Path(paths.__file__).parents[1]
    program = f"import sys; sys.path[:0] = [{str(core)!r}]; import _mps.entry_point, _mps.reporter.tick"
    loaded = subprocess.check_output([sys.executable, "-ISBc", f"{program}; print(*sys.modules)"], text=True).split()
    heavy = {"argparse", "dataclasses", "hashlib", "http", "logging", "pathlib", "ssl", "tempfile", "urllib", "uuid"}
    assert "_mps.health.checks" in loaded
    assert not {*heavy, "_mps.deploy", "_mps.host"} & set(loaded)


def test_a_program_that_hangs_is_killed_and_reaped(tmp_path):
    pid = tmp_path / "pid"
    with pytest.raises(process.TimedOutError):
        process.run(["sh", "-c", f"echo $$ >{pid}; while echo; do sleep 0.05; done"], 2)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


def test_a_program_is_done_although_its_child_keeps_the_pipe():
    finished = process.run(["sh", "-c", "sleep 60 & echo $!; exit 3"], 30)
    os.kill(int(finished.output), 9)
    assert finished.status == 3
