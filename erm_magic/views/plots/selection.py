"""A search's leading settings, with the margin that it takes to tell each from the winner."""

from typing import TYPE_CHECKING

from erm_magic.core.results.report import Report
from erm_magic.views.figure import literal, style
from erm_magic.views.palette import GREY, INK, TEST
from erm_magic.views.phrases import metric_name
from erm_magic.views.plots import evaluations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 15


def draw(report: Report, ax: "Axes") -> None:
    """Plot the settings: one whose bar reaches the dashed line cannot be told from the winner."""
    selection = report.selection
    assert selection is not None
    if not selection.settings:
        evaluations.draw(report, ax)
        return
    shown = selection.settings[:_MOST_SHOWN]
    for row, setting in enumerate(shown):
        colour = GREY if setting.standing == "worse" else TEST
        ax.errorbar(setting.value, -row, xerr=setting.margin, fmt="o", color=colour, markersize=5)
    ax.axvline(shown[0].value, color=INK, linewidth=1, linestyle="--")
    ax.set_yticks(range(0, -len(shown), -1), [literal(setting.label) for setting in shown])
    ax.set_xlabel(literal(f"mean {metric_name(selection.metric)}, ± the margin against the winner"))
    style(ax)
