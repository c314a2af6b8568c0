"""The difference between two models, against zero."""

from typing import TYPE_CHECKING

from erm_magic.core.results.report import Report
from erm_magic.views.figure import literal, style
from erm_magic.views.palette import INK, TEST
from erm_magic.views.phrases import metric_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw(report: Report, ax: "Axes") -> None:
    """Plot the difference with its interval."""
    comparison = report.comparison
    assert comparison is not None
    if interval := comparison.interval:
        ax.plot([interval.low, interval.high], [0, 0], "|-", color=TEST, lw=2, markersize=12)
    ax.plot(comparison.difference, 0, "o", color=TEST)
    ax.axvline(0, color=INK, linewidth=1, linestyle="--")
    ax.set_yticks([0], [literal(" − ".join(comparison.names))])
    ax.set_xlabel(literal(f"difference in {metric_name(comparison.metric)}"))
    style(ax)
