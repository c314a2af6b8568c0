"""The risk as one bar of two parts."""

from typing import TYPE_CHECKING

from erm_magic.core.results.diagnosis import BiasVariance
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views import palette
from erm_magic.views.figure import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def rest_name(found: BiasVariance) -> str:
    """Return the name of what is not variance."""
    return "noise + bias" if found.metric == "log_loss" else "noise + bias²"


def draw(report: Report, ax: "Axes") -> None:
    """Draw the bar, with the risk's standard error at its end."""
    found = report.bias_variance
    assert found is not None
    ax.barh(0, found.rest, color=palette.GREY, alpha=0.7, label=rest_name(found))
    ax.barh(0, found.variance, left=found.rest, color=palette.BLUE, alpha=0.7, label="variance")
    ax.errorbar(found.risk, 0, xerr=found.errors["risk"], color=palette.INK, capsize=3)
    ax.set(yticks=[], xlabel=metric_name(found.metric), ylim=(-0.6, 0.6))
    ax.legend(
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        labelcolor=palette.INK,
        fontsize=9,
    )
    style(ax)
    ax.spines["left"].set_visible(False)
