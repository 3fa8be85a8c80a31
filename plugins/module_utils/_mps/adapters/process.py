"""The one place that runs other programs."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple, cast

from ..errors import MpsError

MAX_OUTPUT = 1 << 20
# Debian keeps the MPS server in sbin, which is not on every user's PATH.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_EXIT_POLL = 0.1


class TimedOutError(MpsError):
    """The program did not finish in time, and was killed."""


class Finished(NamedTuple):
    status: int
    output: str


def find(name: str) -> str | None:
    """The path of a program, or None. Every caller searches the same directories, so a module and a unit agree."""
    candidates = (f"{directory}/{name}" for directory in SYSTEM_PATH.split(":"))
    return next((path for path in candidates if os.access(path, os.X_OK)), None)


def run(argv: Sequence[str], timeout: float, stdin: str = "", env: Mapping[str, str] | None = None) -> Finished:
    """Runs a program, and returns its standard output and error as one. Raises OSError if it cannot be started."""
    with open(os.memfd_create("stdin"), "w+b") as source:
        source.write(stdin.encode())
        source.seek(0)
        # Ansible's run_command has no timeout, and the reporter runs without Ansible.
        child = subprocess.Popen(  # pylint: disable=ansible-bad-function
            argv,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8", **(env or {})},
            start_new_session=True,
        )
    try:
        return _collect(child, time.monotonic() + timeout)
    except subprocess.TimeoutExpired:
        raise TimedOutError(f"{os.path.basename(argv[0])} timed out after {timeout:g}s") from None
    finally:
        if child.returncode is None:
            os.killpg(child.pid, signal.SIGKILL)
            # A process stuck inside the driver ignores even SIGKILL.
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)


def _collect(child: subprocess.Popen[bytes], deadline: float) -> Finished:
    """Reads the output until the program exits. Unlike communicate(), it has a bound and waits for no grandchild."""
    output = bytearray()
    with cast(BinaryIO, child.stdout) as pipe:
        while True:
            left = 0 if child.poll() is not None else max(0, deadline - time.monotonic())
            if not select.select([pipe], [], [], min(left, _EXIT_POLL))[0]:
                if left:
                    continue
                break
            chunk = os.read(pipe.fileno(), 1 << 16)
            if not chunk:
                break
            output += chunk
            if len(output) > MAX_OUTPUT:
                raise MpsError(f"the program printed more than {MAX_OUTPUT >> 20} MiB")
    return Finished(child.wait(max(0, deadline - time.monotonic())), output.decode(errors="replace"))
