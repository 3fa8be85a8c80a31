"""The commands that people type after `mps-health`."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from . import config
from .errors import UNKNOWN, MpsError
from .health import info, status_file
from .health.status import IMPAIRED, OK
from .notify import events, sink_test
from .notify.outbox import Outbox


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse exits with 2, which a monitor would read as IMPAIRED.
        self.exit(UNKNOWN, f"{self.format_usage()}mps-health: {message}\n")


def run(arguments: Sequence[str]) -> int:
    parser = _Parser(prog="mps-health", description="The health of GPU sharing on this host.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command, purpose in (
        ("status", _status, "the checks and findings; exits 0 OK, 1 findings only, 2 IMPAIRED, 3 unknown"),
        ("events", _events, "the recent events, oldest first"),
        ("gpus", _gpus, "what is promised and left on each GPU, and the processes on it"),
        ("test-sinks", _test_sinks, "send a marked test event to every sink (needs root)"),
    ):
        subparser = commands.add_parser(name, help=purpose, description=purpose)
        subparser.add_argument("--json", action="store_true", help="print JSON")
        subparser.set_defaults(command=command)
    options = parser.parse_args(arguments)
    return int(options.command(options.json))


def _status(as_json: bool) -> int:
    known = info.of_rolled_out(config.require())
    status = known["health"]
    ailing = [sink for sink in known["sinks"] if sink["error"] or sink["waiting"] or sink["dropped"]]
    if as_json:
        _say([json.dumps({**status, **({"sinks": ailing} if ailing else {})}, indent=2)])
    else:
        found = status.get("findings", [])
        headline = f"OK, with {len(found)} finding(s)" if found else "OK"
        rows = [[d["type"], d["status"], d["lastStatusChange"], d.get("statusReason", "")] for d in status["details"]]
        _say([headline if status["overallStatus"] == OK else status_file.summary(status), ""])
        _say(_table(["CHECK", "STATUS", "SINCE", "REASON"], rows))
        notes = [f"{finding['container']} {finding['kind']}: {finding['reason']}" for finding in found]
        notes += [*map(_sink_line, ailing), *known["pending"], *known["problems"]]
        _say(["", *notes] if notes else [])
    return {OK: int("findings" in status), IMPAIRED: 2}.get(status["overallStatus"], UNKNOWN)


def _sink_line(sink: dict[str, Any]) -> str:
    error = f" ({sink['error']})" if sink["error"] else ""
    dropped = f", {sink['dropped']} dropped ({sink['loss']})" if sink["dropped"] else ""
    return f"sink {sink['name']}: {sink['waiting']} waiting{error}{dropped}"


def _events(as_json: bool) -> int:
    recent = Outbox.read().recent()
    _say(events.as_line(e) if as_json else f"{e['time']}  {'; '.join(events.as_sentences(e))}" for e in recent)
    return 0


def _gpus(as_json: bool) -> int:
    config.require()
    published = status_file.aged(status_file.load(), time.monotonic())
    gpus = published["gpus"]
    if not gpus and published.get("audit_problem"):
        raise MpsError(f"What is on the GPUs is unknown, since {published['audit_problem']}.")
    rows = [
        [
            *(gpu[key] for key in ("index", "gpuId", "sharingMode", "totalMemoryInMiB", "remainingMemoryInMiB")),
            gpu.get("capProof", ""),
            ", ".join(map(_holder, gpu["containers"])),
        ]
        for gpu in gpus
    ]
    header = ["GPU", "UUID", "MODE", "TOTAL MiB", "LEFT MiB", "PROOF", "CONTAINERS (MiB)"]
    lines = _table(header, rows)
    if processes := [
        [gpu["index"], process["pid"], process["name"], process["container"] or "-", process["usedMemoryInMiB"]]
        for gpu in gpus
        for process in gpu.get("processes", [])
    ]:
        lines += ["", *_table(["GPU", "PID", "PROCESS", "CONTAINER", "USED MiB"], processes)]
    _say([json.dumps(gpus, indent=2)] if as_json else lines)
    return 0


def _holder(held: dict[str, Any]) -> str:
    return f"{held['name']} ({held['memoryInMiB']})" + (f" {held['cap']}" if held.get("cap") else "")


def _test_sinks(as_json: bool) -> int:
    config.require()
    try:
        configured = config.load_secrets().sinks
    except PermissionError:
        raise MpsError("Only root may test the sinks. Run this with sudo.") from None
    if not configured:
        raise MpsError("No sink is configured. Set mps_host_sinks and roll out.")
    results = sink_test.request()
    rows = [[result["name"], f"FAILED: {result['error']}" if result["error"] else "delivered"] for result in results]
    _say([json.dumps(results, indent=2)] if as_json else _table(["SINK", "RESULT"], rows))
    return 2 if any(result["error"] for result in results) else 0


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]


def _say(lines: Iterable[str]) -> None:
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
