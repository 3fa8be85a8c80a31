"""Runs on a test host: causes a fault just after an audit, and times how long the status takes to name it."""

import json
import subprocess
import sys
import time

sys.path.insert(0, "/usr/local/lib/gpushare-mps/current")
from _mps.health import status_file

GIVE_UP = 120


def is_said(words):
    published = status_file.load()
    return words in json.dumps([status_file.health_now(published), published["sinks"]])


def main(script, words):
    last = status_file.load()["audited"]
    while status_file.load()["audited"] == last:
        time.sleep(0.02)
    if is_said(words):
        sys.exit(f"The status says {words!r} before the fault.")
    started = time.monotonic()
    subprocess.run(["sh", "-ec", script], check=True, stdout=sys.stderr)
    while not is_said(words) and time.monotonic() < started + GIVE_UP:
        time.sleep(0.05)
    print(time.monotonic() - started)


main(*sys.argv[1:])
