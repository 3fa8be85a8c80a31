"""The record of the proof: on which GPUs a container was seen to be refused above its cap, and what follows from it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .. import documents, launch, locks, paths, storage
from ..adapters import docker
from ..config import Config, Daemon
from . import signals
from .status import IMPAIRED, INITIALIZING, INSUFFICIENT_DATA, OK, Verdict

PROVEN = "PROVEN"
FAILED = "FAILED"
NO_ROOM = "NO_ROOM"
UNTRIED = "UNTRIED"

UNDER_WAY = "the memory cap is being proven"

_WAY_OUT = "or go without the proof by mps_host_prove_caps: false"
_NOT_YET = "no proof has run with this driver and these daemon settings"


class Proof(NamedTuple):
    """What came of one GPU's proof. Only a failure can be `outdated`, since a change ends any other outcome."""

    outcome: str
    reason: str = ""
    gpu_number: int = 0
    outdated: bool = False


def why_not_needed(config: Config) -> str | None:
    if not config.prove_caps:
        return "mps_host_prove_caps is false"
    return None if docker.is_installed() and not docker.is_podman() else "Docker is not installed"


def load(config: Config) -> dict[str, Proof]:
    """The proof of each shared GPU, by UUID. It is empty where none is needed."""
    if why_not_needed(config):
        return {}
    return in_force(documents.PROOFS.recall(), config.daemon.gpus, _basis_now(config))


def in_force(stored: storage.Content, gpus: list[str], basis: list[object]) -> dict[str, Proof]:
    """A change of the basis ends every outcome but a failure, which only a proof that passes ends."""
    found = dict.fromkeys(gpus, Proof(UNTRIED, _NOT_YET))
    for gpu in gpus:
        with suppress(KeyError, TypeError):
            proof = Proof(**stored[gpu]["proof"])._replace(outdated=stored[gpu]["basis"] != basis)
            if proof.outcome == FAILED or (proof.outcome in {PROVEN, NO_ROOM} and not proof.outdated):
                found[gpu] = proof
    return found


def save(config: Config, new: Mapping[str, Proof]) -> None:
    """Call it under the lock."""
    documents.PROOFS.save(updated(documents.PROOFS.recall(), new, config.daemon.gpus, _basis_now(config)))


def updated(stored: storage.Content, new: Mapping[str, Proof], gpus: list[str], basis: list[object]) -> storage.Content:
    """A proof that could not run changes nothing. One that found no room keeps an earlier verdict, as of now."""
    known = in_force(stored, gpus, basis)
    result = {gpu: entry for gpu, entry in stored.items() if gpu in gpus}
    for gpu, proof in new.items():
        if proof.outcome != UNTRIED:
            kept = known[gpu] if proof.outcome == NO_ROOM and known[gpu].outcome in {PROVEN, FAILED} else proof
            result[gpu] = {"proof": kept._replace(outdated=False)._asdict(), "basis": basis}
    return result


@contextmanager
def lock() -> Iterator[None]:
    """Held by whoever proves, or is about to. Take it before the host lock."""
    storage.make_directory(paths.RUN)
    with locks.locked(paths.PROOF_LOCK, os.O_RDWR | os.O_CREAT, "rollout or proof"), signals.quiet(documents.PROVING):
        yield


def is_under_way() -> bool:
    """Also for a while after a kill, so that a rollout that is simply run again pages nobody."""
    return locks.is_held(paths.PROOF_LOCK) or signals.is_quiet(marker=documents.PROVING)


def closed(found: Mapping[str, Proof]) -> dict[str, str]:
    """Why no MPS container may start on each GPU that has failed."""
    shut = {gpu: proof for gpu, proof in found.items() if proof.outcome == FAILED}
    return dict.fromkeys(shut, str(verdict(shut).reason))


def why_no_share(found: Mapping[str, Proof], *, check_mode: bool) -> str | None:
    """Why no MPS container can be planned. A check run looks past a proof that has yet to run.

    One untried GPU is enough, since a plan without it would move containers off a GPU that may be sound.
    """
    untried = {gpu: proof for gpu, proof in found.items() if proof.outcome == UNTRIED and not check_mode}
    return verdict(found if len(closed(found)) == len(found) else untried).reason


def verdict(found: Mapping[str, Proof], *, under_way: bool = False) -> Verdict:
    numbers: dict[str, list[str]] = {}
    for proof in found.values():
        if proof.outcome == FAILED:
            numbers.setdefault(proof.reason, []).append(str(proof.gpu_number))
    if numbers:
        failures = "; ".join(f"on GPU {', '.join(gpus)} {reason}" for reason, gpus in numbers.items())
        return Verdict(IMPAIRED, f"the proof of the memory cap {failures}; mend that and roll out again, {_WAY_OUT}")
    if all(proof.outcome != UNTRIED for proof in found.values()):
        return Verdict(OK)
    if under_way:
        return Verdict(INITIALIZING, UNDER_WAY)
    return Verdict(INSUFFICIENT_DATA, f"the memory cap is not proven, since {_NOT_YET}; roll out again, {_WAY_OUT}")


def describe(proof: Proof | None, unneeded: str | None) -> dict[str, str]:
    """The keys of one entry of `gpus`."""
    if proof is None:
        return {"capProof": "NOT_PROVEN", "capProofReason": unneeded or "it is not shared"}
    if proof.outcome == PROVEN:
        return {"capProof": PROVEN}
    return {"capProof": FAILED if proof.outcome == FAILED else "NOT_PROVEN", "capProofReason": proof.reason}


def basis_of(daemon: Daemon, installed_driver: int | None, started: launch.Launch | None) -> list[object]:
    """What a proof holds for. While a restart is pending, that includes the daemon that still runs."""
    wanted: list[object] = [installed_driver, *daemon]
    running = [started.driver, *started.daemon] if started else wanted
    return wanted if running == wanted else [*wanted, *running]


def _basis_now(config: Config) -> list[object]:
    return basis_of(config.daemon, launch.installed_driver(), launch.load())
