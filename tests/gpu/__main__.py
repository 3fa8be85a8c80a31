"""Checks each claim and runs the benchmark on this machine's GPU, and writes one file. It needs only Python 3.9."""

import sys
from pathlib import Path

if sys.version_info < (3, 9):  # noqa: UP036 (an older one must say so, and not fail on our syntax)
    sys.exit("Cannot run: Python 3.9 or later is missing.")

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(_CHECKOUT / "tests"), str(_CHECKOUT / "plugins/module_utils")]
# The command often runs as root in someone's checkout.
sys.dont_write_bytecode = True

from gpu.runner import main  # noqa: E402

sys.exit(main())
