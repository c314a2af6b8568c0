"""Train and test scores against the swept value, with the gap between them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from erm_magic.core.results.report import Report
from erm_magic.core.results.sweep import Point, Setting, Spread, Sweep
from erm_magic.views.figure import literal, style
from erm_magic.views.palette import INK, SERIES, TEST, TRAIN
from erm_magic.views.phrases import metric_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = len(SERIES)
_MOST_TICKS = 12
_LONGEST_TICK = 24
# Positive values that span this factor get a logarithmic axis.
_WIDE = 50


def setting_text(setting: Setting) -> str:
    """Return a swept value as the card shows it."""
    return f"{setting:.6g}" if isinstance(setting, float) else str(setting)


def lines(sweep: Sweep) -> dict[str, list[Point]]:
    """Group the points by what stays fixed along a line: the model and the second name."""
    grouped = defaultdict(list)
    several = len(sweep.models) > 1
    for point in sweep.points:
        fixed = [*zip(sweep.names, map(setting_text, point.settings), strict=True)][1:]
        grouped[", ".join([point.model] * several + [*map("=".join, fixed)])].append(point)
    return grouped


def draw(report: Report, ax: "Axes") -> None:
    """Plot against the first swept name or, without one, show every run."""
    sweep = report.sweep
    assert sweep is not None
    if sweep.names:
        _draw_lines(sweep, ax)
    else:
        _draw_runs(sweep, ax)
    style(ax)
    ax.legend(frameon=False, labelcolor=INK, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_lines(sweep: Sweep, ax: "Axes") -> None:
    position = _place(list(dict.fromkeys(point.settings[0] for point in sweep.points)), ax)
    grouped = lines(sweep)
    for (name, points), colour in zip(grouped.items(), SERIES, strict=False):
        points = sorted(points, key=lambda point: position[point.settings[0]])
        x = [position[point.settings[0]] for point in points]
        test, train = _columns([p.test for p in points]), _columns([p.train for p in points])
        alone = len(grouped) == 1
        label = "test" if alone else literal(_short(name, 36))
        ax.plot(x, test[0], "o-", color=colour, markersize=4, label=label)
        ax.fill_between(x, test[1], test[2], color=colour, alpha=0.15, linewidth=0)
        if not np.isnan(train[0]).all():
            ax.plot(x, train[0], "^--", color=TRAIN if alone else colour, markersize=4, lw=1.2)
            if alone:
                ax.vlines(x, train[0], test[0], color=INK, linestyle=":", lw=1, label="gap")
    if any(point.train for point in sweep.points):
        ax.plot(
            [], [], "^--", color=TRAIN if len(grouped) == 1 else INK, ms=4, lw=1.2, label="train"
        )
    ax.set(xlabel=literal(sweep.names[0]), ylabel=literal(metric_name(sweep.metric)))
    ax.set_yscale(_scale(np.concatenate([line.get_ydata() for line in ax.lines])))


def _draw_runs(sweep: Sweep, ax: "Axes") -> None:
    from matplotlib.ticker import MaxNLocator

    alone = len(sweep.points) == 1
    for point, colour in zip(sweep.points, SERIES, strict=False):
        seeds, train = np.array(point.seeds, float), np.array(point.train_scores, float)
        label = "test" if alone else literal(_short(point.model, 36))
        ax.plot(seeds, point.test_scores, "o", color=colour, markersize=3.5, label=label)
        ax.axhline(point.test.center, color=colour, linewidth=1)
        if alone and point.train:
            ax.plot(seeds, train, "^", color=TRAIN, markersize=3.5, label="train")
            ax.vlines(seeds, train, point.test_scores, color=TEST, alpha=0.2, lw=1, label="gap")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=literal(sweep.seed_name), ylabel=literal(metric_name(sweep.metric)))
    ax.set_yscale(_scale(np.concatenate([line.get_ydata() for line in ax.lines])))


def _place(values: Sequence[Setting], ax: "Axes") -> dict[Setting, float]:
    """Set up the x axis, and return where each value lies on it."""
    numbers = [float(value) for value in values if not isinstance(value, str)]
    numeric = len(numbers) == len(values)
    places = numbers if numeric else [float(place) for place in range(len(values))]
    ax.set_xscale(_scale(numbers) if numeric else "linear")
    if not numeric or (len(values) <= _MOST_TICKS // 2 and ax.get_xscale() == "linear"):
        step = -(-len(values) // _MOST_TICKS)
        labels = [literal(_short(setting_text(value), _LONGEST_TICK)) for value in values[::step]]
        if len(labels) * max(map(len, labels)) > 70:
            ax.set_xticks(places[::step], labels, rotation=25, ha="right")
        else:
            ax.set_xticks(places[::step], labels)
    return dict(zip(values, places, strict=True))


def _columns(spreads: Sequence[Spread | None]) -> np.ndarray:
    """Return the centres, lows and highs, with NaN for what cannot be drawn."""
    table = np.array([(s.center, s.low, s.high) if s else (None,) * 3 for s in spreads], float)
    return np.where(np.isfinite(table), table, np.nan).T


def _scale(values: ArrayLike) -> str:
    array = np.asarray(values, float)
    array = array[np.isfinite(array)]
    return "log" if array.size and 0 < array.min() * _WIDE < array.max() else "linear"


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
