"""The blocks that a card is worded in. Every string is plain text; renderers escape it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from erm_magic.core.results.evaluation import Severity


@dataclass(frozen=True)
class Title:
    """What was measured, and in quieter type, on what."""

    subject: str
    context: str = ""


@dataclass(frozen=True)
class Strip:
    """A picture of an interval. Strips with one ``axis`` line up as a forest plot.

    ``reference`` is a dashed line: the baseline, or zero for a difference.
    """

    value: float
    low: float | None
    high: float | None
    axis: tuple[float, float]
    train: float | None = None
    reference: float | None = None

    def holds(self, value: float | None) -> bool:
        """Whether a mark lies on the axis. One that does not is left out."""
        return value is not None and self.axis[0] <= value <= self.axis[1]

    def position(self, value: float) -> float:
        """Return where ``value`` falls along the axis, from 0 to 1."""
        start, end = self.axis
        return min(max(0.0, (value - start) / (end - start)), 1.0) if end > start else 0.5


@dataclass(frozen=True)
class Headline:
    """The number to read first, with the words that qualify it.

    A score has its metric's ``name`` before it and its ``subject`` last, all on one line.
    """

    value: str
    text: str
    strip: Strip | None = None
    name: str = ""
    subject: str = ""


@dataclass(frozen=True)
class Fact:
    """A few words. ``mark`` is a severity, or the mark in a strip that they explain."""

    text: str
    mark: str = ""


@dataclass(frozen=True)
class Facts:
    """A quiet line of facts."""

    items: tuple[Fact, ...]


@dataclass(frozen=True)
class Quote:
    """A sentence to paste. The text never breaks it."""

    text: str


@dataclass(frozen=True)
class Line:
    """A sentence or a short paragraph."""

    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Code:
    """Code to paste. It is never wrapped."""

    text: str


@dataclass(frozen=True)
class Row:
    """A table row, whose strip follows its cells."""

    cells: tuple[str, ...]
    strip: Strip | None = None
    strong: bool = False


@dataclass(frozen=True)
class Table:
    """Rows under a header."""

    header: tuple[str, ...]
    rows: tuple[Row, ...]

    def without_empty_columns(self) -> "Table":
        """Return the table with only the columns in which some row has text."""
        kept = [i for i in range(len(self.header)) if any(row.cells[i] for row in self.rows)]
        rows = (Row(tuple(row.cells[i] for i in kept), row.strip, row.strong) for row in self.rows)
        return Table(tuple(self.header[i] for i in kept), tuple(rows))


@dataclass(frozen=True)
class Notice:
    """A finding, with any further lines."""

    severity: Severity
    heading: str
    text: str
    more: tuple[str, ...] = ()


@dataclass(frozen=True)
class Picture:
    """A plot. ``image`` is called only for HTML, so printing a report never draws."""

    image: Callable[[], bytes]
    alt: str
    width: int
    mime: str = "image/png"


@dataclass(frozen=True)
class Fold:
    """Blocks that stay closed until the reader opens them."""

    summary: str
    blocks: tuple["Block", ...]


Block = Title | Headline | Facts | Line | Quote | Code | Table | Notice | Picture | Fold


@dataclass(frozen=True)
class Wording:
    """One part of a report: what shows, and what is folded.

    ``lead`` goes ahead of all parts, and ``facts`` join the card's line of facts.
    """

    blocks: Sequence[Block]
    details: Sequence[Block] = ()
    lead: Sequence[Block] = ()
    facts: Sequence[Fact] = ()


def shares_handle(blocks: Sequence[Block]) -> bool:
    """Whether the card ends in a line of text, which the fold's handle then follows."""
    return (
        len(blocks) > 1
        and isinstance(blocks[-1], Fold)
        and isinstance(blocks[-2], Facts | Line | Notice)
    )
