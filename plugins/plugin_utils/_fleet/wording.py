"""What the table and the page both say, so that they say it alike."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from .rows import Row, Status

_HOSTS_NAMED = 10


class Note(NamedTuple):
    label: str
    text: str


def printable(text: str) -> str:
    """Spell out whatever would move the cursor, recolour a terminal or reverse the text around it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def gib(mib: int) -> str:
    return f"{mib / 1024:,.1f}"


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _not_proven(row: Row) -> list[Note]:
    """A host that is not OK for want of a proof says so in its reason."""
    indexes: dict[str, list[str]] = {}
    for gpu in row.gpus:
        if row.status is Status.OK and gpu.shared and gpu.proof_reason:
            indexes.setdefault(gpu.proof_reason, []).append(str(gpu.index))
    return [Note("not proven", f"GPU {', '.join(gpus)}: {reason}") for reason, gpus in indexes.items()]


def notes(row: Row) -> list[Note]:
    """List what there is to say about a host besides its reason."""
    return [
        *(Note("finding", f"{finding.container}: {finding.reason}") for finding in row.findings),
        *(Note(*change.partition(": ")[::2]) for change in row.pending),
        *(
            Note("sink", f"{sink.name}: {sink.error} ({sink.waiting} waiting, {sink.dropped} dropped)")
            for sink in row.sinks
            if sink.error
        ),
        *_not_proven(row),
        *(Note("reporter", problem) for problem in row.problems),
    ]


def verdict(rows: Sequence[Row]) -> str:
    troubled = sum(row.needs_attention for row in rows)
    if troubled:
        return f"{troubled:,} of {counted(len(rows), 'host')} {'needs' if troubled == 1 else 'need'} attention"
    if all(row.status is Status.NO_GPU for row in rows):
        return "No host has a GPU"
    return "No host needs attention"


def complaint(rows: Sequence[Row]) -> str:
    """Give the verdict with the first few hosts behind it, for a log that keeps only the error."""
    troubled = [row for row in rows if row.needs_attention]
    named = ", ".join(
        f"{printable(row.host)} ({'findings' if row.status is Status.OK else row.status.value})"
        for row in troubled[:_HOSTS_NAMED]
    )
    more = f" and {len(troubled) - _HOSTS_NAMED:,} more" if len(troubled) > _HOSTS_NAMED else ""
    return f"{verdict(rows)}: {named}{more}."
