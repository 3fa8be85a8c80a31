"""The fleet as one self-contained web page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from . import wording
from .rows import Container, Gpu, Row, Status

# Beyond this many hosts, open cards make the page too long to scan.
_MAX_OPEN_CARDS = 24
# A narrower part of a bar has no room for a legible name. The line under the bar names every part.
_MIN_LABELLED_PERCENT = 14


class Look(NamedTuple):
    """How a status is drawn. The sign and the label carry it where there is no colour."""

    tone: str
    sign: str
    label: str


class Part(NamedTuple):
    """A stretch of a GPU's bar."""

    kind: str
    label: str
    percent: float
    used_percent: int
    caption: str


_LOOKS = {
    Status.IMPAIRED: Look("bad", "\N{MULTIPLICATION X}", "Impaired"),
    Status.UNREACHABLE: Look("bad", "?", "Unreachable"),
    Status.FAILED: Look("bad", "?", "Failed"),
    Status.INSUFFICIENT_DATA: Look("warn", "?", "Insufficient data"),
    Status.NOT_ROLLED_OUT: Look("warn", "!", "Not rolled out"),
    Status.INITIALIZING: Look("warn", "\N{HORIZONTAL ELLIPSIS}", "Initializing"),
    Status.MAINTENANCE: Look("idle", "\N{DOUBLE VERTICAL LINE}", "Maintenance"),
    Status.OK: Look("good", "\N{CHECK MARK}", "OK"),
    Status.NO_GPU: Look("idle", "\N{EN DASH}", "No GPU"),
}
_OK_WITH_FINDINGS = Look("warn", "!", "OK, with findings")


def render_page(rows: Sequence[Row], now: datetime) -> str:
    carded = [row for row in rows if row.gpus]
    return _template().render(
        now=now,
        verdict=wording.verdict(rows),
        tiles=_tiles(rows),
        gpu_count=sum(len(row.gpus) for row in rows),
        promised_mib=sum(row.promised_mib for row in rows),
        usable_mib=sum(row.free_mib for row in rows if row.takes_work),
        noteworthy=[row for row in rows if _is_noteworthy(row)],
        without_gpu=[row.host for row in rows if row.status is Status.NO_GPU],
        carded=carded,
        anchors={row.host: number for number, row in enumerate(carded)},
        cards_open=len(carded) <= _MAX_OPEN_CARDS,
    )


def divide(gpu: Gpu) -> list[Part]:
    """Divide a GPU's bar among its containers and other processes. What is left over is free."""
    # Promises outgrow the total when a GPU is swapped for a smaller one, and the bar must still hold them.
    scale = max(gpu.total_mib, gpu.promised_mib, 1)
    kind = "whole" if gpu.sharing_mode == "DEDICATED" else "share"
    parts = [_container_part(container, kind, scale) for container in gpu.containers]
    if gpu.foreign_mib:
        caption = f"other processes: {wording.gib(gpu.foreign_mib)}"
        parts.append(Part("foreign", "", round(100 * gpu.foreign_mib / scale, 2), 0, caption))
    return parts


def _container_part(container: Container, kind: str, scale: int) -> Part:
    percent = round(100 * container.promised_mib / scale, 2)
    return Part(
        kind=kind,
        label=container.name if percent >= _MIN_LABELLED_PERCENT else "",
        percent=percent,
        used_percent=min(100, round(100 * (container.used_mib or 0) / max(container.promised_mib, 1))),
        caption=f"{container.name}: {wording.gib(container.promised_mib)}",
    )


def _is_noteworthy(row: Row) -> bool:
    return row.status not in (Status.OK, Status.NO_GPU) or bool(row.reason or wording.notes(row))


def _look(row: Row) -> Look:
    return _OK_WITH_FINDINGS if row.status is Status.OK and row.findings else _LOOKS[row.status]


def _tiles(rows: Sequence[Row]) -> list[tuple[Look, int]]:
    """Count the hosts of each look. The rows are ordered, so the worst comes first."""
    return list(Counter(map(_look, rows)).items())


def _number(gpu: Gpu) -> str:
    return "?" if gpu.index is None else str(gpu.index)


def _role(gpu: Gpu) -> str:
    if gpu.sharing_mode == "DEDICATED":
        return "dedicated"
    if not gpu.shared:
        return "not shared"
    return {"PROVEN": "", "FAILED": "proof failed"}.get(gpu.proof, "not proven")


def _fullness(gpu: Gpu) -> int:
    return round(100 * (1 - min(1, gpu.free_mib / max(gpu.total_mib, 1))))


def _as_text(value: object) -> object:
    return wording.printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        counted=wording.counted,
        gib=wording.gib,
        moment=wording.moment,
        notes=wording.notes,
        divide=divide,
        fullness=_fullness,
        look=_look,
        number=_number,
        role=_role,
    )
    return environment.get_template("page.html.j2")
