"""Training and test scores with their bands."""

from typing import TYPE_CHECKING

import numpy as np

from erm_magic.core.results.diagnosis import Value
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views import palette
from erm_magic.views.figure import literal, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 12


def label(x: Value) -> str:
    """Return a size or a parameter's value as text."""
    return f"{x:.4g}" if isinstance(x, float) else f"{x:,}" if type(x) is int else str(x)


def draw(report: Report, ax: "Axes") -> None:
    """Draw the curve; values that are not all numbers are spaced evenly."""
    curve = report.curve
    assert curve is not None
    numeric = all(type(x) in (int, float) for x in curve.x)
    x = np.array(curve.x, float) if numeric else np.arange(len(curve.x))
    order = np.argsort(x)
    for name, band, colour, marker in (
        ("train", curve.train, palette.TRAIN, "^"),
        ("test", curve.test, palette.TEST, "o"),
    ):
        mean, low, high = np.array([band.mean, band.low, band.high])[:, order]
        ax.fill_between(x[order], low, high, color=colour, alpha=0.2, lw=0)
        ax.plot(x[order], mean, color=colour, marker=marker, ms=4, label=name)
    if not numeric:
        step = 1 + (len(x) - 1) // _MOST_TICKS
        ax.set_xticks(x[::step], [literal(label(value)[:24]) for value in curve.x[::step]])
    elif x.min() > 0 and np.median(x) < x.max() / 4:
        ax.set_xscale("log")
    if curve.param is not None:
        ax.axvline(float(x[curve.best]), color=palette.INK, lw=1, ls=":")
    means = np.array([*curve.train.mean, *curve.test.mean])
    # One wild band, as at a size near the number of features, must not flatten the curves.
    if (reach := np.ptp(means) + curve.test.high[curve.best] - curve.test.low[curve.best]) > 0:
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, means.min() - reach / 2), min(top, means.max() + reach / 2))
    ax.set(
        xlabel=literal(curve.param or "training rows"), ylabel=literal(metric_name(curve.metric))
    )
    ax.legend(frameon=False, labelcolor="linecolor", fontsize=9)
    style(ax)
