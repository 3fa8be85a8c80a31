"""Proves the cap on the shared GPUs that need it, and records what came of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from .. import config
from ..adapters import nvml
from ..config import Config
from ..deploy.entry import Limits
from ..errors import MpsError, NoRoomError
from ..health import proofs, signals, status_file
from ..health.proofs import FAILED, NO_ROOM, PROVEN, UNTRIED, Proof
from ..health.status import IMPAIRED
from . import steps

_NEEDED_MIB = 2 * steps.DEFAULT_MIB


def due(current: Config, *, retry: bool) -> list[str]:
    """The GPUs to prove now. With `retry` that includes each that has failed. It asks neither Docker nor NVML."""

    def is_due(gpu: str, proof: Proof) -> bool:
        if proof.outcome == NO_ROOM:
            return _left_mib(gpu) >= max(_NEEDED_MIB, proof.left_mib + 1)
        return proof.outcome == UNTRIED or (proof.outcome == FAILED and (retry or proof.outdated))

    return [] if current.maintenance else [gpu for gpu, proof in proofs.load(current).items() if is_due(gpu, proof)]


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
    with Launcher(current) as launcher, ThreadPoolExecutor(len(gpus)) as pool:
        # The first client may start the server, and meanwhile the daemon would not answer the others' gate.
        while waiting and all(proof.outcome == NO_ROOM for proof in found.values()):
            gpu = waiting.pop(0)
            found[gpu] = attempt(gpu)
        found.update(zip(waiting, pool.map(attempt, waiting)))
    record(current, found)
    return found


def before_deploy() -> list[str]:
    """Proves where the record is missing or outdated, and returns a warning if that failed.

    An error is left to the plan, which gives out no GPU whose proof could not run.
    """
    with suppress(MpsError, OSError):
        current = config.load()
        if current and due(current, retry=False):
            with proofs.lock():
                # A rollout may have held the lock.
                current = config.require()
                if gpus := due(current, retry=False):
                    prove(current, gpus)
            verdict = proofs.verdict(proofs.load(current))
            return [f"The host is impaired: {verdict.reason}."] if verdict.status == IMPAIRED else []
    return []


def outcome_of(error: steps.StepError) -> Proof:
    if isinstance(error.__cause__, NoRoomError):
        return Proof(NO_ROOM, f"it had no room for the proof, which needs {_NEEDED_MIB} MiB")
    if isinstance(error.__cause__, steps.GateClosedError):
        return Proof(UNTRIED, str(error.__cause__))
    return Proof(FAILED, error.summary)


def record(current: Config, found: dict[str, Proof]) -> None:
    """Stores the outcomes, and has the reporter publish them."""
    proofs.save(current, dict(_completed(found)))
    signals.refresh_ledger()


def _completed(found: dict[str, Proof]) -> Iterator[tuple[str, Proof]]:
    failed = any(proof.outcome == FAILED for proof in found.values())
    numbers = {gpu.uuid: gpu.number for gpu in nvml.read().gpus} if failed else {}
    for gpu, proof in found.items():
        if proof.outcome != UNTRIED:
            yield gpu, proof._replace(gpu_number=numbers.get(gpu, 0), left_mib=_left_mib(gpu))


def _left_mib(gpu: str) -> int:
    """By the reporter's last audit."""
    return next((int(each["remainingMemoryInMiB"]) for each in status_file.load()["gpus"] if each["gpuId"] == gpu), 0)
