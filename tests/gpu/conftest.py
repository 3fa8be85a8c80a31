"""Lets pytest run the claims too. Each gets an idle GPU and a daemon of its own, so they run one at a time."""

import pytest

from _mps.errors import MpsError
from gpu.rig import for_one_claim, idle_gpus


@pytest.fixture(scope="session")
def gpus():
    try:
        return idle_gpus()
    except MpsError as error:
        pytest.skip(str(error))


@pytest.fixture
def rig(gpus):
    evidence = {}
    with for_one_claim(gpus, evidence) as started:
        yield started
    # pytest shows this for a test that failed.
    for title, lines in evidence.items():
        print(f"--- {title}", *lines, sep="\n")
