"""Scores by threshold, as SVG for a card."""

import math
from collections.abc import Sequence

import numpy as np

from erm_magic.core.results.evaluation import Evaluation
from erm_magic.views.palette import SERIES
from erm_magic.views.phrases import metric_name
from erm_magic.views.plots.svg import Chart, document, round_step, text

WIDTH, _HEIGHT = 480, 140
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 380, 8, 108
_LINE_HEIGHT = 14


def sketch(curves: Sequence[Sequence[Evaluation]]) -> str:
    """Return each metric's curve, with the first one's intervals and its best threshold."""
    first, curves = curves[0], curves[: len(SERIES)]
    ends = [(e.threshold or 0.0, e.interval.low, e.interval.high) for e in first if e.interval]
    xs = [e.threshold or 0.0 for curve in curves for e in curve]
    ys = [*(e.value for curve in curves for e in curve), *(v for _, *pair in ends for v in pair)]
    x_ticks, y_ticks = _ticks(min(xs), max(xs), 5), _ticks(np.nanmin(ys), np.nanmax(ys), 3)
    ranges = (x_ticks[0], x_ticks[-1]), (y_ticks[0], y_ticks[-1])
    chart = Chart(_LEFT, _RIGHT, _TOP, _BOTTOM, *ranges)
    parts = [chart.band(ends), text((_LEFT + _RIGHT) / 2, _HEIGHT - 4, "threshold")]
    parts += (chart.level(value, f"{value:.4g}") for value in y_ticks)
    parts += (chart.tick(at, f"{at:.4g}") for at in x_ticks)
    for place, (curve, colour) in enumerate(zip(curves, SERIES, strict=False)):
        parts.append(chart.line(((e.threshold or 0.0, e.value) for e in curve), colour))
        name = metric_name(curve[0].metric)
        parts.append(text(_RIGHT + 8, _TOP + 8 + place * _LINE_HEIGHT, name, "start", colour))
    best = max(first, key=lambda e: e.merit)
    return document(WIDTH, _HEIGHT, [*parts, chart.dot(best.threshold or 0.0, best.value)])


def _ticks(low: float, high: float, steps: int) -> list[float]:
    """Return round numbers that span the range in about so many steps."""
    step = round_step(0.99 * ((high - low) / steps or 0.1))
    first = math.floor(low / step)
    return [i * step for i in range(first, max(first + 1, math.ceil(high / step)) + 1)]
