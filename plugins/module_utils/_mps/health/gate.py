"""Probes until the thresholds give a verdict. This is mps_probe, and the gate in front of MPS containers."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..clock import Clock
from ..config import Config, Thresholds
from ..errors import MpsError
from . import server_start, status_file, surroundings
from .probe import Pipes, probe
from .status import IMPAIRED, INITIALIZING, INSUFFICIENT_DATA, OK, Verdict, tidy
from .thresholds import Tracker


class Outcome(NamedTuple):
    verdict: Verdict
    probes: list[dict[str, Any]]


def decide(
    config: Config | None, thresholds: Thresholds, retries: int | None = None, directory: str | None = None
) -> Outcome:
    """Judges the rolled-out daemon, or the one in `directory`. Only the first gets the reporter's deeper faults."""
    if config and (directory is None or os.path.realpath(directory) == os.path.realpath(config.daemon.pipe_directory)):
        if config.maintenance:
            return Outcome(Verdict(INITIALIZING, status_file.MAINTENANCE), [])
        pipes = Pipes.rolled_out(config.daemon.pipe_directory)
        return confirm(lambda: _with_deeper_fault(probe(pipes, thresholds.timeout), pipes), thresholds, retries)
    return confirm(lambda: probe(Pipes.by_hand(directory), thresholds.timeout), thresholds, retries)


def confirm(
    observe: Callable[[], Verdict], thresholds: Thresholds, retries: int | None, clock: Clock = time
) -> Outcome:
    """Calls `observe` until the thresholds give a verdict. Without `retries`, a server's start is waited out."""
    patience = clock.monotonic() + (server_start.LIMIT if retries is None else 0)
    if retries is None:
        retries = thresholds.failure_threshold + thresholds.success_threshold - 2
    elif retries < 0:
        raise MpsError(f"retries must be 0 or more, not {retries}.")
    tracker = Tracker()
    probes: list[dict[str, Any]] = []
    while True:
        started = clock.monotonic()
        verdict = observe()
        tracker = tracker.observe(verdict, thresholds)
        reason = {"reason": verdict.reason} if verdict.reason else {}
        probes.append({"ok": verdict.status == OK, "seconds": round(clock.monotonic() - started, 3), **reason})
        if tracker.status in {OK, IMPAIRED}:
            return Outcome(Verdict(tracker.status, tracker.reason), probes)
        if verdict.status == INITIALIZING and started < patience:
            retries += 1
        if len(probes) > retries:
            short = f"{len(probes)} probe(s) were too few for a verdict; raise retries"
            status = INITIALIZING if verdict.status == INITIALIZING else INSUFFICIENT_DATA
            return Outcome(Verdict(status, verdict.reason or short), probes)
        clock.sleep(max(0, started + thresholds.retry_delay - clock.monotonic()))


def _with_deeper_fault(verdict: Verdict, pipes: Pipes) -> Verdict:
    """Adds what the probe cannot see: a fault around the daemon now, or one that the reporter holds."""
    if verdict.status not in {OK, INITIALIZING}:
        return verdict
    published = status_file.load()
    fault = surroundings.fault(pipes.daemon, published.get("driver")) or published.get("fault")
    return Verdict(IMPAIRED, tidy(fault)) if fault else verdict
