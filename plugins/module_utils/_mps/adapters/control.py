"""Talks to NVIDIA's MPS control daemon through its own command-line client."""

from __future__ import annotations

import fcntl
import os
import re
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import locks
from ..errors import MpsError
from . import process

BINARY = "nvidia-cuda-mps-control"
SERVER_BINARY = "nvidia-cuda-mps-server"
NO_DAEMON = "Cannot find MPS control daemon process"

# Every driver answers this with one decimal number, which no other answer resembles. So it serves as the probe,
# and marks where the answer to each other command ends.
_QUESTION = "get_default_active_thread_percentage"
_ANSWER = re.compile(r"\d{1,3}\.\d+", re.ASCII)
_COLLISION = "Cannot send command to MPS control daemon process"
_LOCK_WAIT = 1.0
_FLOCK = "hhqqi"


class ControlError(MpsError):
    """The daemon gave no usable answer. The text continues the words "mps control daemon probe"."""


class AbsentError(ControlError):
    """No daemon listens in the directory."""


class SilentError(ControlError):
    """The daemon took the call and did not answer in time."""


class BusyError(ControlError):
    """The daemon is alive, but serves one control session at a time, and someone else had it throughout."""


class Answers(NamedTuple):
    default_percentage: float
    lines: list[list[str]]


class Client(NamedTuple):
    pid: int
    server: int


class Defaults(NamedTuple):
    """What later clients inherit. `memory_limits` has the daemon's own text for each device that has a limit."""

    percentage: float
    priority: int
    memory_limits: dict[int, str]


class Overview(NamedTuple):
    defaults: Defaults
    servers: list[int]


class Attachments(NamedTuple):
    servers: list[int]
    clients: list[Client]


class ServerStates(NamedTuple):
    """`faulted` lists the servers in FAULT. Drivers before 550 never name one."""

    faulted: list[int]
    clients: list[Client]


def ping(directory: str, timeout: float, since: float | None = None) -> list[str]:
    """Asks the simplest question, and returns whatever was printed besides its answer."""
    return ask(directory, [], timeout, since).lines[0]


def overview(directory: str, devices: int, timeout: float) -> Overview:
    """The defaults and the servers of a daemon that serves so many GPUs."""
    limits = [f"get_default_device_pinned_mem_limit {device}" for device in range(devices)]
    percentage, (listed, priority, *memory) = ask(
        directory, ["get_server_list", "get_default_client_priority", *limits], timeout
    )
    return Overview(parse_defaults(percentage, priority, memory), parse_pids(listed))


def server_states(directory: str, servers: Sequence[int], timeout: float) -> ServerStates:
    ps, *states = ask(directory, ["ps", *(f"get_server_status {server}" for server in servers)], timeout).lines
    return ServerStates([server for server, state in zip(servers, states) if state == ["FAULT"]], parse_ps(ps))


def attachments(directory: str, timeout: float) -> Attachments:
    """The servers and their clients, from one session. Raises AbsentError if no daemon runs."""
    listed, ps = ask(directory, ["get_server_list", "ps"], timeout).lines
    return Attachments(parse_pids(listed), parse_ps(ps))


def ask(directory: str, commands: Sequence[str], timeout: float, since: float | None = None) -> Answers:
    """The lines that answer each command. The timeout counts from `since` or now, and covers waiting for others."""
    binary = process.find(BINARY)
    if binary is None:
        raise ControlError(f"failed ({BINARY} is not installed)")
    if not os.path.isdir(directory):
        raise AbsentError(f"failed (pipe directory {directory} is missing)")
    deadline = (since or time.monotonic()) + timeout
    script = "".join(f"{command}\n{_QUESTION}\n" for command in commands) or f"{_QUESTION}\n"
    collided = False
    # Our callers lock the binary, which is one file whichever of the daemon's directories they go through.
    with open(binary, "rb") as lock:
        while True:
            # The lock spares collisions and no more. Trying without it keeps a stuck caller from delaying a verdict.
            with suppress(OSError):
                locks.acquire(lock.fileno(), min(_LOCK_WAIT, (deadline - time.monotonic()) / 3))
            try:
                finished = process.run(
                    [binary], deadline - time.monotonic(), script, {"CUDA_MPS_PIPE_DIRECTORY": directory}
                )
            except process.TimedOutError:
                if collided:
                    raise BusyError("got no turn (another program holds the daemon's only control session)") from None
                raise SilentError(f"timed out after {timeout:g}s (daemon wedged?)") from None
            except (OSError, MpsError) as error:
                raise ControlError(f"failed ({error})") from error
            answers = parse_answers(finished, script.count(_QUESTION))
            if answers is not None:
                return answers
            collided = True
            # At random, so as not to fall into step with the other caller.
            time.sleep(os.urandom(1)[0] / 10_000)


def parse_answers(finished: process.Finished, expected: int) -> Answers | None:
    """Splits the output into answers, or returns None after a collision. Errors also exit 0, so the text decides."""
    output = finished.output.strip()
    if output in {"", _COLLISION} and finished.status in {0, 1}:
        return None
    groups: list[list[str]] = [[]]
    percentage = 0.0
    for line in filter(None, map(str.strip, output.splitlines())):
        if _ANSWER.fullmatch(line):
            percentage = float(line)
            groups.append([])
        else:
            groups[-1].append(line)
    *answered, rest = groups
    if finished.status == 0 and len(answered) == expected and not rest and percentage <= 100:  # noqa: PLR2004
        return Answers(percentage, answered)
    if output.endswith(_COLLISION):
        return None
    kind = AbsentError if NO_DAEMON in output else ControlError
    raise kind(f'failed (exit {finished.status}, output "{output}")')


def parse_defaults(percentage: float, priority: Sequence[str], memory: Sequence[Sequence[str]]) -> Defaults:
    """`memory` has the answer for each device. A driver that does not know a question says so in words."""
    priorities = [int(line) for line in priority if re.fullmatch(r"[0-9]{1,9}", line)]
    limits = {
        device: line
        for device, lines in enumerate(memory)
        for line in lines
        if re.fullmatch(r"[1-9]\d* ?[A-Za-z]{0,3}", line)
    }
    return Defaults(percentage, max(priorities, default=0), limits)


def parse_pids(lines: Sequence[str]) -> list[int]:
    return [int(line) for line in lines if _is_pid(line)]


def parse_ps(lines: Sequence[str]) -> list[Client]:
    """Lists each client once, though it has a row for each GPU. Drivers add columns, so the header finds them."""
    clients: dict[Client, None] = {}
    header: list[str] = []
    for words in map(str.split, lines):
        row = dict(zip(header, words))
        if "PID" in words and "SERVER" in words and not _is_pid(words[0]):
            header = words
        elif _is_pid(row.get("PID", "")) and _is_pid(row.get("SERVER", "")):
            clients[Client(int(row["PID"]), int(row["SERVER"]))] = None
        elif words and _is_pid(words[0]):
            # Passing over it would make a busy host look idle.
            raise ControlError(f'failed (cannot read the ps line "{" ".join(words)}")')
    return list(clients)


def clients(directory: str, timeout: float) -> list[Client]:
    """The attached clients. A daemon that is not running has none."""
    try:
        return parse_ps(ask(directory, ["ps"], timeout).lines[0])
    except AbsentError:
        return []


def daemon_pid(directory: str) -> int | None:
    """The process that holds the directory's lock. This needs no answer, so it also finds a daemon that is wedged."""
    try:
        # Under /tmp anyone may have put a FIFO there, which must not hold us.
        lock = os.open(f"{directory}/control_lock", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        answer = fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    finally:
        os.close(lock)
    kind, *_range, pid = struct.unpack(_FLOCK, answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def terminate(directory: str, client: Client, timeout: float) -> str:
    """Ends the client's GPU work, so that a signal cannot fault its neighbours. The daemon answers 0 if it did."""
    return " ".join(ask(directory, [f"terminate_client {client.server} {client.pid}"], timeout).lines[0])


def _is_pid(word: str) -> bool:
    return re.fullmatch(r"[0-9]{1,10}", word) is not None
