"""Proves the cap on the shared GPUs that need it, and records what came of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .. import config
from ..adapters import nvml
from ..config import Config
from ..deploy import suspended
from ..deploy.entry import Limits
from ..errors import MpsError, NoRoomError
from ..health import proofs, signals, status_file
from ..health.proofs import FAILED, NO_ROOM, PROVEN, UNTRIED, Proof
from ..health.status import IMPAIRED
from ..ledger.accounts import MARGIN_MIB
from . import steps
from .dialogue import ClientError

# The proof books two clients, and what the ledger shows as left allows for the margin of one.
_NEEDED_MIB = 2 * steps.DEFAULT_MIB + MARGIN_MIB


def due(current: Config, *, retry: bool) -> list[str]:
    """The GPUs to prove now. With `retry` that includes each that has failed.

    It asks Docker and NVML only about a GPU that had no room and now seems to have some.
    """

    def is_due(gpu: str, proof: Proof) -> bool:
        if proof.outcome != NO_ROOM:
            return proof.outcome == UNTRIED or (proof.outcome == FAILED and (retry or proof.outdated))
        if not (shows_room(status_file.load()["gpus"], gpu) or (retry and suspended.ids())):
            return False
        from .launcher import has_room

        # The audit may be old, and does not show whether all of a GPU's MPS clients are taken.
        return has_room(gpu)

    return [] if current.maintenance else [gpu for gpu, proof in proofs.load(current).items() if is_due(gpu, proof)]


def shows_room(audited: Sequence[Mapping[str, Any]], gpu: str) -> bool:
    """Whether an audit's `gpus` has enough for the proof that is neither promised nor in use."""
    return any(
        min(each["remainingMemoryInMiB"], each["totalMemoryInMiB"] - each["usedMemoryInMiB"]) >= _NEEDED_MIB
        for each in audited
        if each["gpuId"] == gpu
    )


def prove(current: Config, gpus: Sequence[str]) -> dict[str, Proof]:
    """Call it under the proof's lock."""
    # A run with nothing to prove need not pay for these imports.
    from concurrent.futures import ThreadPoolExecutor

    from .launcher import Launcher

    def attempt(gpu: str) -> Proof:
        try:
            steps.prove(launcher, Limits(steps.DEFAULT_MIB, gpu=gpu))
        except steps.StepError as error:
            return outcome_of(error)
        return Proof(PROVEN)

    found: dict[str, Proof] = {}
    waiting = list(gpus)
    with Launcher(current) as launcher, ThreadPoolExecutor(len(gpus) or 1) as pool:
        # The first client may start the server, and meanwhile the daemon would not answer the others' gate.
        while waiting and all(proof.outcome == NO_ROOM for proof in found.values()):
            gpu = waiting.pop(0)
            found[gpu] = attempt(gpu)
        found.update(zip(waiting, pool.map(attempt, waiting)))
    record(current, found)
    return found


def before_deploy() -> list[str]:
    """Proves where the record is missing or outdated, and returns a warning if that failed or could not run.

    An error is left to the plan, which gives out no share while a GPU is untried.
    """
    with suppress(MpsError, OSError):
        current = config.load()
        if current and due(current, retry=False):
            with proofs.lock():
                # A rollout may have held the lock.
                current = config.require()
                gpus = due(current, retry=False)
                warnings = not_run(prove(current, gpus)) if gpus else []
            verdict = proofs.verdict(proofs.load(current))
            return [*warnings, f"The host is impaired: {verdict.reason}."] if verdict.status == IMPAIRED else warnings
    return []


def not_run(tried: Mapping[str, Proof]) -> list[str]:
    """A sentence for each reason that left a GPU untried."""
    reasons = dict.fromkeys(proof.reason for proof in tried.values() if proof.outcome == UNTRIED)
    return [f"The proof of the memory cap could not run: {reason}." for reason in reasons]


def _unused_mib(uuid: str | None) -> int:
    found = (gpu for gpu in nvml.read().gpus if gpu.uuid == uuid)
    return next(((gpu.total_mib or 0) - sum(process.used_mib for process in gpu.processes) for gpu in found), 0)


def outcome_of(error: steps.StepError, unused_mib: Callable[[str | None], int] = _unused_mib) -> Proof:
    """Only what the client did can fail a GPU. Trouble with Docker or the control daemon says nothing of the cap."""
    cause = error.__cause__
    is_full = isinstance(cause, steps.MaybeFullError) and unused_mib(error.gpu) < _NEEDED_MIB
    if is_full or isinstance(cause, NoRoomError):
        return Proof(NO_ROOM, f"it had no room for the proof: {error.reason}")
    if isinstance(cause, (steps.BrokenCapError, steps.RefusedError, ClientError)):
        return Proof(FAILED, error.summary)
    return Proof(UNTRIED, f"it {error.summary}")


def record(current: Config, found: Mapping[str, Proof]) -> None:
    """Stores the outcomes, and has the reporter publish them."""
    failed = any(proof.outcome == FAILED for proof in found.values())
    numbers = {gpu.uuid: gpu.number for gpu in nvml.read().gpus} if failed else {}
    proofs.save(current, {gpu: proof._replace(gpu_number=numbers.get(gpu, 0)) for gpu, proof in found.items()})
    signals.refresh_ledger()
