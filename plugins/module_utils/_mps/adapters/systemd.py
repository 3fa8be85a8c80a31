"""Asks and tells systemd."""

from __future__ import annotations

from ..errors import MpsError
from . import process

# Longer than any of our units may take to start or stop.
_JOB_TIMEOUT = 60.0


def show(*units: str, timeout: float = _JOB_TIMEOUT) -> list[dict[str, str]]:
    """The state of each unit, in the order given."""
    names = "LoadState,ActiveState,MainPID,FragmentPath,NeedDaemonReload"
    output = systemctl("show", f"--property={names}", *units, timeout=timeout)
    return [dict(line.partition("=")[::2] for line in block.splitlines()) for block in output.strip().split("\n\n")]


def flags_every_unit() -> bool:
    """Whether all units ask for a reload. From systemd 255 they do once any unit was enabled without one."""
    return show("init.scope")[0]["NeedDaemonReload"] == "yes"


def systemctl(*arguments: str, timeout: float = _JOB_TIMEOUT) -> str:
    finished = process.run(["systemctl", *arguments], timeout)
    if finished.status != 0:
        raise MpsError(f"systemctl {' '.join(arguments)} failed: {' '.join(finished.output.split())}")
    return finished.output
