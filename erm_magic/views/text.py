"""A worded card as plain text."""

import textwrap
from collections.abc import Iterator, Sequence

from erm_magic.views.card import (
    Block,
    Code,
    Fact,
    Facts,
    Fold,
    Headline,
    Line,
    Notice,
    Picture,
    Quote,
    Strip,
    Table,
    Title,
    shares_handle,
)

_WIDTH = 100
_STRIP_WIDTH = 21
_MARKS = {"note": "i", "warning": "!", "invalid": "✕"}


def render_text(blocks: Sequence[Block]) -> str:
    """Return the card's text. What is folded starts at the first ``▸``."""
    parts = [[line.rstrip() for line in _lines(block)] for block in blocks]
    if shares_handle(blocks) and parts[-2]:
        parts[-2][-1] += f"   {parts[-1].pop(0)}"
    return "\n".join(line for part in parts for line in part)


def _fact(fact: Fact) -> str:
    return f"{_MARKS[fact.mark]} {fact.text}" if fact.mark in _MARKS else fact.text


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Title(subject, context):
            yield f"{subject} · {context}" if context else subject
        case Headline(value, text, strip, name, subject):
            parts = f"{name} {value}".strip(), text, _strip(strip).strip(), subject
            yield "   ".join(filter(None, parts))
        case Facts(items):
            # A line breaks between facts, and not inside one.
            whole = " · ".join(_fact(fact).replace(" ", "\0") for fact in items)
            yield from (line.replace("\0", " ") for line in _wrap(whole))
        case Quote(text):
            yield text
        case Line(text):
            yield from _wrap(text)
        case Code(text):
            yield from (f"    {line}" for line in text.splitlines())
        case Notice(severity, heading, text, more):
            yield from _wrap(f"{_MARKS[severity]} {heading}: {text}", indent="  ")
            yield from (row for line in more for row in _wrap(f"  {line}", indent="  "))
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
