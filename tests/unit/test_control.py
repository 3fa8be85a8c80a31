"""The parsers of what the control daemon answers and logs."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from _mps.adapters import control
from _mps.adapters.process import Finished
from _mps.health import inspection, probe, server_start, stability, surroundings
from unit.clocks import StillClock

COLLISION = "Cannot send command to MPS control daemon process"
PIDS = st.integers(1, 2**22)
REAL_LINES = st.sampled_from(["Server not found", "Unknown command", "ACTIVE", "0", "4001", "2G", "PID ID SERVER"])
NOISE = st.lists(st.text(max_size=20) | REAL_LINES | st.sampled_from(["100.0", "1 2 3", "²", "٣"]), max_size=8)


@pytest.mark.parametrize(
    ("status", "output"), [(0, ""), (1, ""), (0, COLLISION), (1, COLLISION), (1, f"100.0\n{COLLISION}\n")]
)
def test_a_collision_is_neither_an_answer_nor_a_failure(status, output):
    assert control.parse_answers(Finished(status, output), 2) is None


@pytest.mark.parametrize(
    ("status", "output"),
    [(0, "Unknown command"), (0, "100"), (0, "nan"), (0, "100.1"), (0, "100.0\nmore"), (1, "100.0"), (-11, "")],
)
def test_anything_but_a_well_formed_answer_fails(status, output):
    with pytest.raises(control.ControlError) as caught:
        control.parse_answers(Finished(status, output), 1)
    assert str(caught.value) == f'failed (exit {status}, output "{output}")'


@seed(1)
@given(st.lists(st.lists(REAL_LINES, max_size=3), min_size=1, max_size=5), st.integers(0, 1000), st.data())
def test_answers_go_to_their_commands_and_a_cut_is_never_an_answer(groups, tenths, data):
    output = "\n".join(line for group in groups for line in [*group, f"{tenths / 10:.1f}"])
    assert control.parse_answers(Finished(0, output + "\n"), len(groups)) == (tenths / 10, groups)
    cut = output[: data.draw(st.integers(0, len(output) - 1))]
    with suppress(control.ControlError):
        assert control.parse_answers(Finished(0, cut), len(groups)) is None


@seed(2)
@given(st.integers(-15, 2), NOISE)
def test_noise_raises_nothing_but_a_control_error(status, lines):
    assert all(str(pid) in {line.lstrip("0") or "0" for line in lines} for pid in control.parse_pids(lines))
    control.parse_defaults(100, lines, [lines])
    with suppress(control.ControlError):
        control.parse_ps(lines)
    with suppress(control.ControlError):
        assert control.parse_answers(Finished(status, "\n".join(lines)), 1) is None or status == 0


@seed(3)
@given(
    st.lists(st.tuples(PIDS, PIDS), max_size=6),
    st.permutations(["PID", "ID", "SERVER", "DEVICE", "NAMESPACE", "NEW"]),
    st.sampled_from(["python3", "a b c", "PID SERVER", ""]),
    st.integers(1, 2),
)
def test_ps_finds_each_client_once_in_any_order_of_columns(clients, columns, command, gpus):
    lines = ["  ".join([*columns, "COMMAND"])]
    for pid, server in clients:
        cells = {"PID": pid, "SERVER": server, "DEVICE": "GPU-8f6a"}
        lines += ["  ".join([*(str(cells.get(column, 7)) for column in columns), command])] * gpus
    assert control.parse_ps(lines) == list(dict.fromkeys(clients))


def test_a_ps_row_that_cannot_be_read_is_not_an_idle_host():
    assert control.parse_ps(["Server not found"]) == []
    with pytest.raises(control.ControlError, match="cannot read"):
        control.parse_ps(["PROCESS OWNER", "12 34"])


@seed(4)
@given(st.lists(PIDS))
def test_the_server_list(pids):
    assert control.parse_pids(["Server not found", *map(str, pids)]) == pids


@seed(5)
@given(st.integers(0, 1000), st.sampled_from(["0", "1", "Unknown command"]), st.none() | st.integers(0, 9999))
def test_any_default_but_the_daemons_own_is_a_fault(tenths, priority, limit):
    defaults = control.parse_defaults(tenths / 10, [priority], [[], [] if limit is None else [f"{limit}M"]])
    fault = inspection.changed_default(defaults) or ""
    found = ("percentage" in fault, "priority" in fault, "on device 1" in fault)
    assert found == (tenths != 1000, priority == "1", bool(limit))


LOG = {
    "d": "Server 2351 exited with status 1",
    "r": "NEW SERVER 2351: Ready",
    "s": "Starting control daemon using socket /run/nvidia-mps/control",
    "0": "Server 2351 exited with status 0",
    "b": "Starting new server 2351 for user 0",
    "q": 'Unknown command "[] Server 2351 exited with status 1"',
    "n": "NEW CLIENT 77 from user 0: Server is not ready, push client to pending list",
}


def log_of(letters):
    return "".join(f"[2027-01-02 10:57:17.485 Control  2276] {LOG[letter]}\n" for letter in letters).encode()


@pytest.mark.parametrize(
    ("letters", "pid"), [("snb", 2351), ("bdbnq", 2351), ("", None), ("br", None), ("bd", None), ("bs", None)]
)
def test_a_server_is_starting_until_it_is_ready_or_gone(letters, pid):
    assert server_start.last_started(log_of(letters)) == pid


@pytest.mark.parametrize(("age", "status"), [(20, "INITIALIZING"), (89, "INITIALIZING"), (90, "IMPAIRED")])
def test_a_server_may_take_a_bounded_time_to_start(age, status):
    assert server_start.by_age(age).status == status


@seed(6)
@given(st.lists(st.text("".join(LOG), max_size=6), min_size=1, max_size=4))
def test_deaths_count_in_a_row_across_reads_until_a_quiet_period(reads):
    known = {}
    for read in reads:
        known = stability.count_deaths(known, log_of(read), 100)
    row = "".join(reads).replace("s", "r").rpartition("r")[2]
    assert stability.servers_keep_dying(known) == (row.count("d") + row.count("0") >= 3)
    assert not stability.servers_keep_dying(stability.count_deaths(known, b"", 130))


@seed(7)
@given(st.lists(st.floats(5, 100), min_size=1, max_size=20))
def test_crashes_five_seconds_apart_are_no_loop(gaps):
    times = [sum(gaps[: n + 1]) for n in range(len(gaps))]
    assert not stability.is_crash_loop(times, times[-1])


@pytest.mark.parametrize(("count", "now", "expected"), [(4, 4, False), (5, 4, True), (5, 13, True), (5, 14, False)])
def test_a_crash_loop_and_its_end(count, now, expected):
    assert stability.is_crash_loop(range(count), now) == expected


class StartingDaemon(StillClock):
    """Answers on its own socket at once, and is opened to clients after so many seconds."""

    def __init__(self, directory, opens_after):
        super().__init__(0)
        self.pipes = probe.Pipes(str(directory), str(directory / "clients"))
        self._directory, self._opens_after = directory, opens_after
        os.mknod(directory / "control", stat.S_IFSOCK)
        (directory / "control").chmod(0o666)

    def ping(self, directory, timeout, since=None):
        if not Path(directory).exists():
            raise control.AbsentError
        return []

    def sleep(self, seconds):
        super().sleep(seconds)
        if self.now >= self._opens_after:
            (self._directory / "clients").mkdir()
            (self._directory / "clients").chmod(0o755)
            (self._directory / "clients/control").hardlink_to(self._directory / "control")


@pytest.mark.parametrize(("opens_after", "status"), [(1, "OK"), (2, "IMPAIRED")])
def test_a_daemon_that_answers_before_it_is_open_to_clients_is_waited_for(tmp_path, opens_after, status):
    daemon = StartingDaemon(tmp_path, opens_after)
    assert probe.probe(daemon.pipes, 3, daemon, daemon).status == status


@pytest.mark.parametrize(("closed", "through"), [("a", "a/b"), ("a/b", "a/b"), ("a", "link")])
def test_a_directory_that_shuts_other_users_out_is_named(closed, through):
    # Not tmp_path, whose parents are closed.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name).resolve()
        (top / "a/b").mkdir(parents=True)
        (top / "link").symlink_to("a/b")
        for directory in (top, top / "a", top / "a/b"):
            directory.chmod(0o711)
        assert surroundings.closed_above(f"{top / through}/control") is None
        (top / closed).chmod(0o770)
        assert surroundings.closed_above(f"{top / through}/control") == str(top / closed)
