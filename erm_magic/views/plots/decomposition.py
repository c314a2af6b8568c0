"""The terms of the risk, stacked, against the number of training rows, in the user's metric."""

from typing import TYPE_CHECKING, Any

import numpy as np

from erm_magic.core.results.diagnosis import TERMS, Decomposition
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views import palette
from erm_magic.views.figure import literal, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Multiples of today's risk: the axis cuts off a forecast's range at the first, and a measured
# curve that passes the second would flatten all else, so the axis turns logarithmic there.
_TALLEST, _STEEP = 2.0, 5.0
_LABEL_GAP = 0.085


def draw(report: Report, ax: "Axes") -> None:
    """Draw the stack from the perfect score. A negative term is hatched, and points back."""
    found = report.decomposition
    assert found is not None
    units = found.shown
    rows, risk, low, high = (
        np.array([getattr(stack, name) for stack in found.path])
        for name in ("n", "risk", "low", "high")
    )
    known = sum(stack.measured for stack in found.path)
    usual = max(found.risk, found.risk - found.optimization)
    top = 1.1 * max(min(high.max(), _TALLEST * usual), risk.max()) or 1
    ax.set(xscale="log", xlim=(rows[0], rows[-1]), ylabel=literal(metric_name(units.metric)))
    if np.isclose(units.of(usual), units.perfect, rtol=1e-9, atol=0):  # Mere rounding error.
        top = max(top, 0.01 / abs(units.slope))
    elif top > _STEEP * usual:
        _compress(ax, units.perfect, units.of(_TALLEST * usual), units.of(top))
    ax.set_ylim(*sorted([units.perfect, units.of(top)]))
    _stack(found, rows, ax)
    score = units.of(risk)
    ax.plot(rows[:known], score[:known], color=palette.INK, lw=1.8)
    ax.plot(rows[known - 1 :], score[known - 1 :], color=palette.INK, lw=1.8, ls="--")
    marked = np.isin(rows, [found.n, 2 * found.n, 4 * found.n])
    ends = np.sort([units.of(low), units.of(high)], axis=0)
    errors = np.abs(ends - score)[:, marked]
    ax.errorbar(rows[marked], score[marked], errors, fmt="o", color=palette.INK, ms=4, capsize=3)
    ticks = [k for k in (found.n * 2.0 ** np.arange(-3, 5)).round().astype(int) if k >= rows[0]]
    ax.set_xticks(ticks, [f"{k:,}" + "\nnow" * int(k == found.n) for k in ticks])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("training rows (dashed: forecast)")
    style(ax)


def _stack(found: Decomposition, rows: Any, ax: "Axes") -> None:
    """Fill each term's band, and name it at the right edge."""
    of, base, height = found.shown.of, np.zeros(len(rows)), -np.inf
    falls = found.shown.slope < 0
    for term in TERMS:
        values, colour = np.array([getattr(s, term) for s in found.path]), palette.TERMS[term]
        beyond, back = (of(base + limit(values, 0)) for limit in (np.maximum, np.minimum))
        ax.fill_between(rows, of(base), beyond, color=colour, alpha=0.55, lw=0)
        if values.min() < 0:
            ax.fill_between(rows, of(base), back, fc="none", ec=colour, hatch="////", lw=0)
        if term == "floor" or abs(getattr(found, term)) > 0.005 * found.risk:
            middle = rows[-1], of(base[-1] + values[-1] / 2)
            share = (ax.transData - ax.transAxes).transform(middle)[1]
            height = min(max(1 - share if falls else share, height + _LABEL_GAP, 0.04), 1.05)
            name = term if term != "floor" else "unexplained" if falls else "floor (estimate)"
            place = 1 - height if falls else height
            ax.text(1.01, place, name, color=colour, size=9, va="center", transform=ax.transAxes)
        base = base + values


def _compress(ax: "Axes", perfect: float, knee: float, end: float) -> None:
    """Make the axis linear from the perfect score to the knee, and logarithmic from there."""
    unit = abs(knee - perfect)
    ax.set_yscale(
        "function",
        functions=(
            lambda v: np.arcsinh((v - perfect) / unit),
            lambda v: np.sinh(v) * unit + perfect,
        ),
    )
    steps = np.sinh(np.linspace(0, np.arcsinh((end - perfect) / unit), 6)[:-1])
    ticks = [float(f"{tick:.2g}") for tick in perfect + unit * steps]
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
