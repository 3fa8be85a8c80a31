"""Makes the reporter's state known: as the status file, as an event when it has changed, and as metrics."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

from .. import documents, storage
from ..audit.job import Audit, deadline
from ..config import Config
from ..health import status_file
from ..health.check_states import CheckStates
from ..health.checks import DaemonCheck, driver_in
from ..health.proof_check import ProofCheck, with_proofs
from ..notify import events
from ..notify.outbox import Outbox
from ..notify.sink_test import SinkTest


class Publisher:
    def __init__(self, config: Config, check_states: CheckStates, outbox: Outbox, root: str) -> None:
        self._root = root
        self._config = config
        self._check_states = check_states
        self._outbox = outbox
        self._metrics_error: str | None = None

    def publish(self, memory: dict[str, Any], now: float, wall: float, *, planned: bool) -> None:
        """`memory` is what the next tick starts from. During `planned` work, the audit may take its time."""
        data = memory["data"]
        audit, daemon, sink_test = (data.get(job.key, {}) for job in (Audit, DaemonCheck, SinkTest))
        by_type = self._check_states.by_type()
        states = self._check_states.states.values()
        published = {
            "details": self._check_states.details(wall),
            "expires": {kind: min(state.expires for state in group) for kind, group in by_type.items()},
            "failures": {kind: max(state.tracker.failures for state in group) for kind, group in by_type.items()},
            "fault": next((state.fault for state in states if state.fault), None),
            "checks_pass": self._check_states.all_pass(),
            "checked": min(state.started for state in states),
            "driver": driver_in(data),
            "attached": [int(pid) for pid in daemon.get("attached", {})],
            "audited": audit.get("at", 0.0),
            "audit_deadline": None if planned else deadline(audit),
            "audit_problem": audit.get("problem"),
            "findings": [*audit.get("findings", []), *daemon.get("findings", [])],
            "gpus": with_proofs(audit.get("gpus", []), data.get(ProofCheck.key, {})),
            "serving": audit.get("serving", {}),
            SinkTest.key: sink_test,
        }
        # Readers apply the age themselves, so the file gets the status without it.
        current = status_file.aged(published, now)
        self._announce(status_file.document(current["details"], current["findings"]), wall)
        published["sinks"] = self._outbox.summary()
        if self._config.metrics_directory:
            self._write_metrics(self._config.metrics_directory, {**current, "sinks": published["sinks"]}, daemon, wall)
        problems = [*self._outbox.problems(), audit.get("problem"), audit.get("notice"), self._metrics_error]
        _save({**published, "problems": list(filter(None, problems)), "memory": memory}, self._root)
        # Last, since a disk can be slow.
        self._outbox.persist()

    def _announce(self, status: dict[str, Any], wall: float) -> None:
        if event := events.after(self._outbox.latest(), status, self._config.instance_id, wall):
            # Under systemd this is the journal.
            sys.stdout.write(events.as_line(event) + "\n")
            sys.stdout.flush()
            self._outbox.add(event)

    def _write_metrics(self, directory: str, published: dict[str, Any], daemon: dict[str, Any], wall: float) -> None:
        from ..notify import metrics

        path = f"{directory}/{metrics.FILE}"
        try:
            storage.write(path, metrics.render(published, daemon, self._config, wall).encode())
            self._metrics_error = None
        except OSError as error:
            self._metrics_error = f"{path} cannot be written ({error.strerror})"
            # The old file would go on saying OK.
            with suppress(OSError):
                storage.discard(path)


def _save(document: storage.Content, root: str) -> None:
    try:
        documents.STATUS_FILE.under(root).save(document)
    except OSError:
        # No room beside the old status, which must not go on saying OK. Its own room may be enough.
        with suppress(OSError):
            status_file.withdraw(root)
            documents.STATUS_FILE.under(root).save(document)
