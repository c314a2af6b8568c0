"""Train and test scores against the swept value, with the gap between them."""

import textwrap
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
_MOST_TICKS = 8
_AXIS_LETTERS = 66
# Positive values that span this factor get a logarithmic axis.
_WIDE = 50


def setting_text(setting: Setting) -> str:
    """Return a swept value as the card shows it."""
    return f"{setting:.5g}" if isinstance(setting, float) else str(setting)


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
    alone = len(grouped) == 1
    # Nothing lies between two names, so no line joins them.
    joined = not all(isinstance(value, str) for value in position)
    solid, dashed = ("-", "--") if joined else ("", "")
    for (name, points), colour in zip(grouped.items(), SERIES, strict=False):
        points = sorted(points, key=lambda point: position[point.settings[0]])
        x = [position[point.settings[0]] for point in points]
        test, train = _columns([p.test for p in points]), _columns([p.train for p in points])
        label = "test" if alone else literal(_short(name, 36))
        ax.plot(x, test[0], "o", ls=solid, color=colour, ms=4, label=label)
        if joined:
            ax.fill_between(x, test[1], test[2], color=colour, alpha=0.15, linewidth=0)
        else:
            ax.vlines(x, test[1], test[2], color=colour, alpha=0.25, linewidth=7)
        ax.plot(x, train[0], "^", ls=dashed, color=TRAIN if alone else colour, ms=4, lw=1.2)
        if alone and not np.isnan(train[0]).all():
            ax.vlines(x, train[0], test[0], color=INK, linestyle=":", lw=1, label="gap")
    if any(point.train for point in sweep.points):
        ax.plot([], [], "^", ls=dashed, color=TRAIN if alone else INK, ms=4, lw=1.2, label="train")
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
    if not numeric or (len(values) <= _MOST_TICKS and ax.get_xscale() == "linear"):
        step = -(-len(values) // _MOST_TICKS)
        width = _AXIS_LETTERS // len(values[::step])
        labels = (
            textwrap.fill(setting_text(v), width, max_lines=3, placeholder="…") for v in values
        )
        ax.set_xticks(places[::step], [*map(literal, labels)][::step])
    if not numeric:
        ax.set_xlim(-0.5, len(values) - 0.5)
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
