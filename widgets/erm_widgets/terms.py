"""The terms of the risk as a table: each defined, with a bar, and printed so that they add up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from erm_magic.views.html import safe_text
from erm_magic.views.plots.stack import RISK
from erm_magic.views.sums import adding_up

_TABLE = '<div role="table" aria-label="{}" style="line-height:1.45">{}</div>'
_ROW = '<div role="row" style="display:flex;align-items:baseline">{}</div>'
_CELL = '<div role="cell" style="{}">{}</div>'
_NUMBER = "text-align:right;white-space:nowrap"
_BAR = (
    '<div style="height:11px;background-color:rgba(128,128,128,0.13)">'
    '<div style="height:11px;box-sizing:border-box;margin-left:{:.1f}%;width:{:.1f}%;{}">'
    "</div></div>"
)


@dataclass(frozen=True)
class Summand:
    """A term of the risk, and what it means in a few words."""

    name: str
    color: str
    value: float
    meaning: str


@dataclass(frozen=True)
class Sum:
    """Terms, and the risk that they add up to. A full bar stands for ``scale``."""

    terms: Sequence[Summand]
    name: str
    meaning: str
    scale: float

    @property
    def risk(self) -> float:
        """The total."""
        return sum(term.value for term in self.terms)

    def printed(self) -> list[str]:
        """Return the terms and then their total."""
        return adding_up([term.value for term in self.terms], self.scale)

    def html(self) -> str:
        """Return the table. A bar starts where the last ended, and a hollow one goes back."""
        edges = [0, *accumulate(term.value for term in self.terms)]
        spans = [*pairwise(edges), (0, self.risk)]
        lines = [*self.terms, Summand(self.name, RISK, self.risk, self.meaning)]
        rows, printed = [], self.printed()
        width = max(66, 9 * max(map(len, printed)) + 16)
        for i, (term, text, span) in enumerate(zip(lines, printed, spans, strict=True)):
            sign = "=" if term is lines[-1] else "−" if text[0] == "-" else "+" if i else ""
            weight = "font-weight:600;" * (term is lines[-1])
            cells = (
                ("flex:1 1 0px", _defined(term.name, term.meaning, term.color)),
                ("flex:0 0 17%;margin-left:8px", self._bar(term, *span)),
                ("flex:0 0 8px", "›" * (max(span) > self.scale)),
                (f"{weight}flex:0 0 {width}px;{_NUMBER}", f"{sign} {text.lstrip('-')}"),
            )
            rows.append(_ROW.format("".join(_CELL.format(*cell) for cell in cells)))
        return _TABLE.format("The terms of the risk", "".join(rows))

    def _bar(self, term: Summand, *ends: float) -> str:
        low, high = sorted(100 * min(max(end / self.scale, 0), 1) for end in ends)
        look = f"border:1px solid {term.color}" if term.value < 0 else f"background:{term.color}"
        return _BAR.format(low, high - low, look if high > low else "")


def glossary(meanings: Mapping[str, str]) -> str:
    """Return the words of a picture, each with its meaning."""
    rows = (_ROW.format(_CELL.format("", _defined(*pair))) for pair in meanings.items())
    return _TABLE.format("What the words mean", "".join(rows))


def _defined(name: str, meaning: str, color: str = "") -> str:
    swatch = f'<span style="color:{color}">■</span> ' if color else ""
    return f'{swatch}<b>{safe_text(name)}</b> <span style="opacity:.8">{safe_text(meaning)}</span>'
