"""Thresholds, reasons, the checks' states, the age of a status, events and metrics."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from _mps.config import Config, Daemon, Thresholds
from _mps.errors import MpsError
from _mps.health import gate, status_file
from _mps.health.check_states import CheckStates
from _mps.health.checks import DaemonCheck, SiteCheck
from _mps.health.jobs import Result
from _mps.health.status import IMPAIRED, INITIALIZING, INSUFFICIENT_DATA, OK, Verdict, tidy, worst
from _mps.health.thresholds import Tracker
from _mps.notify import events, metrics
from unit.clocks import StillClock

CONFIG = Config(Daemon("/run/pipes", [], False), 1, False, Thresholds(), 5.0, True, None, None, [])
VERDICTS = {"+": Verdict(OK), "-": Verdict(IMPAIRED, "down"), "?": Verdict(INSUFFICIENT_DATA, "busy")}
THRESHOLDS = st.builds(Thresholds, failure_threshold=st.integers(1, 5), success_threshold=st.integers(1, 5))


@seed(1)
@given(THRESHOLDS, st.text("+-", max_size=40))
def test_the_status_is_that_of_the_last_full_streak(thresholds, history):
    tracker = Tracker()
    for sign in history:
        tracker = tracker.observe(VERDICTS[sign], thresholds)
    good, bad = history.rfind("+" * thresholds.success_threshold), history.rfind("-" * thresholds.failure_threshold)
    expected = (INITIALIZING, None) if good == bad else (OK, None) if good > bad else (IMPAIRED, "down")
    assert (tracker.status, tracker.reason) == expected


@seed(2)
@given(THRESHOLDS, st.lists(st.tuples(st.sampled_from("+-?"), st.booleans()), max_size=40))
def test_only_a_streak_makes_ok_or_impaired_and_quiet_pages_nobody(thresholds, steps):
    tracker, history = Tracker(), ""
    for sign, quiet in steps:
        before, tracker, history = tracker, tracker.observe(VERDICTS[sign], thresholds, quiet=quiet), history + sign
        if tracker.status == OK != before.status:
            assert history.endswith("+" * thresholds.success_threshold)
        if tracker.status == IMPAIRED != before.status:
            assert not quiet
            assert history.replace("?", "").endswith("-" * thresholds.failure_threshold)
        if sign == "?" or history.endswith("-" * thresholds.failure_threshold):
            assert tracker.status != OK


@seed(3)
@given(st.builds(lambda text, times: text * times, st.text(st.characters(), max_size=30), st.integers(0, 600)))
def test_a_reason_is_one_bounded_line_or_absent(text):
    reason = tidy(text)
    assert tidy(reason) == reason
    if reason is not None:
        assert 0 < len(reason.encode().decode()) <= 1024
        assert reason.isprintable()


@seed(4)
@given(st.text("aé漢🙂", min_size=1, max_size=5), st.integers(200, 1100))
def test_a_reason_is_cut_between_characters(word, times):
    assert tidy(word * times) == (word * times)[:1024]


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([], INSUFFICIENT_DATA),
        ([OK, INITIALIZING], INITIALIZING),
        ([INITIALIZING, INSUFFICIENT_DATA], INSUFFICIENT_DATA),
        ([INSUFFICIENT_DATA, IMPAIRED, OK], IMPAIRED),
    ],
)
def test_the_worst_status(statuses, expected):
    assert worst(statuses) == expected


@pytest.mark.parametrize(
    ("history", "successes", "retries", "expected"),
    [
        ("+", 1, None, OK),
        ("--+", 1, None, OK),
        ("---", 1, None, IMPAIRED),
        ("--++", 2, None, OK),
        ("+---", 2, None, IMPAIRED),
        ("-+-+", 2, None, INSUFFICIENT_DATA),
        ("???", 1, None, INSUFFICIENT_DATA),
        ("--", 1, 1, INSUFFICIENT_DATA),
        ("+", 2, 0, INSUFFICIENT_DATA),
    ],
)
def test_the_gate_probes_until_it_has_a_verdict(history, successes, retries, expected):
    signs, clock = iter(history), StillClock()
    thresholds = Thresholds(success_threshold=successes)
    verdict, probes = gate.confirm(lambda: VERDICTS[next(signs)], thresholds, retries, clock)
    assert (verdict.status, bool(verdict.reason)) == (expected, expected != OK)
    assert (len(probes), clock.sleeps) == (len(history), [2] * (len(history) - 1))


@pytest.mark.parametrize(
    ("ready_after", "retries", "expected"), [(20, None, OK), (20, 2, INITIALIZING), (1e9, None, INITIALIZING)]
)
def test_the_gate_waits_for_a_server_that_starts_but_not_for_ever(ready_after, retries, expected):
    clock = StillClock(0)

    def observe():
        return Verdict(OK) if clock.now >= ready_after else Verdict(INITIALIZING, "starting")

    assert gate.confirm(observe, Thresholds(), retries, clock).verdict.status == expected
    assert clock.now < 100


def test_negative_retries_are_refused():
    with pytest.raises(MpsError, match="retries"):
        gate.confirm(lambda: Verdict(OK), Thresholds(), -1)


def follow(config, sign_at, until):
    """Runs the daemon's check whenever it is due, from a boot at 1000. Returns (time, status) of each run."""
    check, now, runs = DaemonCheck(config), 1000.0, []
    check_states = CheckStates(config, [check], {}, now)
    while now < 1000 + until:
        check_states = CheckStates(config, [check], check_states.stored(), now)
        check_states.record(check, Result(VERDICTS[sign_at(now - 1000)]), (now, now, now), planned=False)
        runs.append((now - 1000, check_states.details(now)[0]["status"]))
        now = check_states.states[check.key].due
    return runs


@pytest.mark.parametrize("interval", [1, 5, 60, 3600])
def test_the_boot_grace_lasts_nearly_a_minute_at_any_interval(interval):
    runs = follow(CONFIG._replace(interval=interval), lambda _: "-", 100)
    assert 55 <= next(when for when, status in runs if status != INITIALIZING) <= 60
    assert runs[-1][1] == IMPAIRED


def test_the_first_success_ends_the_grace():
    runs = follow(CONFIG, lambda when: "-" if when else "+", 15)
    assert runs == [(0, OK), (5, OK), (7, OK), (9, IMPAIRED), (14, IMPAIRED)]


def test_a_check_that_cannot_tell_goes_back_to_its_interval():
    runs = follow(CONFIG, lambda when: {0: "+", 5: "-"}.get(when, "?"), 18)
    assert [when for when, _ in runs] == [0, 5, 7, 12, 17]


@pytest.mark.parametrize(("sign", "after_gap"), [("+", INITIALIZING), ("-", IMPAIRED)])
def test_after_a_gap_only_a_failure_is_remembered(sign, after_gap):
    check = DaemonCheck(CONFIG)
    check_states = CheckStates(CONFIG, [check], {"born": 0}, 1000)
    for _ in range(3):
        check_states.record(check, Result(VERDICTS[sign]), (1000, 1000, 0), planned=False)
    assert CheckStates(CONFIG, [check], check_states.stored(), 1030).details(0)[0]["status"] == after_gap


@seed(5)
@given(st.floats(0, 1e6), st.floats(1e6, 4e9))
def test_a_status_ages_whatever_the_wall_clock_does(now, wall):
    published = {"details": [{"type": "A", "status": OK}], "expires": {"A": 30.0}, "findings": []}
    assert status_file.health(published, now, wall)["overallStatus"] == (OK if now < 30 else INSUFFICIENT_DATA)


def document(*checks, findings=()):
    details = [
        {"type": f"C{number}", "status": status, **({"statusReason": reason} if reason else {})}
        for number, (status, _, reason) in enumerate(check.partition(":") for check in checks)
    ]
    return status_file.document(details, list(findings))


@pytest.mark.parametrize(
    ("before", "now", "is_news"),
    [
        (document("OK"), document("OK"), False),
        (document("OK"), document("IMPAIRED:a"), True),
        (document("IMPAIRED:a"), document("IMPAIRED:b"), True),
        (document("OK"), document("OK", findings=[{"container": "a"}]), True),
        (document("OK", findings=[{"container": "a"}]), document("OK"), True),
        (document("IMPAIRED:a"), document("INITIALIZING:a"), False),
        (document("IMPAIRED:a", "OK"), document("IMPAIRED:a", "INITIALIZING"), False),
        (document("OK", "OK"), document("IMPAIRED:a", "INITIALIZING"), True),
        (document("OK", "IMPAIRED:a"), document("OK"), True),
    ],
)
def test_what_is_news(before, now, is_news):
    assert bool(events.after(events.build(before, None, 0), now, None, 1)) == is_news


def test_no_text_breaks_a_label_and_no_series_repeats():
    finding = {"container": 'a"} 1\nfake{b="\\', "kind": "OVERRUN"}
    published = {"details": [], "failures": {}, "findings": [finding, finding], "sinks": [], "gpus": []}
    lines = metrics.render(published, {}, CONFIG, 0).splitlines()
    assert [line for line in lines if "fake" in line] == [
        r'mps_container_finding{container="a\"} 1\nfake{b=\"\\",kind="OVERRUN"} 2'
    ]


def test_a_deep_fault_is_held_until_a_success():
    check = DaemonCheck(CONFIG)
    check_states = CheckStates(CONFIG, [check], {"born": 0}, 1000)
    held = []
    for result in (Result(Verdict(IMPAIRED, "FAULT"), deep=True), *(Result(VERDICTS[sign]) for sign in "-?+")):
        check_states.record(check, result, (1000, 1000, 0), planned=False)
        held.append(check_states.states[check.key].fault)
    assert held == ["FAULT", "FAULT", "FAULT", None]


def test_a_certain_failure_needs_no_second_run():
    check = DaemonCheck(CONFIG)
    check_states = CheckStates(CONFIG, [check], {"born": 0}, 1000)
    for result in (Result(VERDICTS["+"]), Result(VERDICTS["-"], certain=True)):
        check_states.record(check, result, (1000, 1000, 0), planned=False)
    assert check_states.details(0)[0]["status"] == IMPAIRED


def test_a_check_that_cannot_be_run_does_not_quote_its_command():
    check = SiteCheck(CONFIG, {"type": "DISK", "argv": ["no-such-program --token s3cret"]})
    assert check.run(None).verdict.reason == "the check's program cannot be run (No such file or directory)"
