"""The terms of the risk, stacked, against the number of training rows."""

from typing import TYPE_CHECKING

import numpy as np

from erm_magic.core.results.diagnosis import TERMS
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views import palette
from erm_magic.views.figure import literal, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TALLEST = 2.0
_LABEL_GAP = 0.085


def draw(report: Report, ax: "Axes") -> None:
    """Draw the stack. A negative term is hatched, and hangs down from the terms below it."""
    found = report.decomposition
    assert found is not None
    rows, risk, low, high = (
        np.array([getattr(stack, name) for stack in found.path])
        for name in ("n", "risk", "low", "high")
    )
    top = 1.1 * min(high.max(), _TALLEST * max(found.risk, found.risk - found.optimization)) or 1
    base, height = np.zeros(len(rows)), -np.inf
    for term in TERMS:
        values, colour = np.array([getattr(s, term) for s in found.path]), palette.TERMS[term]
        ax.fill_between(rows, base, base + np.maximum(values, 0), color=colour, alpha=0.55, lw=0)
        if values.min() < 0:
            ax.fill_between(
                rows, base, base + np.minimum(values, 0), fc="none", ec=colour, hatch="////", lw=0
            )
        if term == "floor" or abs(getattr(found, term)) > 0.005 * found.risk:
            height = min(max((base[-1] + values[-1] / 2) / top, height + _LABEL_GAP, 0.04), 1.05)
            name = "floor (estimate)" if term == "floor" else term
            ax.text(1.01, height, name, color=colour, size=9, va="center", transform=ax.transAxes)
        base = base + values
    known = sum(stack.measured for stack in found.path)
    ax.plot(rows[:known], risk[:known], color=palette.INK, lw=1.8)
    ax.plot(rows[known - 1 :], risk[known - 1 :], color=palette.INK, lw=1.8, ls="--")
    marked = np.isin(rows, [found.n, 2 * found.n, 4 * found.n])
    errors = risk[marked] - low[marked], high[marked] - risk[marked]
    ax.errorbar(rows[marked], risk[marked], errors, fmt="o", color=palette.INK, ms=4, capsize=3)
    ax.set(
        xscale="log",
        xlim=(rows[0], rows[-1]),
        ylim=(0, top),
        ylabel=literal(metric_name(found.metric)),
    )
    ticks = [k for k in (found.n * 2.0 ** np.arange(-3, 5)).round().astype(int) if k >= rows[0]]
    ax.set_xticks(ticks, [f"{k:,}" + "\nnow" * int(k == found.n) for k in ticks])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("training rows (dashed: forecast)")
    style(ax)
