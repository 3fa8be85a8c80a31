"""The fleet's rows, and the table, page and file made of them."""

import json
import os
import stat
from datetime import datetime
from html.parser import HTMLParser

import pytest

from _fleet.document import render_document
from _fleet.page import divide, render_page
from _fleet.report_file import ReportError, ReportFile
from _fleet.rows import Container, Gpu, Row, Status, ok_hosts, read_row, serving, worst_first
from _fleet.table import render_table
from _fleet.wording import complaint, printable
from benchmarks.simulated_fleet import NOW, STORIES, WEDGED, simulate_fleet, simulate_host
from integration.doc_examples import blocks

AWKWARD = "<script>\"a'</script>{{ 6 * 7 }}\x1b[31m\r\n\x00\x9b\u202e\ud800"


def rows_of(results):
    return worst_first(read_row(host, result) for host, result in results.items())


def gpu(free=0, total=1000, shared=True, containers=()):
    return Gpu("GPU-0", 0, "L4", "NVIDIA_MPS", shared, total, free, containers, proof="PROVEN")


def awkward_rows():
    result = simulate_host("impaired", seed=1)
    result["health"]["details"][0]["statusReason"] = AWKWARD
    result["health"]["findings"] = [{"container": AWKWARD, "kind": AWKWARD, "reason": AWKWARD}]
    result["pending"] = result["problems"] = [AWKWARD]
    result["sinks"] = [{"name": AWKWARD, "waiting": 1, "dropped": 0, "error": AWKWARD}]
    result["gpus"][0].update(gpuId=AWKWARD, name=AWKWARD, containers=[{"name": AWKWARD, "memoryInMiB": 20000}])
    return rows_of({AWKWARD: result, AWKWARD + "2": simulate_host("no_gpu")})


def test_the_manuals_table():
    def host(name, status, time, promised, reason=None):
        # The ledger keeps its margin free.
        gpus = (gpu(21987 - promised, 22563, containers=(Container("app", promised, None),)), gpu(22243, 22563))
        return Row(name, status, datetime.fromisoformat(f"2027-01-02T{time}Z"), reason, gpus=gpus)

    rows = [
        host("gpu-01", Status.OK, "08:12:40", 8192),
        host("gpu-07", Status.IMPAIRED, "10:00:14", 6144, WEDGED),
        read_row("gpu-09", {"health": {}, "rolled_out": False, "has_gpu": True}),
    ]
    assert [render_table(worst_first(rows)) + "\n"] == blocks("docs/fleet.md", "Health", "text")


class Page(HTMLParser):
    def __init__(self, rows):
        super().__init__()
        self.elements, self.text = [], []
        self.source = render_page(rows, NOW)
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)

    def find(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]


@pytest.mark.parametrize(
    ("story", "status", "needs_attention", "takes_work"),
    [
        ("ok", "OK", False, True),
        ("pending", "OK", False, True),
        ("sink_down", "OK", False, True),
        ("findings", "OK", True, False),
        ("impaired", "IMPAIRED", True, False),
        ("stale", "INSUFFICIENT_DATA", True, False),
        ("initializing", "INITIALIZING", True, False),
        ("unreachable", "UNREACHABLE", True, False),
        ("failed", "FAILED", True, False),
        ("not_rolled_out", "NOT_ROLLED_OUT", True, False),
        ("maintenance", "MAINTENANCE", False, False),
        ("no_gpu", "NO_GPU", False, False),
    ],
)
def test_verdicts(story, status, needs_attention, takes_work):
    row = read_row("a", simulate_host(story))
    assert (row.status.value, row.needs_attention, row.takes_work) == (status, needs_attention, takes_work)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (None, "not asked"),
        ({"skipped": True}, "not asked"),
        ({}, "returned no status"),
        ({"failed": False, "msg": "No JSON.\n", "module_stderr": "Traceback\nMemoryError\n"}, "No JSON. MemoryError"),
        (simulate_host() | {"health": None}, "cannot read"),
        (simulate_host() | {"health": {"overallStatus": "FINE", "details": []}}, "FINE"),
        (simulate_host() | {"gpus": [{}]}, "gpuId"),
    ],
)
def test_a_host_without_a_usable_answer_gets_a_row(result, reason):
    row = read_row("a", result)
    assert row.status is Status.FAILED
    assert reason in row.reason


@pytest.mark.parametrize(
    ("overall", "checks", "hour", "reason"),
    [
        ("OK", [("OK", 1, None), ("OK", 2, None)], 2, None),
        ("IMPAIRED", [("IMPAIRED", 3, "same"), ("IMPAIRED", 2, "same"), ("OK", 1, None)], 2, "same"),
        ("IMPAIRED", [("INITIALIZING", 1, None), ("IMPAIRED", 2, "worst")], 2, "worst; DISK is INITIALIZING"),
    ],
)
def test_since_and_reason(overall, checks, hour, reason):
    details = [
        {"type": "DISK", "status": status, "lastStatusChange": f"2027-01-02T0{at}:00:00Z", "statusReason": why}
        for status, at, why in checks
    ]
    row = read_row("a", simulate_host() | {"health": {"overallStatus": overall, "details": details}})
    assert (row.since.hour, row.reason) == (hour, reason)


def test_a_vanished_gpu_keeps_its_hosts_status():
    result = simulate_host("impaired")
    result["gpus"][0].update(index=None, name=None, totalMemoryInMiB=None, remainingMemoryInMiB=None)
    rows = rows_of({"a": result})
    assert rows[0].status is Status.IMPAIRED
    assert "GPU ?" in Page(rows).text


def test_worst_first():
    order = [
        *("impaired", "unreachable", "failed", "stale", "not_rolled_out", "initializing", "findings"),
        *("maintenance", "pending", "ok", "sink_down", "no_gpu"),
    ]
    assert [row.host for row in rows_of({story: simulate_host(story) for story in STORIES})] == order


def test_ok_hosts_go_by_the_largest_gap_then_the_total_then_the_name():
    rows = [
        Row("unshared", Status.OK, gpus=(gpu(900, shared=False), gpu(10))),
        Row("many-small", Status.OK, gpus=(gpu(400),) * 8),
        Row("gpu-10", Status.OK, gpus=(gpu(500),)),
        Row("gpu-2", Status.OK, gpus=(gpu(500),)),
        Row("two", Status.OK, gpus=(gpu(500), gpu(1))),
        Row("resting", Status.MAINTENANCE, gpus=(gpu(1000),)),
    ]
    assert ok_hosts(rows) == ["two", "gpu-2", "gpu-10", "many-small", "unshared"]


def test_table():
    held = (Container("whisper", 6144, None),)
    notes = {"pending": ("restart pending: driver",), "problems": ("a disk is full",)}
    rows = [
        Row("gpu-07", Status.IMPAIRED, NOW, "wedged", gpus=(gpu(16384, 22528, True, held),), **notes),
        Row("東京", Status.NO_GPU),
    ]
    assert render_table(rows).splitlines() == [
        "HOST    STATUS    SINCE (UTC)          FINDINGS  RESTART  PROVEN  PROMISED      FREE  REASON",
        "gpu-07  IMPAIRED  2027-01-02 10:05:00         -  pending     1/1   6.0 GiB  16.0 GiB  wedged",
        " " * 86 + "restart pending: driver",
        " " * 86 + "reporter: a disk is full",
        "東京    NO_GPU    -                           -  -             -         -         -",
        "",
        "1 of 2 hosts needs attention. In all: 1 IMPAIRED, 1 NO_GPU.",
    ]


def test_the_complaint_stays_short():
    rows = [Row(f"h{number}", Status.UNREACHABLE) for number in range(500)]
    assert complaint(rows).endswith("h9 (UNREACHABLE) and 490 more.")


def test_names_and_reasons_stay_text_in_the_table():
    lines = render_table(awkward_rows()).split("\n")
    assert len(lines) == 9
    assert all(line.isprintable() for line in lines)
    assert r"{{ 6 * 7 }}\x1b[31m\r\n\x00\x9b\u202e\ud800" in lines[1]


def test_names_and_reasons_stay_text_in_the_page():
    page = Page(awkward_rows())
    assert not page.find("script")
    assert printable(AWKWARD) in page.text
    assert {"title": printable(AWKWARD)} in page.find("span")
    assert page.source.replace("\n", "").isprintable()


def test_the_document_keeps_names_and_reasons_exactly():
    document = json.loads(render_document(awkward_rows(), NOW).encode())
    assert document["hosts"][0]["host"] == document["hosts"][0]["reason"] == AWKWARD


def test_a_container_serves_where_it_is_well_on_a_host_that_is_ok_and_audited():
    stories = {"h10": "ok", "h2": "findings", "h3": "impaired", "h4": "stale", "h5": "maintenance", "h6": "findings"}
    results = {host: simulate_host(story) | {"serving": {"api": True, "asr": False}} for host, story in stories.items()}
    results["h6"]["health"]["findings"][0].update(container="*", kind="UNAUDITED")
    assert serving(rows_of(results)) == {"api": ["h2", "h10"], "asr": []}


def test_document():
    results = {"a": simulate_host(), "b": simulate_host("impaired")}
    document = json.loads(render_document(rows_of(results), NOW))
    worst, _ = document.pop("hosts")
    assert document == {
        "formatVersion": 1,
        "generatedAt": "2027-01-02T10:05:00Z",
        "counts": {"IMPAIRED": 1, "OK": 1},
        "okHosts": ["a"],
        "serving": {},
    }
    assert (worst["host"], worst["reason"], worst["gpus"]) == ("b", WEDGED, results["b"]["gpus"])


@pytest.mark.parametrize(
    ("total", "free", "expected"),
    [
        (1000, 500, [("share", 50)]),
        (1000, 300, [("share", 50), ("foreign", 20)]),
        (250, 0, [("share", 100)]),
        (0, 0, [("share", 100)]),
    ],
)
def test_bar(total, free, expected):
    parts = divide(gpu(free, total, containers=(Container("a", 500, 900),)))
    assert [(part.kind, part.percent) for part in parts] == expected
    assert parts[0].used_percent == 100


@pytest.mark.parametrize(("hosts", "opened"), [(8, True), (200, False)])
def test_the_page_stands_alone_and_shows_every_host_and_gpu(hosts, opened):
    rows = rows_of(simulate_fleet(hosts))
    page = Page(rows)
    assert all(row.host in page.source for row in rows)
    assert sum(div.get("class") == "bar" for div in page.find("div")) == sum(len(row.gpus) for row in rows)
    assert {"open" in card for card in page.find("details")} == {opened}
    assert {link["href"] for link in page.find("a")} <= {f"#{found.get('id')}" for _, found in page.elements}
    assert not any(fetch in page.source for fetch in ("src=", "<link", "url(", "@import"))


def test_the_simulation_follows_its_seed():
    assert simulate_fleet(5, seed=1) == simulate_fleet(5, seed=1) != simulate_fleet(5, seed=2)


@pytest.mark.parametrize(
    ("name", "message"),
    [("r.txt", "End it in .json or .html"), ("missing/r.html", "has no directory"), ("taken.json", "Is a directory")],
)
def test_unusable_report_names(tmp_path, name, message):
    (tmp_path / "taken.json").mkdir()
    with pytest.raises(ReportError, match=message):
        ReportFile(str(tmp_path / name)).read()


def test_a_report_is_replaced_whole_and_keeps_its_mode_and_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "r.json"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with target.open() as reader:
        ReportFile(str(link)).write("new")
        assert reader.read() == "old"
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode), link.is_symlink()) == ("new", 0o640, True)


def test_a_failed_write_leaves_the_old_report_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    report = tmp_path / "r.json"
    report.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ReportError, match="No space left"):
        ReportFile(str(report)).write("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
