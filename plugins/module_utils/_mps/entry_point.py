"""The program `mps-health`. The units' steps skip the argument parser, whose import would show in every tick."""

from __future__ import annotations

import gc
import os
import sys

from .errors import UNKNOWN, MpsError


def main() -> None:
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        status = UNKNOWN
    except (MpsError, OSError) as error:
        sys.stderr.write(f"mps-health: {error}\n")
        status = UNKNOWN
    except Exception:  # noqa: BLE001 (Python's own status, 1, would read as "findings only")
        sys.excepthook(*sys.exc_info())
        status = UNKNOWN
    # Without waiting for threads that hang.
    os._exit(status)


def _dispatch(arguments: list[str]) -> int:
    if arguments == ["_tick"]:
        # A tick is over before it has garbage worth the search.
        gc.disable()
        from .reporter import tick

        tick.tick()
    elif arguments[:1] == ["_daemon"]:
        from .host import daemon

        {"run": daemon.run, "await-answer": daemon.await_answer, "clean-up": daemon.clean_up}[arguments[1]]()
    else:
        from . import cli

        return cli.run(arguments)
    return 0
