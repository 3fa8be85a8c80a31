"""The child process of community_docker.py: answers each line of arguments with a line that holds the result."""

from __future__ import annotations

import importlib
import json
import os
import sys


def serve(module: str) -> None:
    """Ends with its input, so it does not outlive whoever asks."""
    name = f"ansible_collections.community.docker.plugins.modules.{module}"
    try:
        importlib.import_module(name)
    finally:
        # A module that cannot be imported says so in each answer.
        for arguments in sys.stdin.buffer:
            sys.stdout.write(_call(name, arguments) + "\n")
            sys.stdout.flush()
        os._exit(0)


def _call(name: str, arguments: bytes) -> str:
    with open(os.memfd_create("arguments"), "w+b") as source, open(os.memfd_create("result"), "w+b") as result:
        source.write(arguments)
        source.flush()
        if not (pid := os.fork()):
            os.dup2(result.fileno(), sys.stdout.fileno())
            _run(name, f"/proc/self/fd/{source.fileno()}")
        os.waitpid(pid, 0)
        result.seek(0)
        lines = [line for line in result.read().decode().split("\n") if line.startswith("{")]
    return lines[-1] if lines else json.dumps({"failed": True, "msg": f"{name} gave no result"})


def _run(name: str, arguments_file: str) -> None:
    """As Ansible documents it for running a module by hand: with its arguments in a file."""
    sys.argv = [name, arguments_file]
    try:
        importlib.import_module(name).main()
    except Exception as error:  # noqa: BLE001 (the caller must get an answer)
        sys.stdout.write("\n" + json.dumps({"failed": True, "msg": f"{name} broke: {error!r}"}))
    finally:
        sys.stdout.flush()
        os._exit(0)
