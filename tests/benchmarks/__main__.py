"""`make bench`: prints each figure beside its baseline and its target. Run it on an idle machine."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import audit, calls, deploy, detection, fleet_report, proof, reporter, rollout, surroundings

BENCHMARKS = {
    "detection": detection.times,
    "surroundings": surroundings.run,
    "bounces": detection.bounces,
    "callers": detection.callers,
    "findings": audit.findings,
    "audit": audit.cost,
    "tick": reporter.tick,
    "quiet": reporter.quiet,
    "calls": calls.run,
    "rollout": rollout.run,
    "proof": proof.run,
    "deploy": deploy.run,
    "report": fleet_report.run,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--minutes", type=float, default=2, help="how long `quiet` watches a healthy host")
    parser.add_argument("--repeats", type=int, default=5, help="the runs behind each median")
    parser.add_argument("--containers", type=int, nargs="+", default=[1, 16, 96], help="the sizes for `deploy`")
    parser.add_argument("--audited", type=int, nargs="+", default=[16, 200], help="the sizes for `audit`")
    parser.add_argument("--hosts", type=int, nargs="+", default=[1, 16], help="the sizes for `calls` and `rollout`")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            options.directory = Path(directory)
            print(f"\n## {name}\n\n| Case | Measured | Baseline | Target |\n|---|---|---|---|", flush=True)
            for row in BENCHMARKS[name](options):
                print(f"| {' | '.join(row)} |", flush=True)


main()
