"""Clocks to pass where the product takes one."""

import time


class StillClock:
    """Moves only while someone sleeps."""

    def __init__(self, now=1000.0):
        self.now = now
        self.sleeps = []

    def monotonic(self):
        return self.now

    time = monotonic

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds


class FastClock:
    """Runs so many times faster than the real one, for code with threads."""

    def __init__(self, speed):
        self._speed = speed

    def monotonic(self):
        return time.monotonic() * self._speed

    time = monotonic

    def sleep(self, seconds):
        time.sleep(seconds / self._speed)
