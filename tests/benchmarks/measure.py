"""What the benchmarks share: hosts, a fair stopwatch, and the words for a ratio."""

import json
import statistics
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from testbed import Gpu, Host
from testbed.controller import Controller

GUEST = Path(__file__).parent / "guest"
TWO_GPUS = (Gpu(), Gpu())


@contextmanager
def fleet(options, name, count=1, gpus=TWO_GPUS, **variables):
    """Hosts that have been rolled out, and their controller."""
    with ExitStack() as stack:
        hosts = [stack.enter_context(Host.start(f"bench-{name}-{number}", gpus=gpus)) for number in range(count)]
        directory = options.directory / f"{name}-{count}"
        directory.mkdir()
        ansible = Controller(hosts, directory)
        ansible.rollout(mps_batch="100%", **variables)
        yield hosts, ansible


def on_host(host, script, *arguments):
    """Times are taken on the host, so that they hold no `docker exec`."""
    source = (GUEST / script).read_text()
    return json.loads(host.run("python3", "-", *map(str, arguments), input=source, timeout=1800).stdout)


def medians(repeats, *contenders):
    """In turns, so that a drift of the machine hits all alike. Each is `run`, or `(prepare, run)`."""
    times = [[] for _ in contenders]
    for _ in range(repeats):
        for seconds, contender in zip(times, contenders, strict=True):
            *preparations, run = contender if isinstance(contender, tuple) else (contender,)
            for prepare in preparations:
                prepare()
            started = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - started)
    return [statistics.median(seconds) for seconds in times]


def verdict(target, met):
    return f"{target}: {'met' if met else 'MISSED'}"


def faster(case, ours, theirs, target=None):
    goal = verdict(f"{target}x faster", theirs / ours >= target) if target else "none"
    return case, f"{ours:.2f} s, {theirs / ours:.1f}x faster", f"{theirs:.2f} s", goal


def at_most(case, ours, theirs, target=None):
    goal = verdict(f"at most {target}x", ours / theirs <= target) if target else "none"
    return case, f"{ours:.2f} s, {ours / theirs:.2f}x", f"{theirs:.2f} s", goal
