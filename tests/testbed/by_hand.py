"""Drives a test host's daemon and NVML by hand, for the checks of the testbed itself."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pynvml

from testbed.host import Host

PIPE = {"CUDA_MPS_PIPE_DIRECTORY": "/run/mps"}


def start_daemon(host: Host, options: str = "") -> None:
    host.run(f"systemd-run --unit=mps -E CUDA_MPS_PIPE_DIRECTORY nvidia-cuda-mps-control -f {options}", env=PIPE)
    host.run("until echo get_server_list | nvidia-cuda-mps-control; do sleep 0.05; done", env=PIPE, timeout=20)


def ask(host: Host, *commands: str) -> str:
    result = host.run("nvidia-cuda-mps-control", input="\n".join([*commands, ""]), env=PIPE, check=False)
    return result.stdout + result.stderr


def nvml(host: Host, *expressions: str) -> list[Any]:
    """Evaluate expressions on the host with the real pynvml. An NVML error becomes its text."""
    program = f"""
import json
def gpu(index): return nvmlDeviceGetHandleByIndex(index)
def attempt(expression):
    try:
        nvmlInit()
        return eval(expression)
    except NVMLError as error:
        return str(error)
print(json.dumps([attempt(expression) for expression in {expressions!r}]))
"""
    return list(json.loads(host.run("python3", "-", input=Path(pynvml.__file__).read_text() + program).stdout))
