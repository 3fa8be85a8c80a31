"""Which containers a deploy owns at this moment."""

from __future__ import annotations

import time

from .. import locks
from ..ledger.holders import base_name
from . import record


def is_being_changed(name: str, root: str = "") -> bool:
    """Whether a deploy holds the container's name, or one that was killed has left a record of it."""
    own = base_name(name)
    return locks.NameLocks(root, time).is_taken(own) or any(own in each.names for each in record.load_all(root))
