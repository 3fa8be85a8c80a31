"""The fleet as an aligned table for a terminal or a log."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence

from .rows import Row, count_statuses
from .wording import gib, moment, notes, printable, verdict

_COLUMNS = (
    ("HOST", str.ljust),
    ("STATUS", str.ljust),
    ("SINCE (UTC)", str.ljust),
    ("FINDINGS", str.rjust),
    ("RESTART", str.ljust),
    ("PROVEN", str.rjust),
    ("PROMISED", str.rjust),
    ("FREE", str.rjust),
)
_GAP = "  "
_NOTHING = "-"


def render_table(rows: Sequence[Row]) -> str:
    """Lay out the rows as ordered. The reason comes last, so that a long one is never cut and shifts no column."""
    header = [title for title, _pad in _COLUMNS]
    body = [_cells(row) for row in rows]
    widths = [max(map(_width, column)) for column in zip(header, *body)]

    def line(cells: Sequence[str], remark: str) -> str:
        padded = (
            pad(cell, width + len(cell) - _width(cell)) for cell, width, (_title, pad) in zip(cells, widths, _COLUMNS)
        )
        return _GAP.join([*padded, printable(remark)]).rstrip()

    lines = [line(header, "REASON")]
    for row, cells in zip(rows, body):
        first, *rest = _remarks(row) or [""]
        lines.append(line(cells, first))
        lines.extend(line([""] * len(cells), remark) for remark in rest)

    counts = ", ".join(f"{count:,} {status.value}" for status, count in count_statuses(rows).items())
    return "\n".join([*lines, "", f"{verdict(rows)}. In all: {counts}."])


def _cells(row: Row) -> list[str]:
    return [
        printable(row.host),
        row.status.value,
        moment(row.since) if row.since else _NOTHING,
        str(len(row.findings) or _NOTHING),
        "pending" if row.pending else _NOTHING,
        _proven(row),
        f"{gib(row.promised_mib)} GiB" if row.gpus else _NOTHING,
        f"{gib(row.free_mib)} GiB" if row.gpus else _NOTHING,
    ]


def _proven(row: Row) -> str:
    proofs = [gpu.proof for gpu in row.gpus if gpu.shared]
    return f"{proofs.count('PROVEN')}/{len(proofs)}" if proofs else _NOTHING


def _remarks(row: Row) -> list[str]:
    reason = [row.reason] if row.reason else []
    return reason + [f"{note.label}: {note.text}" for note in notes(row)]


def _width(text: str) -> int:
    """Count terminal cells: a CJK character takes two, a combining accent none."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text if not unicodedata.combining(char)
    )
