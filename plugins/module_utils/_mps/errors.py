"""The exceptions that front ends act on."""

from __future__ import annotations

# The exit status of `mps-health` after any error. To a monitor it means "unknown".
UNKNOWN = 3


class MpsError(Exception):
    """Something that the user can mend. The text says what was asked, what is there and what to do."""


class NeedsCodeError(Exception):
    """The host lacks this code. The action plugin answers by sending it.

    It is no MpsError, since code that adds a container's name to those would turn this request into a failure.
    """

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"The host does not have the code of {', '.join(names)}.")
        self.names = names


class NoRoomError(MpsError):
    """Others hold the memory or the clients that were asked for."""


class NeedsPynvmlError(MpsError):
    """The host has NVML, but no rollout has brought the bindings yet. The action plugins answer by sending them."""
