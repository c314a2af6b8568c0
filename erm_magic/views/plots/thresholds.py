"""Scores by threshold as a small SVG, since importing matplotlib would slow a watched cell."""

import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from erm_magic.core.results.evaluation import Evaluation
from erm_magic.views.palette import GRID, INK, SERIES, TEST
from erm_magic.views.phrases import metric_name

WIDTH, _HEIGHT = 480, 140
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 380, 8, 108
_LINE_HEIGHT = 14


def sketch(curves: Sequence[Sequence[Evaluation]]) -> str:
    """Return each metric's curve, with the first one's intervals and its best threshold."""
    first, curves = curves[0], curves[: len(SERIES)]
    ends = [(e.threshold, e.interval.low, e.interval.high) for e in first if e.interval]
    xs = [e.threshold or 0.0 for curve in curves for e in curve]
    ys = [*(e.value for curve in curves for e in curve), *(v for _, *pair in ends for v in pair)]
    x_ticks, y_ticks = _ticks(min(xs), max(xs), 5), _ticks(np.nanmin(ys), np.nanmax(ys), 3)
    x_range, y_range = (x_ticks[0], x_ticks[-1]), (y_ticks[0], y_ticks[-1])

    def x(value: float | None) -> str:
        return f"{np.interp(value or 0.0, x_range, (_LEFT, _RIGHT)):.1f}"

    def y(value: float) -> str:
        return f"{np.interp(value, y_range, (_BOTTOM, _TOP)):.1f}"

    def points(pairs: Iterable[tuple[float | None, float]]) -> str:
        return " ".join(f"{x(a)},{y(b)}" for a, b in pairs if np.isfinite(b))

    band = points([*((t, low) for t, low, _ in ends), *((t, high) for t, _, high in ends[::-1])])
    parts = [f'<polygon points="{band}" fill="{TEST}" opacity=".18"/>']
    for value in y_ticks:
        parts.append(f'<path d="M{_LEFT} {y(value)}H{_RIGHT}" stroke="{GRID}"/>')
        parts.append(_text(_LEFT - 5, float(y(value)) + 4, f"{value:.4g}", "end"))
    parts += (_text(float(x(at)), _BOTTOM + 14, f"{at:.4g}") for at in x_ticks)
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 4, "threshold"))
    for place, (curve, colour) in enumerate(zip(curves, SERIES, strict=False)):
        line = points((e.threshold, e.value) for e in curve)
        parts.append(
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.7"/>'
        )
        name = metric_name(curve[0].metric)
        parts.append(_text(_RIGHT + 8, _TOP + 8 + place * _LINE_HEIGHT, name, "start", colour))
    best = max(first, key=lambda e: e.merit)
    parts.append(f'<circle cx="{x(best.threshold)}" cy="{y(best.value)}" r="4" fill="{TEST}"/>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {_HEIGHT}"'
        f' font-family="system-ui,sans-serif" font-size="11">{"".join(parts)}</svg>'
    )


def _ticks(low: float, high: float, steps: int) -> list[float]:
    """Return round numbers that span the range in about so many steps."""
    least = (high - low) / steps or 0.1
    step = next(
        s for m in (1, 2, 5, 10) if (s := m * 10 ** math.floor(math.log10(least))) >= least * 0.99
    )
    first = math.floor(low / step)
    return [i * step for i in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = INK) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(text)}</text>'
