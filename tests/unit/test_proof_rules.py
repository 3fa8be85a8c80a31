"""What the proof makes of each answer, and what its record means."""

import json
from contextlib import contextmanager, nullcontext

import pytest

from _mps.adapters import control
from _mps.config import Daemon
from _mps.deploy.entry import Limits
from _mps.errors import MpsError, NoRoomError
from _mps.health import proofs, toolkit
from _mps.health.proofs import FAILED, NO_ROOM, PROVEN, UNTRIED, Proof
from _mps.launch import Launch
from _mps.proof import gpus, steps, verify
from _mps.proof.dialogue import ClientError

BASIS = [1234, "/run/nvidia-mps", ["GPU-0"], False]


def launcher(allocate, is_mps_client=lambda: True):
    """`allocate` takes the cap and the MiB, and says whether they are granted."""

    def launch(limits):
        def ask(request, *arguments):
            return 1 if request != "allocate" or allocate(limits.memory_mib, *arguments) else None

        return nullcontext(steps.Subject(ask, "GPU-0", is_mps_client))

    return launch


def raising(error):
    def fail(*_arguments):
        raise error

    return fail


def with_failing_clean_up(inner):
    @contextmanager
    def launch(limits):
        try:
            with inner(limits) as subject:
                yield subject
        finally:
            raise MpsError("Docker did not answer")

    return launch


def failure(launch, mib=steps.DEFAULT_MIB):
    with pytest.raises(steps.StepError) as raised:
        steps.prove(launch, Limits(mib))
    return raised.value


def breaks_above_the_cap(cap, mib):
    return mib < cap or raising(ClientError("cuMemAlloc_v2 returned 999"))()


@pytest.mark.parametrize(
    ("launch", "outcome", "words"),
    [
        (launcher(lambda cap, mib: True), FAILED, '"be refused above the cap": 1025 MiB were granted'),
        (launcher(lambda cap, mib: False), FAILED, '"allocate under the cap"'),
        (launcher(breaks_above_the_cap), FAILED, '"be refused above the cap": cuMemAlloc_v2 returned 999'),
        (with_failing_clean_up(launcher(lambda cap, mib: True)), FAILED, "1025 MiB were granted"),
        (raising(NoRoomError("held by big")), NO_ROOM, "no room for the proof: held by big"),
        (raising(MpsError("Docker did not answer")), UNTRIED, "Docker did not answer"),
        (raising(OSError("no socket")), UNTRIED, "no socket"),
        (launcher(lambda cap, mib: mib < cap, raising(control.BusyError("is busy"))), UNTRIED, "is busy"),
    ],
    ids=["no cap", "no memory", "another error", "clean-up", "a full ledger", "Docker", "a socket", "a busy daemon"],
)
def test_only_a_refusal_by_the_cap_is_a_proof(launch, outcome, words):
    proof = gpus.outcome_of(failure(launch))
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


@pytest.mark.parametrize(("unused", "outcome"), [(900, NO_ROOM), (20000, FAILED)])
def test_only_a_full_gpu_excuses_a_refusal_of_the_roomier_client(unused, outcome):
    proof = gpus.outcome_of(failure(launcher(lambda cap, mib: mib < 900)), {"GPU-0": unused}.get)
    assert proof.outcome == outcome
    assert "refused under a cap of 2048 MiB too" in proof.reason


@pytest.mark.parametrize(("left", "used", "room"), [(2304, 0, True), (2303, 0, False), (9000, 22000, False)])
def test_a_full_gpu_is_tried_again_when_enough_is_neither_promised_nor_in_use(left, used, room):
    audited = [{"gpuId": "GPU-0", "remainingMemoryInMiB": left, "totalMemoryInMiB": 23000, "usedMemoryInMiB": used}]
    assert gpus.shows_room(audited, "GPU-0") is room


@pytest.mark.parametrize(
    ("launch", "image", "counts"),
    [
        (launcher(lambda cap, mib: True), "", True),
        (launcher(lambda cap, mib: True, lambda: False), "", True),
        (launcher(lambda cap, mib: False), "", False),
        (launcher(lambda cap, mib: True, lambda: False), "own:1", False),
    ],
    ids=["granted", "outside MPS", "refused", "an image of the user's"],
)
def test_verify_records_a_broken_cap_of_any_size(launch, image, counts):
    assert verify.counts(verify.Wish(Limits(2048), image, ""), failure(launch, 2048)) is counts


def test_a_proof_against_the_old_daemon_ends_with_its_restart():
    daemon = Daemon(*BASIS[1:])
    pending, restarted = (proofs.basis_of(daemon, 550, Launch(daemon, False, driver, 0)) for driver in (535, 550))
    stored = json.loads(json.dumps(proofs.updated({}, {"GPU-0": Proof(PROVEN)}, ["GPU-0"], pending)))
    outcomes = [proofs.in_force(stored, ["GPU-0"], basis)["GPU-0"].outcome for basis in (pending, restarted)]
    assert outcomes == [PROVEN, UNTRIED]
    assert restarted == proofs.basis_of(daemon, 550, None)


@pytest.mark.parametrize(("outcome", "outdated"), [(NO_ROOM, False), (UNTRIED, True)])
def test_an_old_failure_stays_and_only_a_proof_that_could_not_run_leaves_it_due(outcome, outdated):
    old = proofs.updated({}, {"GPU-0": Proof(FAILED, "granted")}, ["GPU-0"], [5678, *BASIS[1:]])
    stored = proofs.updated(old, {"GPU-0": Proof(outcome)}, ["GPU-0"], BASIS)
    assert proofs.in_force(stored, ["GPU-0"], BASIS) == {"GPU-0": Proof(FAILED, "granted", outdated=outdated)}


@pytest.mark.parametrize(
    ("outcomes", "check_mode", "closed", "refuses"),
    [
        ([PROVEN, UNTRIED], False, [], True),
        ([PROVEN, UNTRIED], True, [], False),
        ([NO_ROOM, FAILED], False, ["GPU-1"], False),
        ([FAILED, FAILED], True, ["GPU-0", "GPU-1"], True),
        ([], False, [], False),
    ],
)
def test_an_untried_gpu_stops_the_plan_and_only_a_failed_one_loses_containers(outcomes, check_mode, closed, refuses):
    found = {f"GPU-{number}": Proof(outcome) for number, outcome in enumerate(outcomes)}
    assert (list(proofs.closed(found)), bool(proofs.why_no_share(found, check_mode=check_mode))) == (closed, refuses)


def test_only_dockers_error_for_a_hook_it_has_not_found_gets_that_remedy():
    assert "restart Docker" in toolkit.with_remedy('could not select device driver "nvidia" with capabilities: [[gpu]]')
    assert toolkit.with_remedy("no such image") == "no such image"


def test_a_hook_that_came_after_dockers_start_is_a_fault_until_its_next_start(tmp_path):
    looks = [(1, False), (1, True), (1, True), (2, True)]
    faults = [toolkit.judge(started, installed=installed, root=str(tmp_path)) for started, installed in looks]
    assert faults == [toolkit.MISSING, toolkit.TOO_LATE, toolkit.TOO_LATE, None]
