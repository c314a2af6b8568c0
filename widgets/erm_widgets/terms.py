"""The terms of the risk as a table: each defined, with a bar, and printed so that they add up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from itertools import accumulate, pairwise

from erm_magic.views.html import safe_text
from erm_magic.views.numbers import decimals
from erm_magic.views.plots.stack import RISK

# From here on, printing every digit would claim more than floating point knows.
_HUGE = 1e9
_EXACT = Context(prec=800)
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
        """Return the terms and then their total, rounded so that the printed ones add up.

        >>> Sum([Summand("", "", v, "") for v in (0.04, 0.01004, 0.01003)], "", "", 1).printed()
        ['0.0400', '0.0101', '0.0100', '0.0601']
        """
        values, risk = [term.value for term in self.terms], self.risk
        places = decimals(min(risk, self.scale)) + 1
        if max(map(abs, values)) >= _HUGE:
            coarse = decimals(risk) + 1
            large, total = _rounded(values, coarse)
            small = [_fixed(_rounded([value], places)[1]) for value in values]
            return [
                f"{rounded:.2e}" if rounded else fine if abs(value) < _HUGE else f"{value:.0e}"
                for value, rounded, fine in zip(values, large, small, strict=True)
            ] + [f"{total:.2e}"]
        rounded, total = _rounded(values, min(max(places, 0), 12))
        return [*map(_fixed, [*rounded, total])]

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


def _rounded(values: Sequence[float], places: int) -> tuple[list[Decimal], Decimal]:
    """Round the total and the first term, which the caption repeats, and make the others fit.

    The total's last units go to the terms that lose most by rounding down.
    """
    units = [_EXACT.scaleb(Decimal(value), places) for value in values]
    whole = [int(unit.to_integral_value("ROUND_FLOOR")) for unit in units]
    parts = [float(_EXACT.subtract(unit, floor)) for unit, floor in zip(units, whole, strict=True)]
    whole[0] += round(parts[0])
    spare = round(sum(parts)) - round(parts[0])
    for i in sorted(range(1, len(parts)), key=lambda i: -parts[i])[:spare]:
        whole[i] += 1
    return [_EXACT.scaleb(k, -places) for k in whole], _EXACT.scaleb(sum(whole), -places)


def _fixed(value: Decimal) -> str:
    return f"{value:,f}"
