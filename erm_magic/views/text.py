"""A worded card as plain text."""

import textwrap
from collections.abc import Iterable, Iterator

from erm_magic.views.card import (
    Block,
    Code,
    Fold,
    Headline,
    Line,
    Notice,
    Picture,
    Strip,
    Table,
    Title,
)

_WIDTH = 100
_STRIP_WIDTH = 21
_MARKS = {"note": "i", "warning": "!", "invalid": "✕"}


def render_text(blocks: Iterable[Block]) -> str:
    """Return the card's text."""
    return "\n".join(line.rstrip() for block in blocks for line in _lines(block))


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Title(subject, context):
            yield f"{subject} · {context}" if context else subject
        case Headline(value, text, strip):
            yield f"{value}   {text}   {_strip(strip)}"
        case Line(text):
            yield from _wrap(text)
        case Code(text):
            yield from (f"    {line}" for line in text.splitlines())
        case Notice(severity, code, text):
            yield from _wrap(f"{_MARKS[severity]} {code}: {text}", indent="  ")
        case Table():
            yield from _table(block)
        case Picture(alt=alt):
            yield from _wrap(f"[Plot: {alt}]")
        case Fold(summary, blocks):
            yield f"▸ {summary}"
            yield from (f"  {line}" for inner in blocks for line in _lines(inner))


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _table(table: Table) -> Iterator[str]:
    rows = [(table.header, None), *((row.cells, row.strip) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*(cells for cells, _ in rows), strict=True)]
    for cells, strip in rows:
        yield "  ".join([*map(str.ljust, cells, widths), _strip(strip)])


def _strip(strip: Strip | None) -> str:
    if strip is None:
        return ""
    cells = [" "] * _STRIP_WIDTH

    def at(value: float) -> int:
        return round(strip.position(value) * (_STRIP_WIDTH - 1))

    if strip.low is not None and strip.high is not None:
        low, high = at(strip.low), at(strip.high)
        cells[low : high + 1] = "-" * (high - low + 1)
        cells[low] = cells[high] = "|"
    for value, mark in ((strip.reference, ":"), (strip.train, "▲"), (strip.value, "o")):
        if value is not None and strip.holds(value):
            cells[at(value)] = mark
    return "".join(cells)
