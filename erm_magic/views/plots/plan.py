"""The chance that a proof succeeds, against the number of rows."""

from typing import TYPE_CHECKING

from erm_magic.core.results.report import Report
from erm_magic.views.figure import style
from erm_magic.views.palette import INK, TEST

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw(report: Report, ax: "Axes") -> None:
    """Plot the power, and mark the size that was found."""
    plan = report.plan
    assert plan is not None
    found = plan.n, plan.powers[plan.sizes.index(plan.n)]
    ax.plot(plan.sizes, plan.powers, color=TEST, linewidth=1.5)
    ax.axhline(plan.power, color=INK, linewidth=1, linestyle=":")
    ax.plot(*found, "o", color=TEST)
    ax.annotate(f"{plan.n:,}", found, (7, -15), textcoords="offset points", color=TEST, fontsize=9)
    ax.set(xlabel="rows", ylabel="chance of success", xlim=(0, None), ylim=(-0.02, 1.04))
    ax.yaxis.set_major_formatter("{x:.0%}")
    style(ax)
