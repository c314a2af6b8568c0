"""The risk as a sum of signed terms: at one setting, and along a range of settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from erm_magic.views.palette import GREEN, INK, TERMS
from erm_magic.views.panels import Frame, Label, Panel, Scale, band, dots, line, tick, write
from erm_magic.views.sums import adding_up

RISK = GREEN
# All the digits of a larger term would not fit beside its bar.
_TOO_WIDE = 1e4
BOTH = "estimation + optimization"


@dataclass(frozen=True)
class Term:
    """A term's name and colour, its value at the chosen setting, and its values along the range."""

    name: str
    color: str
    value: float
    along: Sequence[Any]


def cancel(values: Sequence[float]) -> bool:
    """Whether the last of four terms, what stopping early saves, is more than their whole sum.

    >>> cancel([0.04, 0, 260_000.06, -260_000]), cancel([0.04, 0, 0.08, -0.04])
    (True, False)
    """
    return len(values) == len(TERMS) and -values[-1] > sum(values)


def waterfall(terms: Sequence[Term], risk: float, title: str) -> Panel:
    """Return bars that each start where the last one ended, and so arrive at the risk."""
    if cancel([term.value for term in terms]):
        *rest, estimation, optimization = terms
        terms = [*rest, Term(BOTH, estimation.color, estimation.value + optimization.value, ())]
    names = [*(term.name.replace(" + ", " +\n") for term in terms), "risk"]
    rows = Scale(len(names) - 0.4, -0.6, ticks=tuple(enumerate(names)))
    frame = Frame(title, "", Scale(0, 1, ticks=()), rows, 245, (98, 62), bare=True)

    def marks(ax: Axes) -> None:
        if np.isnan(risk):
            return
        edges = np.cumsum([0, *(term.value for term in terms)])
        edges = (edges - edges.min()) / (np.ptp(edges) or 1)
        values = [term.value for term in terms]
        texts = adding_up(values, risk)
        if max(map(abs, values)) >= _TOO_WIDE:
            texts = [tick(float(f"{round(value, 9):.2g}")) for value in (*values, risk)]
        bars: list[Any] = [(t.value, t.color, *edges[i : i + 2]) for i, t in enumerate(terms)]
        bars.append((risk, RISK, *edges[[0, -1]]))
        for row, (value, color, start, end) in enumerate(bars):
            look = {"fill": False, "hatch": "//////"} if value < 0 else {}
            band(ax, [start, end], row - 0.3, row + 0.3, color, lw=0.6, clip_on=False, **look)
            weight = "bold" if row == len(terms) else "normal"
            write(ax, 1.68, row, texts[row].replace("-", "−"), color, ha="right", weight=weight)
        joins = [
            (edge, row + at) for row, edge in enumerate(edges[1:]) for at in (0.3, 0.7, np.nan)
        ]
        xs, ys = np.transpose(joins)
        line(ax, xs, ys, INK, lw=0.7, clip_on=False)

    return Panel(frame, marks)


def stack(ax: Axes, x: ArrayLike, terms: Sequence[Term], *, at: float | None) -> list[Label]:
    """Pile up the terms under the curve of their sum, and mark ``at``. Return the labels to write.

    What a negative term takes back lies above that curve, and is drawn pale. Where the sum leaves
    the frame, the terms above the first keep their shares: cut off, a small one could fill it.
    """
    scale, top = ax.xaxis.get_transform(), ax.get_ylim()[1]
    knots = scale.transform(np.asarray(x, float))
    # With this many points, the places where two edges cross need no solving.
    fine = np.union1d(knots, np.linspace(knots[0], knots[-1], 120))
    xs = scale.inverted().transform(fine)
    edges = np.cumsum([0 * fine, *(np.interp(fine, knots, term.along) for term in terms)], axis=0)
    floor, risk = edges[1].copy(), edges[-1].clip(0, 2 * top)
    over = (edges[-1] > top) & (floor < top)
    edges[1:, over] = (
        floor[over] + (edges[1:] - floor)[:, over] * (top - floor)[over] / (edges[-1] - floor)[over]
    )
    tops = np.maximum.accumulate(edges.clip(0, 2 * top))
    for term, low, high in zip(terms, tops, tops[1:], strict=False):
        for part, alpha in ((np.minimum, 0.4 if term is terms[0] else 0.75), (np.maximum, 0.15)):
            if (part(low, risk) < part(high, risk)).any():
                band(ax, xs, part(low, risk), part(high, risk), term.color, alpha=alpha)
    line(ax, xs, risk, RISK, lw=2)
    taken = np.minimum(tops[-1], top) - risk
    if min(taken[-30:]) > 0.3 * top:
        name = min(terms, key=lambda term: term.along[-1]).name
        for row, words in enumerate(("taken back by", name)):
            write(ax, 0.98, 0.93 - 0.07 * row, words, ha="right", transform=ax.transAxes)
    if at is not None:
        line(ax, [at, at], ax.get_ylim(), INK, lw=0.9, clip_on=False)
        pin(ax, at, sum(term.value for term in terms), RISK)
    ends = tops[:, -1].clip(0, min(risk[-1], top))
    named = zip(terms, (ends[:-1] + ends[1:]) / 2, strict=True)
    seen = [(t.name, y, t.color) for t, y in named if max(t.along) > 1e-9 * top]
    return [*seen, ("risk", ends[-1], RISK)]


def pin(ax: Axes, x: float, y: float, color: str, **look: Any) -> None:
    """Mark one point. Above the frame, it becomes an arrowhead on the edge."""
    top = ax.get_ylim()[1]
    usual = {"marker": "o", "ms": 8, "mec": "white", "mew": 1.1, "clip_on": False, "zorder": 7}
    dots(ax, [x], [min(y, top)], color, **usual | look | ({"marker": "^"} if y > top else {}))
