"""The proof's part in a rollout."""

from __future__ import annotations

from ..config import Config
from ..errors import MpsError
from ..health import proofs
from ..health.proofs import NO_ROOM, UNTRIED
from ..health.status import OK
from ..proof import gpus


def actions(wanted: Config) -> list[str]:
    due = gpus.due(wanted, retry=True)
    return [f"prove the memory cap on {len(due)} GPU(s)"] if due else []


def prove(current: Config) -> list[str]:
    """Proves what is due, and raises unless each shared GPU has passed or has no room. Returns what to tell."""
    tried = gpus.prove(current, gpus.due(current, retry=True))
    if reason := next((proof.reason for proof in tried.values() if proof.outcome == UNTRIED), None):
        raise MpsError(f"The proof of the memory cap could not run: {reason}")
    full = [
        f"the memory cap is not proven on {gpu}, since {proof.reason}"
        for gpu, proof in tried.items()
        if proof.outcome == NO_ROOM
    ]
    verdict = proofs.verdict(proofs.load(current))
    if verdict.status != OK:
        raise MpsError(f"The host is not healthy: {'; '.join([str(verdict.reason), *full])}.")
    return full
