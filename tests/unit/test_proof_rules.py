"""What the proof makes of each answer, and what its record means."""

import json
from contextlib import nullcontext

import pytest

from _mps.deploy.entry import Limits
from _mps.errors import NoRoomError
from _mps.health import proofs
from _mps.health.proofs import FAILED, NO_ROOM, PROVEN, UNTRIED, Proof
from _mps.proof import gpus, steps
from _mps.proof.dialogue import ClientError

BASIS = [1234, "/run/nvidia-mps", ["GPU-0"], False]


def launcher(allocate):
    """`allocate` takes the cap and the MiB, and says whether they are granted."""

    def launch(limits):
        def ask(request, *arguments):
            return 1 if request != "allocate" or allocate(limits.memory_mib, *arguments) else None

        return nullcontext(steps.Subject(ask, "GPU-0", lambda: True))

    return launch


def raising(error):
    def fail(*_arguments):
        raise error

    return fail


def breaks_above_the_cap(cap, mib):
    return mib < cap or raising(ClientError("cuMemAlloc_v2 returned 999"))()


@pytest.mark.parametrize(
    ("launch", "outcome", "words"),
    [
        (launcher(lambda cap, mib: True), FAILED, '"be refused above the cap": 1025 MiB were granted'),
        (launcher(lambda cap, mib: False), FAILED, '"allocate under the cap"'),
        (launcher(breaks_above_the_cap), FAILED, '"be refused above the cap": cuMemAlloc_v2 returned 999'),
        (launcher(lambda cap, mib: mib < 900), NO_ROOM, "no room"),
        (raising(NoRoomError("held by big")), NO_ROOM, "no room"),
        (raising(steps.GateClosedError("the daemon is down")), UNTRIED, "the daemon is down"),
    ],
    ids=["no cap", "no memory", "another error", "a full GPU", "a full ledger", "a closed gate"],
)
def test_only_a_refusal_by_the_cap_is_a_proof(launch, outcome, words):
    with pytest.raises(steps.StepError) as raised:
        steps.prove(launch, Limits(steps.DEFAULT_MIB))
    proof = gpus.outcome_of(raised.value)
    assert proof.outcome == outcome
    assert words in proof.reason


@pytest.mark.parametrize(
    ("recorded", "basis", "outcome", "status"),
    [
        (PROVEN, BASIS, PROVEN, "OK"),
        (NO_ROOM, BASIS, NO_ROOM, "OK"),
        (FAILED, BASIS, FAILED, "IMPAIRED"),
        (PROVEN, [5678, *BASIS[1:]], UNTRIED, "INSUFFICIENT_DATA"),
        (NO_ROOM, [*BASIS[:3], True], UNTRIED, "INSUFFICIENT_DATA"),
        (FAILED, [5678, *BASIS[1:]], FAILED, "IMPAIRED"),
        ("from a later release", BASIS, UNTRIED, "INSUFFICIENT_DATA"),
    ],
)
def test_a_change_ends_every_record_but_a_failure(recorded, basis, outcome, status):
    stored = json.loads(json.dumps({"GPU-0": {"proof": Proof(recorded)._asdict(), "basis": BASIS}}))
    found = proofs.in_force(stored, ["GPU-0"], basis)
    assert (found["GPU-0"].outcome, proofs.verdict(found).status) == (outcome, status)


@pytest.mark.parametrize("stored", [{}, {"GPU-0": None}, {"GPU-0": {"proof": {"outcome": PROVEN}}}])
def test_a_missing_or_damaged_record_proves_nothing(stored):
    assert proofs.in_force(stored, ["GPU-0"], BASIS)["GPU-0"].outcome == UNTRIED
