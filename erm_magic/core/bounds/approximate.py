"""Approximate intervals from the influence of each independent unit: a row, group or block.

A small sample often misses the rows that matter most, and then understates its own spread too.
So each end is computed as if one more unit, bad for that end, had been seen.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from erm_magic.core.bounds.limits import End, Limits, no_limits
from erm_magic.core.bounds.tails import SMALLEST_LOG_DELTA
from erm_magic.core.metrics import Linearization, Metric
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.metric import heavy_weight
from erm_magic.core.results.spelling import metric_name

# A spread this small, against the value, is that of floating-point arithmetic.
ROUNDING = 1e-12
# More copies of the largest unit than this would outweigh a small sample.
_MOST_REPEATS = 3
_HALL = "Hall's skewness-corrected t interval, widened in small samples for a large unseen loss."
_DELTA = "The delta method with a skewness correction, widened for one unseen bad row."
NO_SPREAD = no_limits("the rows show no spread, and the range of the loss is not known.")


def student(log_delta: float, freedom: int) -> float:
    """Return the upper quantile of Student's t."""
    if log_delta < SMALLEST_LOG_DELTA:
        return math.inf
    return -float(special.stdtrit(freedom, math.exp(log_delta)))


def gathered(
    linear: Linearization, units: Array | None, metric: Metric, *, ordered: bool
) -> Linearization:
    """Return the influence of whole units. A group can fail as a whole; a block, in bursts."""
    if units is None:
        return linear
    size = heavy_weight(np.bincount(units)) ** (0.5 if ordered else 1)
    rooms = linear.value - metric.limits[0], metric.limits[1] - linear.value
    down, up = (
        reach * size / (1 + (size - 1) * reach / room) if room > 0 else 0.0
        for reach, room in zip(linear.reach, rooms, strict=True)
    )
    return replace(linear, influence=np.bincount(units, linear.influence), reach=(down, up))


def margin(influence: Array, reach: float, *, bounded: bool, repeats: float) -> End:
    """Return how far above its estimate the truth may lie.

    ``bounded`` says that no unit can move the estimate by much more than ``reach``.
    Otherwise the largest unit is also counted ``repeats`` more times.
    """
    units, largest = len(influence), float(influence.max())
    if not (scale := max(largest, -float(influence.min()), reach)):
        return lambda _: 0.0
    scaled = influence / scale
    squares = scaled * scaled
    second, third = float(squares.sum()) * units / (units - 1), float(squares @ scaled)
    if bounded:
        # One whole row when nothing else shows the spread, falling to half (a mid-p) as it does.
        pads = [(0.5 + 0.5 * reach / (reach + scale * math.sqrt(second)), reach / scale)]
    else:
        pads = [
            (repeats, largest / scale * units / (units + 1)),
            (0.5, reach / scale),
        ]
    shift, extra_second, extra_third = (sum(m * x**power for m, x in pads) for power in (1, 2, 3))
    deviation = math.sqrt(second + extra_second)
    skew = (third + extra_third) / deviation**3
    quantile = _gamma if bounded else _hall

    def end(log_delta: float) -> float:
        t = student(log_delta, units - 1)
        steps = t if abs(skew) < 1e-6 or t == math.inf else quantile(t, skew)
        return scale * max(0.0, shift + deviation * steps)

    return end


def _hall(t: float, skew: float) -> float:
    a = skew / 3
    # The cube root flattens far out, where the plain t quantile must remain a floor.
    hall = (1 - math.cbrt(1 - 3 * a * (t + a / 2))) / a
    return max(hall, t) if a > 0 else hall


def _gamma(t: float, skew: float) -> float:
    """Return the Bayesian bootstrap's standardized quantile, by Wilson and Hilferty's formula."""
    return ((1 + skew * t / 3 - skew**2 / 9) ** 3 - 1) / skew


def linear_limits(linear: Linearization, metric: Metric, *, bounded: bool, size: int) -> Limits:
    """Return limits for a statistic whose ``influence`` is that of independent units."""
    value, (least, most) = linear.value, metric.limits
    left_out, zeroed = linear.unseen
    if len(linear.influence) < 2:
        return no_limits("it takes at least two independent rows or groups.")
    if left_out >= 1 or zeroed >= 1:
        note = f"these rows say nothing about {metric_name(metric.name)}: a denominator is zero."
        whole = Limits(
            lambda _: least, lambda _: most, "delta", "approximate", f"Whole range: {note}"
        )
        return whole if bounded else no_limits(note)
    if not (np.abs(linear.influence).sum() > ROUNDING * abs(value) or any(linear.reach)):
        return NO_SPREAD
    forth, slope, back = metric.approximation.scale(value)
    centre, influence = forth(value), slope * linear.influence
    downward, upward = (min(_MOST_REPEATS, rows / size) for rows in metric.approximation.tail_rows)
    downward = 0 if least == 0 and metric.family == "mean" else downward  # No tail lies below zero.
    below = margin(
        -influence, centre - forth(value - linear.reach[0]), bounded=bounded, repeats=downward
    )
    above = margin(
        influence, forth(value + linear.reach[1]) - centre, bounded=bounded, repeats=upward
    )

    def lower(log_delta: float) -> float:
        low = min(value, max(least, back(centre - below(log_delta)) - max(linear.bias, 0)))
        low = max(least, low - zeroed * metric.zero_division)
        return min(low, low * (1 - left_out))

    def upper(log_delta: float) -> float:
        high = max(value, back(centre + above(log_delta))) - min(linear.bias, 0)
        high += zeroed * (1 - metric.zero_division)
        return min(most, max(high, high * (1 - left_out) + left_out))

    method, note = ("delta", _DELTA) if bounded else ("hall", _HALL)
    method, note = metric.approximation.method or method, metric.approximation.note or note
    if abs(linear.bias) > ROUNDING:
        note += " One end also allows for the bias of small classes."
    if left_out or zeroed:
        note += " A class that these rows lack counts as 0 to 1."
    return Limits(lower, upper, method, "approximate", note)
