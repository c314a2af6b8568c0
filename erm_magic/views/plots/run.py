"""A training run's scores by epoch or round.

A card draws them as a small SVG, since importing matplotlib would slow a watched cell.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from erm_magic.core.results.report import Report
from erm_magic.core.results.run import TrainingRun
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.figure import literal, style
from erm_magic.views.numbers import decimals, nearest
from erm_magic.views.palette import GRID, INK, TEST, TRAIN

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
        f'<g transform="translate({i * PANEL_WIDTH})">{"".join(_Panel(run).parts())}</g>'
        for i, run in enumerate(runs)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {PANEL_WIDTH * len(runs)} {_HEIGHT}"'
        f' font-family="system-ui,sans-serif" font-size="11">{"".join(panels)}</svg>'
    )


def _range(run: TrainingRun) -> tuple[float, float]:
    """Return a range of scores. The first looks, if far off, must not flatten the rest."""
    shown = [*run.looks[len(run.looks) // 10 :], run.best]
    ends = (v for k in shown for v in (k.value, k.train, k.low, k.high) if v is not None)
    finite = [end for end in ends if math.isfinite(end)]
    pad = (max(finite) - min(finite)) / 20 or abs(finite[0]) / 20 or 1
    return min(finite) - pad, max(finite) + pad


def _ticks(low: float, high: float, least: float = 0) -> list[float]:
    """Return two to five round numbers in a range, at least ``least`` apart."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = max(least, next(m * power for m in (1, 2, 5, 10, 20) if m * power * 5 > high - low))
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


class _Panel:
    def __init__(self, run: TrainingRun) -> None:
        self._run, self._scores = run, _range(run)
        self._steps = run.looks[0].step, run.looks[-1].step

    def parts(self) -> Iterator[str]:
        run, best = self._run, self._run.best
        yield from self._axes()
        if run.tied and run.tied_span:
            start, end = map(self._x, run.tied_span)
            bar = f'stroke="{TEST}" stroke-width="4" opacity=".5"'
            yield f'<path d="M{start} {_BOTTOM}H{end}" {bar}/>'
        # An inner svg cuts off what leaves the range.
        box = _LEFT - 5, _TOP, _RIGHT - _LEFT + 10, _BOTTOM - _TOP
        yield '<svg x="{}" y="{}" width="{}" height="{}" viewBox="{} {} {} {}">'.format(*box * 2)
        edge = [*((k.step, k.low) for k in run.looks), *((k.step, k.high) for k in run.looks[::-1])]
        yield f'<polygon points="{self._points(edge)}" fill="{TEST}" opacity=".2"/>'
        for name, colour in (("train", TRAIN), ("value", TEST)):
            points = self._points((k.step, getattr(k, name)) for k in run.looks)
            yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6"/>'
        x, y = self._x(best.step), self._y(best.value)
        yield f'<path d="M{x} {y}V{_BOTTOM}" stroke="{TEST}" stroke-dasharray="2 2"/>'
        yield f'<circle cx="{x}" cy="{y}" r="4" fill="{TEST}"/></svg>'

    def _axes(self) -> Iterator[str]:
        run, ticks = self._run, _ticks(*self._scores)
        yield _text(_LEFT, 12, "start", escape(metric_name(run.metric)[:18]))
        trained = any(look.train is not None for look in run.looks)
        marks = "● best" + " ▬ tied" * bool(run.tied)
        key = f'<tspan fill="{TRAIN}">train</tspan> ' * trained
        yield _text(_RIGHT, 12, "end", f'{key}<tspan fill="{TEST}">held-out {marks}</tspan>')
        places = decimals(ticks[1] - ticks[0]) - 1 if len(ticks) > 1 else None
        for tick in ticks:
            yield f'<path d="M{_LEFT} {self._y(tick)}H{_RIGHT}" stroke="{GRID}"/>'
            label = nearest(tick, places)
            if len(label) > _LONGEST_LABEL:
                label = np.format_float_scientific(tick, 2, trim="-", exp_digits=1).replace("+", "")
            yield _text(_LEFT - 6, self._y(tick) + 4, "end", label)
        yield f'<path d="M{_LEFT} {_BOTTOM}H{_RIGHT}" stroke="{INK}" opacity=".6"/>'
        yield _text(_LEFT - 10, _BOTTOM + 15, "end", run.unit)
        for tick in _ticks(*self._steps, least=min(1, self._steps[1] // 3)):
            yield _text(self._x(tick), _BOTTOM + 15, "middle", f"{tick:,.6g}")

    def _points(self, points: Iterable[tuple[float, float | None]]) -> str:
        known = ((x, y) for x, y in points if y is not None and math.isfinite(y))
        return " ".join(f"{self._x(x)},{self._y(y)}" for x, y in known)

    def _x(self, step: float) -> float:
        first, last = self._steps
        return round(_LEFT + (step - first) / (last - first) * (_RIGHT - _LEFT), 1)

    def _y(self, value: float) -> float:
        low, high = self._scores
        return round(_BOTTOM - min(max((value - low) / (high - low), -9), 9) * (_BOTTOM - _TOP), 1)


def _text(x: float, y: float, anchor: str, markup: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{markup}</text>'
