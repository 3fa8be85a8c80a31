"""Runs the claims and the benchmark within a time limit, without pytest, and keeps all that was seen in one file."""

import argparse
import ctypes
import importlib
import json
import os
import platform
import signal
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import SkipTest

from _mps.errors import MpsError
from gpu import benchmark, rig

PASSED, FAILED, SKIPPED, NOT_RUN = "passed", "failed", "skipped", "not run"
CANNOT_RUN = 2

# In seconds. With the clean-up after each, they stay under ten minutes.
_FOR_CLAIMS = 390
_FOR_ONE_CLAIM = 150
_FOR_BENCHMARK = 120


class OutOfTime(BaseException):
    """No `except Exception` in the code under test may swallow it."""


def main():
    options = _options()
    report = {"started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "claims": [], "benchmark": None}
    # First, so that a path that cannot be written costs no time on the GPU.
    try:
        file = options.output.open("w")
    except OSError as error:
        print(f"Cannot run: {options.output} cannot be written ({error.strerror}). Choose another --output.")
        return CANNOT_RUN
    began = time.monotonic()
    with file:
        try:
            return _run(options, report)
        finally:
            json.dump({**report, "seconds": round(time.monotonic() - began)}, file, indent=1)
            print(f"Wrote {options.output}.")


def _options():
    parser = argparse.ArgumentParser(prog="python3 tests/gpu", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-results.json"), help="default: %(default)s")
    parser.add_argument("--only", default="", metavar="TEXT", help="run what has this in its name, such as benchmark")
    parser.add_argument("--seconds", type=float, default=5, help="for each row of the benchmark (default: 5)")
    options = parser.parse_args()
    if not 0 < options.seconds <= 10:
        parser.error("--seconds must be above 0 and at most 10")
    if not any(options.only in name for name in [*claims(), "benchmark"]):
        parser.error(f"no claim has {options.only!r} in its name")
    if not __debug__:
        parser.error("Python runs with -O or PYTHONOPTIMIZE, under which no claim could fail")
    return options


def claims():
    """The functions of test_*.py, by name."""
    modules = [importlib.import_module(f"gpu.{file.stem}") for file in sorted(Path(__file__).parent.glob("test_*.py"))]
    return {name: value for module in modules for name, value in vars(module).items() if name.startswith("test_")}


def _run(options, report):
    report["hardware"] = hardware = _hardware()
    try:
        gpus = rig.idle_gpus()
    except MpsError as error:
        report["missing"] = str(error)
        print(f"Cannot run: {error}.")
        return CANNOT_RUN
    where = "the simulated CUDA, which is no GPU" if hardware["simulated"] else gpus[0].name
    print(f"Running on {where}, with driver {hardware['driver']}.", flush=True)

    deadline = time.monotonic() + _FOR_CLAIMS
    for name, claim in claims().items():
        if options.only in name:
            seconds = min(_FOR_ONE_CLAIM, deadline - time.monotonic())
            report["claims"].append(_attempt(name, seconds, _check, claim, gpus))
    results = list(report["claims"])
    if options.only in "benchmark":
        report["benchmark"] = _attempt("benchmark", _FOR_BENCHMARK, _measure, gpus[0], options.seconds)
        results.append(report["benchmark"])
        print("", *benchmark.as_markdown(report["benchmark"].get("rows", [])), "", sep="\n")
    counts = Counter(result["result"] for result in results)
    print(", ".join(f"{count} {result}" for result, count in counts.items()), f"on {where}.")
    return int(bool(counts[FAILED] or counts[NOT_RUN]))


def _hardware():
    found = rig.inventory()
    simulated = False
    with suppress(OSError):
        simulated = hasattr(ctypes.CDLL("libcuda.so.1"), "testbed_simulation")
    return {
        "simulated": simulated,
        "driver": found.driver,
        "gpus": [gpu._asdict() for gpu in found.gpus],
        "kernel": f"{platform.release()} {platform.machine()}",
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        "root": os.geteuid() == 0,
        "nvml_bindings": "tests/gpu/fallback" if rig.pynvml_directory() == rig.FALLBACK else "nvidia-ml-py",
    }


def _check(evidence, claim, gpus):
    with rig.for_one_claim(gpus, evidence) as started:
        claim(started)


def _measure(evidence, gpu, seconds):
    evidence["rows"] = []
    # Row by row, so that a failure keeps the earlier ones.
    evidence["rows"].extend(benchmark.rows(gpu, seconds))


def _attempt(name, seconds, work, *arguments):
    """The result, with whatever `work` has put into its first argument."""
    began, evidence = time.monotonic(), {}
    try:
        with _limit(seconds):
            work(evidence, *arguments)
        outcome = {"result": PASSED}
    except SkipTest as reason:
        outcome = {"result": SKIPPED, "reason": str(reason)}
    except (Exception, OutOfTime) as error:  # noqa: BLE001 (one claim's failure must not cost the others their turn)
        outcome = _failure(error) if seconds > 0 else {"result": NOT_RUN, "reason": "the time was used up"}
    print(f"{outcome['result']:8}{name}", *([f"({outcome['reason']})"] if "reason" in outcome else []), flush=True)
    return {"name": name, **outcome, "seconds": round(time.monotonic() - began, 1), **evidence}


def _failure(error):
    trace = traceback.TracebackException.from_exception(error, capture_locals=isinstance(error, AssertionError))
    lines = "".join(trace.format()).splitlines()
    return {"result": FAILED, "reason": str(error) or trace.stack[-1].line, "traceback": [line[:400] for line in lines]}


@contextmanager
def _limit(seconds):
    def expire(*_signal):
        raise OutOfTime(f"it took more than {seconds:.0f}s")

    if seconds <= 0:
        expire()
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
