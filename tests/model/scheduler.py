"""Runs actors in turns that a seed decides. Each is a thread, but only one moves at a time."""

import threading


class KilledError(BaseException):
    """No handler in the product catches it, so the actor ends as a killed process does, with its locks dropped."""


class Actor:
    def __init__(self, name, work):
        self.name, self.result, self.error = name, None, None
        self.over = self.killed = False
        self.wakes_at = 0.0
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._live, args=(work,), daemon=True).start()

    def _live(self, work):
        _own.actor = self
        try:
            self._await_turn()
            self.result = work()
        except KilledError:
            pass
        except Exception as error:  # noqa: BLE001 (raised again in the test's own thread)
            self.error = error
        self.over = True
        self._paused.release()

    def _await_turn(self):
        self._go.acquire()
        if self.killed:
            raise KilledError

    def pause(self):
        if self.killed:
            raise KilledError
        self._paused.release()
        self._await_turn()

    def step(self):
        self._go.release()
        self._paused.acquire()
        if self.error:
            raise self.error

    def kill(self):
        if not self.over:
            self.killed = True
            self.step()


_own = threading.local()


def current():
    """The actor that is moving, or None in the test's own thread."""
    return getattr(_own, "actor", None)


class Clock:
    """Time passes only when the test lets it. An actor that sleeps gives up its turn."""

    def __init__(self):
        self.now = 1000.0

    def monotonic(self):
        return self.now

    def time(self):
        return self.now

    def sleep(self, seconds):
        # Coarser than asked, since nothing here depends on a poll's pace.
        if actor := current():
            actor.wakes_at = self.now + max(seconds, 1.0)
            actor.pause()
        else:
            self.now += max(seconds, 1.0)
