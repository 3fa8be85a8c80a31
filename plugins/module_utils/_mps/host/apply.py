"""Carries a rollout out. A host that does not come up healthy goes back to what it had."""

from __future__ import annotations

import importlib.util
import os
import sys
import time
from contextlib import suppress
from typing import Any

from .. import paths, storage
from ..adapters import nvml, systemd
from ..config import Config
from ..deploy import suspended
from ..errors import MpsError
from ..health import checks, gate, proofs, server_start, signals, stability, status_file, surroundings
from ..health.status import OK
from ..ledger import holders
from ..locks import host_lock
from ..notify import metrics
from . import disruption, files, gpu_modes, pipes, proving, release, shm
from .plan import Payload, Work, make_plan
from .settings import Settings

_HEALTH_PATIENCE = 45
# These clear by themselves after a quiet period, so they are worth the wait.
_PASSING = (stability.SERVERS_DIE, stability.CRASH_LOOP)
_STARTING = (server_start.STARTING, checks.DRIVER_STARTING)
_NO_WAY_BACK = "restart pending: the daemon keeps the settings of a failed rollout, since clients have attached to it"


def preview(settings: Settings, payload: Payload) -> dict[str, Any]:
    work = make_plan(settings, payload)
    if work is None:
        return {"changed": False, "due": False, "skip_reason": nvml.NO_GPU, "actions": [], "pending": []}
    status = status_file.health_now(status_file.load())
    trouble = None if settings.config.maintenance or status["overallStatus"] == OK else status_file.summary(status)
    needs_boto3 = _lacks_boto3(settings)
    result = _result(work._replace(other=[*work.other, "install boto3"]) if needs_boto3 else work)
    return {**result, "due": result["changed"] or bool(trouble), "needs_boto3": needs_boto3, "trouble": trouble}


def apply(settings: Settings, payload: Payload) -> dict[str, Any]:
    if _lacks_boto3(settings):
        raise MpsError(
            f"The EventBridge sink needs boto3, which {sys.executable} cannot import. "
            "Install it for that Python, or set ansible_python_interpreter to the distribution's own."
        )
    os.umask(0o022)
    with proofs.lock():
        with host_lock():
            work = make_plan(settings, payload)
            if work is None:
                raise MpsError(f"Between the preflight and now, {nvml.NO_GPU}.")
            result = _result(work)
            if work.describe():
                with signals.quiet():
                    result["warnings"] = _change(work, payload)
            else:
                _await_health(work.config)
        if not work.config.maintenance:
            result["notices"] += _prove_and_resume(work.config)
    return result


def _prove_and_resume(current: Config) -> list[str]:
    """In this order, so that the proof has the suspended containers' room, and none starts on a GPU that fails it."""
    notices, errors = [], []
    try:
        # The proof's containers are planned like any other, which takes the host lock.
        if due := proving.due(current):
            notices = proving.prove(current, due)
            _await_health(current)
    except (MpsError, OSError) as error:
        errors.append(str(error))
    if suspended.ids():
        try:
            with host_lock():
                disruption.resume()
        except MpsError as error:
            errors.append(str(error))
    if errors:
        raise MpsError(" ".join(errors))
    return notices


def _lacks_boto3(settings: Settings) -> bool:
    wanted = any(sink["type"] == "eventbridge" for sink in settings.secrets.sinks)
    return wanted and importlib.util.find_spec("boto3") is None


def _result(work: Work) -> dict[str, Any]:
    actions = [*work.describe(), *proving.actions(work.config)]
    return {
        "changed": bool(actions),
        "actions": actions,
        "pending": work.config.pending,
        "diff": files.diff(work.files),
        "notices": [found["reason"] for found in surroundings.findings()],
    }


def _change(work: Work, payload: Payload) -> list[str]:
    writes = dict(work.files)
    if work.new_release:
        unpacked = release.unpack(release.read(payload.directory))
        writes = {paths.RELEASE: files.File(unpacked.encode(), None), **writes}
    before = {path: files.read(path) for path in writes}
    maintenance = work.config.maintenance
    # Draining goes through the stored pipe directory, so it comes before a new one. Maintenance closes the gate first.
    warnings = disruption.suspend(holders.containers_if_running()) if work.suspend and not maintenance else []
    # Afresh, since a drain can outlast the quiet.
    with signals.quiet():
        try:
            if work.reload_due:
                storage.write(paths.RELOAD_DUE, b"")
            files.write(writes)
            if work.suspend and maintenance:
                warnings = disruption.suspend(holders.containers_if_running())
            _activate(work.config, work.previous, reload=work.reload, restart=bool(work.restart))
        except (MpsError, OSError) as error:
            if work.previous is None or maintenance:
                raise
            raise MpsError(f"{error} {_go_back(work, work.previous, before)}") from error
        finally:
            # A tick or a command may still be importing from the one before.
            release.prune([files.read(paths.RELEASE), before.get(paths.RELEASE)])
    return warnings


def _go_back(work: Work, previous: Config, before: files.Files) -> str:
    restart = bool(work.restart) or work.config.daemon != previous.daemon
    if restart and not work.suspend and disruption.attached_clients(work.config.daemon.pipe_directory):
        restart = False
        if work.config.daemon != previous.daemon:
            previous = previous._replace(daemon=work.config.daemon, pending=[_NO_WAY_BACK])
            before = {**before, paths.CONFIG: files.of_config(previous)}
    outcome = "The previous configuration is back" if before else "The configuration is as it was"
    try:
        try:
            if before:
                files.write(before)
                with signals.quiet():
                    _activate(previous, work.config, reload=work.reload, restart=restart)
        finally:
            # A fault elsewhere, such as a site's check, is no reason to keep the containers down.
            if suspended.ids() and gate.decide(previous, previous.thresholds).verdict.status == OK:
                disruption.resume()
    except (MpsError, OSError) as error:
        return f"{outcome}, and no better: {error}"
    return f"{'; '.join([outcome, *previous.pending])}."


def _activate(current: Config, old: Config | None, *, reload: bool, restart: bool) -> None:
    """Make what runs match what is stored."""
    daemon = current.daemon
    files.open_up(files.closed_directories(daemon.pipe_directory))
    if reload:
        systemd.systemctl("daemon-reload")
        storage.discard(paths.RELOAD_DUE)
    # A tick that is under way has the old code and settings.
    systemd.systemctl("stop", paths.REPORTER_UNIT)
    if current.maintenance:
        systemd.systemctl("stop", paths.DAEMON_UNIT)
        # With the driver half replaced this fails, and then the reboot restores the modes.
        with suppress(MpsError):
            gpu_modes.restore()
    else:
        # The reporter will have a better reason than these.
        with suppress(MpsError):
            systemd.systemctl("restart" if restart else "start", paths.DAEMON_UNIT)
            gpu_modes.enforce(daemon.exclusive_gpus)
        shm.provide(current.shm_mib)
        if pipes.links_are_stale(daemon.pipe_directory) and _daemon_is_active():
            pipes.open_to_clients(daemon.pipe_directory)
    _clear_leftovers(old, current)
    systemd.systemctl("start", paths.TIMER_UNIT)
    _await_health(current)


def _daemon_is_active() -> bool:
    return systemd.show(paths.DAEMON_UNIT)[0]["ActiveState"] == "active"


def _await_health(current: Config) -> None:
    """Waits for a report, made wholly after this call began, in which all checks but the proof pass."""
    asked = time.monotonic()
    thresholds = current.thresholds
    patience = _HEALTH_PATIENCE + thresholds.success_threshold * thresholds.retry_delay
    deadline = asked + patience
    signals.wake()
    while True:
        published = status_file.load()
        status = status_file.health_now(published)
        if published.get("checked", 0) >= asked:
            failures = max(published["failures"].values())
            if current.maintenance or published["checks_pass"]:
                return
            if failures >= thresholds.failure_threshold and published["fault"] not in _PASSING:
                break
        if any(detail.get("statusReason") in _STARTING for detail in status["details"]):
            # The time of a start does not count, up to the longest that one may take.
            deadline = min(time.monotonic() + patience, asked + patience + server_start.LIMIT)
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    ailing = [d for d in status["details"] if d["status"] != OK and d.get("statusReason") != proofs.UNDER_WAY]
    reasons = [f"{d['type']}: {d.get('statusReason', d['status'])}" for d in ailing]
    raise MpsError(f"The host is not healthy. {'; '.join(reasons + current.pending) or 'A check keeps failing'}.")


def _clear_leftovers(old: Config | None, new: Config) -> None:
    if old and os.path.realpath(old.daemon.pipe_directory) != os.path.realpath(new.daemon.pipe_directory):
        pipes.remove(old.daemon.pipe_directory)
    if old and old.metrics_directory not in {None, new.metrics_directory}:
        storage.discard(f"{old.metrics_directory}/{metrics.FILE}")
