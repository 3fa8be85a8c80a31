"""Runs on a test host: asks a service on its loopback every 2 ms, and prints the seconds of its next outage."""

import socket
import sys
import time

DEADLINE = time.monotonic() + 120


def await_answers(wanted):
    while time.monotonic() < DEADLINE:
        with socket.socket() as connection:
            if (connection.connect_ex(("127.0.0.1", int(sys.argv[1]))) == 0) == wanted:
                return time.monotonic()
        time.sleep(0.002)
    sys.exit("The service was not replaced in time.")


await_answers(True)
down = await_answers(False)
print(await_answers(True) - down)
