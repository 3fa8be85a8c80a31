"""What the claims need besides `assert`. They run where there is no pytest."""

from contextlib import contextmanager


def near(value, expected, tolerance):
    return abs(value - expected) <= tolerance


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"No {kind.__name__} was raised.")
