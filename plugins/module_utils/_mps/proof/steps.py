"""The steps that show a memory cap to be in force, and the words for each one that fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from ..adapters import control
from ..deploy.entry import Limits
from ..errors import MpsError

# The context counts against the cap too, and takes several hundred MiB on a large GPU.
DEFAULT_MIB = 1024
_SHARE_OF_CAP = 8


class StepError(MpsError):
    """Its cause is the error within the step. `gpu` is None if no container has started."""

    def __init__(self, step: str, reason: str, gpu: str | None) -> None:
        self.summary, self.reason, self.gpu = f'failed at the step "{step}": {reason}', reason, gpu
        super().__init__(f'Failed at the step "{step}": {reason}.')


class BrokenCapError(MpsError):
    """The client was not held to its cap, which no choice of a cap explains."""


class RefusedError(MpsError):
    """The client was refused memory under its cap."""


class MaybeFullError(RefusedError):
    """So was the client with the higher cap, as it would be on a full GPU."""


class Subject(NamedTuple):
    """A running cuda_client."""

    ask: Callable[..., Any]
    gpu: str
    is_mps_client: Callable[[], bool]


Launcher = Callable[[Limits], AbstractContextManager[Subject]]


def room_for(limits: Limits) -> Limits:
    """Where the cap fails, the client gets more than it. Twice the room keeps that from being a neighbour's."""
    return limits._replace(processes=2)


def prove(launch: Launcher, limits: Limits) -> str:
    """Returns the GPU on which the cap held, or raises a StepError."""
    cap, under, above = _sizes(limits)
    with ExitStack() as stack:
        with _step("start a container"):
            subject = stack.enter_context(_tolerating_leftovers(launch(room_for(limits))))
        with _step("load the CUDA driver", subject.gpu):
            subject.ask("load")
        with _step("become an MPS client", subject.gpu):
            _join(subject)
        with _step("allocate under the cap", subject.gpu):
            if (address := subject.ask("allocate", under)) is None:
                raise RefusedError(f"{under} MiB were refused under a cap of {cap} MiB; CUDA's context counts too")
            subject.ask("free", address)
        with _step("be refused above the cap", subject.gpu):
            if subject.ask("allocate", above) is not None:
                raise BrokenCapError(f"{above} MiB were granted under a cap of {cap} MiB, so the cap is not enforced")

    # A full GPU refuses with the same error, and what CUDA calls free may itself be bounded by the cap.
    with _step("rule out a full GPU", subject.gpu), ExitStack() as stack:
        roomier = stack.enter_context(_tolerating_leftovers(launch(Limits(2 * cap, gpu=subject.gpu))))
        roomier.ask("load")
        _join(roomier)
        if roomier.ask("allocate", above) is None:
            raise MaybeFullError(
                f"{above} MiB were refused under a cap of {2 * cap} MiB too, so the first refusal proves nothing; "
                "see nvidia-smi for what fills the GPU"
            )
    return subject.gpu


def shown(gpu: str, limits: Limits) -> str:
    """What a proof that passed has shown."""
    cap, under, above = _sizes(limits)
    return (
        f"the cap is enforced on {gpu}: an MPS client capped at {cap} MiB got {under} MiB and was refused "
        f"{above} MiB, which one with a higher cap got"
    )


def _sizes(limits: Limits) -> tuple[int, int, int]:
    return limits.memory_mib, limits.memory_mib // _SHARE_OF_CAP, limits.memory_mib + 1


def _join(subject: Subject) -> None:
    subject.ask("connect")
    if not subject.is_mps_client():
        raise BrokenCapError(
            "CUDA works, but the daemon does not list the process, so it runs outside MPS with no limit"
        )


@contextmanager
def _tolerating_leftovers(launched: AbstractContextManager[Subject]) -> Iterator[Subject]:
    """An error in the clean-up must not take the place of what the client has shown."""
    stack = ExitStack()
    try:
        yield stack.enter_context(launched)
    finally:
        with suppress(MpsError, OSError):
            stack.close()


@contextmanager
def _step(name: str, gpu: str | None = None) -> Iterator[None]:
    try:
        yield
    except (MpsError, OSError, ValueError) as error:
        reason = f"mps control daemon probe {error}" if isinstance(error, control.ControlError) else str(error)
        raise StepError(name, reason.rstrip("."), gpu) from error
