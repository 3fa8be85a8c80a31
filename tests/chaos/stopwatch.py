"""Runs on a test host: runs a script, then prints the seconds until the host reads IMPAIRED."""

import subprocess
import sys
import time

sys.path.insert(0, "/usr/local/lib/gpushare-mps/current")
from _mps.health import status_file

subprocess.run(["sh", "-ec", sys.argv[1]], check=True)
started = time.monotonic()
while status_file.health_now(status_file.load())["overallStatus"] != "IMPAIRED":
    if time.monotonic() > started + 120:
        sys.exit("The fault never showed.")
    time.sleep(0.05)
print(time.monotonic() - started)
