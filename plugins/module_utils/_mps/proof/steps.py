"""The steps that show a memory cap to be in force, and the words for each one that fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

from ..adapters import control
from ..deploy.entry import Limits
from ..errors import MpsError

# The context counts against the cap too, and takes several hundred MiB on a large GPU.
DEFAULT_MIB = 1024
_SHARE_OF_CAP = 8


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
    """Says what was shown, or raises an error that names the step."""
    cap = limits.memory_mib
    under, above = cap // _SHARE_OF_CAP, cap + 1
    with ExitStack() as stack:
        with _step("start a container"):
            subject = stack.enter_context(launch(room_for(limits)))
        with _step("load the CUDA driver"):
            subject.ask("load")
        with _step("become an MPS client"):
            _join(subject)
        with _step("allocate under the cap"):
            if (address := subject.ask("allocate", under)) is None:
                raise MpsError(f"{under} MiB were refused under a cap of {cap} MiB; raise mps_verify_memory")
            subject.ask("free", address)
        with _step("be refused above the cap"):
            if subject.ask("allocate", above) is not None:
                raise MpsError(f"{above} MiB were granted under a cap of {cap} MiB, so the cap is not enforced")

    # A full GPU refuses with the same error, and what CUDA calls free may itself be bounded by the cap.
    with _step("rule out a full GPU"), launch(Limits(2 * cap, gpu=subject.gpu)) as roomier:
        roomier.ask("load")
        _join(roomier)
        if roomier.ask("allocate", above) is None:
            raise MpsError(
                f"{above} MiB were refused under a cap of {2 * cap} MiB too, so the first refusal proves nothing; "
                "see nvidia-smi for what fills the GPU"
            )
    return (
        f"the cap is enforced on {subject.gpu}: an MPS client capped at {cap} MiB got {under} MiB and was refused "
        f"{above} MiB, which one with a higher cap got"
    )


def _join(subject: Subject) -> None:
    subject.ask("connect")
    if not subject.is_mps_client():
        raise MpsError("CUDA works, but the daemon does not list the process, so it runs outside MPS with no limit")


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except MpsError as error:
        reason = f"mps control daemon probe {error}" if isinstance(error, control.ControlError) else str(error)
        raise MpsError(f'Failed at the step "{name}": {reason.rstrip(".")}.') from error
