"""Which of the differences that a look has found count as findings."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..deploy import record
from ..ledger.holders import base_name
from .findings import ESCAPED, OVERRUN, Found, Key

# No change explains a limit that does not hold, and a deploy may wait for a job or a health check for hours.
_NEVER_EXCUSED = (ESCAPED, OVERRUN)


def unexcused(found: Iterable[Found], standing: Collection[Key], root: str = "") -> list[Found]:
    """Leaves out what is new of the containers in the record of a change.

    A lock on a name is no excuse, since a deploy also locks the containers that it only waits for.
    """
    changing = {name for change in record.load_all(root) for name in change.names}
    return [
        each
        for each in found
        if each.key in standing or each.kind in _NEVER_EXCUSED or base_name(each.container) not in changing
    ]
