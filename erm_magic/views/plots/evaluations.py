"""A forest plot of a report's scores."""

from typing import TYPE_CHECKING

from erm_magic.core.results.report import Report
from erm_magic.views.figure import literal, style
from erm_magic.views.palette import INK, TEST, TRAIN
from erm_magic.views.phrases import metric_name, name_of
from erm_magic.views.wording import subgroups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MODELS = 25


def draw(report: Report, ax: "Axes") -> None:
    """Draw each model's score and interval in the first metric, or else each subgroup's."""
    tables = subgroups.split([e for e in report.evaluations if e.slice])
    metric = (tables[0] if tables else report.evaluations)[0].metric
    same = sorted((e for e in report.evaluations if e.metric == metric), key=lambda e: -e.merit)
    shown = (subgroups.ranked(tables[0], _MOST_MODELS) if tables else same)[:_MOST_MODELS]
    rows = range(len(shown))
    for row, e in zip(rows, shown, strict=True):
        ends = (e.value, e.bound.value if e.bound else e.value)
        ends = (e.interval.low, e.interval.high) if e.interval else ends
        ax.plot(ends, [row, row], color=TEST, linewidth=6, alpha=0.35, solid_capstyle="butt")
    ax.plot([e.value for e in shown], rows, "o", color=TEST, label="score")
    if trained := [(e.train_value, i) for i, e in enumerate(shown) if e.train_value is not None]:
        ax.plot(*zip(*trained, strict=True), "^", color=TRAIN, label="train")
    if tables:
        mean = subgroups.mean_of(tables[0])
        ax.axvline(mean, color=INK, linestyle="--", linewidth=1, label="mean of the subgroups")
    elif baseline := shown[0].baseline:
        ax.axvline(baseline.value, color=INK, linestyle="--", linewidth=1, label=baseline.name)
    ax.set_yticks(rows, [literal((e.slice or name_of(e))[:40]) for e in shown])
    ax.set(xlabel=literal(metric_name(metric)), ylim=(len(shown) - 0.5, -0.5))
    ax.legend(frameon=False, labelcolor=INK, fontsize=9, ncols=3, loc=(0, 1))
    style(ax)
