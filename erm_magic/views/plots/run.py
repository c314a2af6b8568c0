"""A training run's scores by epoch or round: on matplotlib's axes, and as SVG for a card."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from erm_magic.core.results.report import Report
from erm_magic.core.results.run import TrainingRun
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.figure import literal, style
from erm_magic.views.numbers import decimals, nearest
from erm_magic.views.palette import INK, TEST, TRAIN
from erm_magic.views.plots.svg import Chart, document, round_step, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANEL_WIDTH, _HEIGHT = 350, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 334, 22, 128
_LONGEST_LABEL = 6


def draw(report: Report, ax: "Axes") -> None:
    """Draw the run's two curves, the band, the best look and those that tie with it."""
    run = report.run
    assert run is not None
    x, value, train, low, high = np.array([[*vars(k).values()] for k in run.looks], float).T
    if run.tied and run.tied_span:
        ax.axvspan(*run.tied_span, color=INK, alpha=0.12, lw=0, label="tied with the best")
    ax.fill_between(x, low, high, color=TEST, alpha=0.2, lw=0)
    if (known := np.isfinite(train)).any():
        ax.plot(x[known], train[known], color=TRAIN, label="train")
    ax.plot(x, value, color=TEST, label="held-out")
    ax.plot(run.best.step, run.best.value, "o", color=TEST, label="best")
    ax.set(xlabel=run.unit, ylabel=literal(metric_name(run.metric)), ylim=_range(run))
    ax.legend(frameon=False, labelcolor=INK, fontsize=9)
    style(ax)


def sketch(runs: Sequence[TrainingRun]) -> str:
    """Return an SVG with one panel for each metric."""
    panels = (
        f'<g transform="translate({i * PANEL_WIDTH})">{"".join(_panel(run))}</g>'
        for i, run in enumerate(runs)
    )
    return document(PANEL_WIDTH * len(runs), _HEIGHT, panels)


def _range(run: TrainingRun) -> tuple[float, float]:
    """Return a range of scores. The first looks, if far off, must not flatten the rest."""
    shown = [*run.looks[len(run.looks) // 10 :], run.best]
    ends = (v for k in shown for v in (k.value, k.train, k.low, k.high) if v is not None)
    finite = [end for end in ends if math.isfinite(end)]
    pad = (max(finite) - min(finite)) / 20 or abs(finite[0]) / 20 or 1
    return min(finite) - pad, max(finite) + pad


def _ticks(low: float, high: float, least: float = 0) -> list[float]:
    """Return two to five round numbers in a range, at least ``least`` apart."""
    step = max(least, round_step((high - low) / 4.99))
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _panel(run: TrainingRun) -> Iterator[str]:
    steps, best = (run.looks[0].step, run.looks[-1].step), run.best
    chart = Chart(_LEFT, _RIGHT, _TOP, _BOTTOM, steps, _range(run))
    yield from _axes(run, chart)
    if run.tied and run.tied_span:
        start, end = map(chart.x, run.tied_span)
        yield f'<path d="M{start} {_BOTTOM}H{end}" stroke="{TEST}" stroke-width="4" opacity=".5"/>'
    # An inner svg cuts off what leaves the range.
    box = _LEFT - 5, _TOP, _RIGHT - _LEFT + 10, _BOTTOM - _TOP
    yield '<svg x="{}" y="{}" width="{}" height="{}" viewBox="{} {} {} {}">'.format(*box * 2)
    yield chart.band((k.step, k.low, k.high) for k in run.looks)
    yield chart.line(((k.step, k.train) for k in run.looks), TRAIN)
    yield chart.line(((k.step, k.value) for k in run.looks), TEST)
    x, y = chart.x(best.step), chart.y(best.value)
    yield f'<path d="M{x} {y}V{_BOTTOM}" stroke="{TEST}" stroke-dasharray="2 2"/>'
    yield f"{chart.dot(best.step, best.value)}</svg>"


def _axes(run: TrainingRun, chart: Chart) -> Iterator[str]:
    yield text(_LEFT, 12, metric_name(run.metric)[:18], "start")
    trained = any(look.train is not None for look in run.looks)
    key = f'<tspan fill="{TRAIN}">train</tspan> ' * trained
    yield text(_RIGHT, 12, "held-out ● best" + " ▬ tied" * bool(run.tied), "end", TEST, key=key)
    ticks = _ticks(*chart.y_range)
    places = decimals(ticks[1] - ticks[0]) - 1 if len(ticks) > 1 else None
    for tick in ticks:
        label = nearest(tick, places)
        if len(label) > _LONGEST_LABEL:
            label = np.format_float_scientific(tick, 2, trim="-", exp_digits=1).replace("+", "")
        yield chart.level(tick, label)
    yield f'<path d="M{_LEFT} {_BOTTOM}H{_RIGHT}" stroke="{INK}" opacity=".6"/>'
    yield text(_LEFT - 10, _BOTTOM + 15, run.unit, "end")
    for tick in _ticks(*chart.x_range, least=min(1, chart.x_range[1] // 3)):
        yield chart.tick(tick, f"{tick:,.6g}")
