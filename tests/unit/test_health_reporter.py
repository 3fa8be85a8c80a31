"""The outbox, the life of a tick, and the programs that it runs."""

import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from _mps import documents, paths
from _mps.adapters import process
from _mps.config import Config, Daemon, Thresholds
from _mps.health import checks, status_file
from _mps.health.jobs import Job, Result
from _mps.health.status import IMPAIRED, INSUFFICIENT_DATA, OK, Verdict
from _mps.notify import events, sinks
from _mps.notify.outbox import MAX_WAITING, Outbox
from _mps.reporter.tick import Tick, Work
from unit.clocks import FastClock

CONFIG = Config(Daemon("/none", [], False), 1, False, Thresholds(retry_delay=0), 5.0, True, None, None, [])
SINKS = [{"id": name, "name": name, "type": "webhook"} for name in ("dead", "live")]


@pytest.fixture
def root(tmp_path):
    return str(tmp_path)


def filled(root, count):
    outbox = Outbox.read(root)
    outbox.serve(SINKS)
    for number in range(count):
        outbox.add({**events.build(status_file.document([], []), None, 0), "id": number})
        outbox.done("live", number)
    outbox.persist()
    return outbox


def test_overflow_drops_the_oldest_and_says_so(root):
    filled(root, MAX_WAITING + 5)
    outbox = Outbox.read(root)
    dead, live = outbox.summary()
    assert (dead["waiting"], dead["dropped"], live["waiting"], live["dropped"]) == (MAX_WAITING, 5, 0, 0)
    assert "oldest were dropped" in dead["loss"]
    assert outbox.peek("dead")[1]["id"] == 5
    assert len(documents.OUTBOX.under(root).load()["events"]) == MAX_WAITING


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
def test_a_damaged_outbox_falls_back_on_its_copy_or_says_what_is_lost(root, damage):
    filled(root, 3)
    document = documents.LIVE_OUTBOX.under(root).load()
    damage(document)
    documents.LIVE_OUTBOX.under(root).save(document)
    assert Outbox.read(root).summary()[0]["waiting"] == 3
    documents.OUTBOX.under(root).save(document)
    assert "earlier events are lost" in str(Outbox.read(root).problems())


def served(root, listed, **options):
    """What waits for each sink in the next tick, and what that tick says was given up."""
    outbox = Outbox.read(root)
    losses = outbox.serve(listed, **options)
    outbox.persist()
    return [sink["waiting"] for sink in outbox.summary()], losses


@pytest.mark.parametrize("kind", ["webhook", "command"])
def test_a_sink_that_a_rollout_swaps_and_brings_back_misses_nothing(root, kind):
    filled(root, 150)
    served(root, [{"id": "new", "name": "new", "type": kind}], tentative=True)
    outbox = Outbox.read(root)
    outbox.add(outbox.latest())
    outbox.done("new", 150)
    outbox.persist()
    assert served(root, SINKS, tentative=True) == ([151, 1], [])
    assert Outbox.read(root).peek("dead")[1]["id"] == 0


@pytest.mark.parametrize(
    ("kind", "waiting", "losses"),
    [("webhook", 3, []), ("command", 0, ["Dropped 3 event(s) that waited for sink dead, which was removed."])],
)
def test_a_removed_sinks_events_go_to_its_heir_or_are_counted(root, kind, waiting, losses):
    filled(root, 3)
    new = [{"id": "new", "name": "new", "type": kind}]
    assert served(root, new, tentative=True) == ([waiting], [])
    assert served(root, new) == ([waiting], losses)
    assert served(root, new) == ([waiting], [])


def test_a_webhook_that_trickles_times_out():
    over = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection:
            while not over.wait(0.02):
                connection.send(b"H")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        sink = {"type": "webhook", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/", "headers": {}}
        failure = sinks.send(sink, {}, deadline=0.5)
        over.set()
    assert (failure.reason, failure.for_good) == ("no whole answer within 0.5s", False)


class Probe(Job):
    key, type = checks.DaemonCheck.key, checks.DaemonCheck.type

    def __init__(self, verdict, takes=0, clock=time):
        super().__init__(CONFIG)
        self._verdict, self._takes, self._clock = verdict, takes, clock

    def run(self, view):
        self._clock.sleep(self._takes)
        return Result(self._verdict)


def run_tick(root, *checks, chores=(), clock=time):
    """Returns the status as it reads when the tick has ended."""
    Tick(CONFIG, Work(checks, chores, Outbox.read(root)), root, clock, triggered=True).run()
    return status_file.health(status_file.load(root), clock.monotonic(), clock.time())


def test_a_tick_ends_although_one_probe_follows_the_other(root):
    clock = FastClock(200)
    began = clock.monotonic()
    run_tick(root, Probe(Verdict(IMPAIRED, "wedged"), takes=10, clock=clock), clock=clock)
    assert clock.monotonic() - began > 60


def test_a_status_that_cannot_be_renewed_is_withdrawn_and_no_boot_grace_returns(root):
    assert run_tick(root, Probe(Verdict(OK)))["overallStatus"] == OK
    # A directory under the scratch file's name fails every write, as a full disk does.
    obstacle = Path(f"{root}{paths.STATUS_FILE}.{os.getpid()}.tmp")
    obstacle.mkdir()
    assert run_tick(root, Probe(Verdict(OK)))["overallStatus"] == INSUFFICIENT_DATA
    obstacle.rmdir()
    assert run_tick(root, Probe(Verdict(IMPAIRED, "down")))["overallStatus"] == IMPAIRED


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
