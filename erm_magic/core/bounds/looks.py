"""What the looks of one training run have in common: their spread, and much of their luck."""

import math

import numpy as np
from scipy import optimize, special

from erm_magic.core.bounds.limits import End, Limits
from erm_magic.core.metrics import Metric
from erm_magic.core.metrics.arrays import Array

# The folds' spread is averaged over this many of its quantiles.
_SPREADS = 400
_BORROWED = (
    "Only the score of this look is known, so its margins are those of another look at the same "
    "rows, in proportion to their distances from a perfect score."
)


def borrowed_limits(value: float, other: float, limits: Limits, metric: Metric) -> Limits:
    """Return the ``limits`` of the score ``other``, moved to ``value``.

    A mean loss varies in proportion to its size, and a bounded score like the root of that.
    """
    least, most = metric.limits
    perfect = most if metric.higher_is_better else least
    scale = abs((value - perfect) / (other - perfect)) if 0 < abs(other - perfect) < math.inf else 1
    scale = math.sqrt(scale) if math.isfinite(most - least) else scale

    def moved(end: End) -> End:
        return lambda log_delta: min(most, max(least, value + (end(log_delta) - other) * scale))

    if limits.method == "none":
        return limits
    note = f"{limits.note} {_BORROWED}"
    return Limits(moved(limits.lower), moved(limits.upper), limits.method, "approximate", note)


def unlike_rounds(count: int) -> int:
    """Return about how many unlike models one run holds, for a warning and never for an interval.

    Its fit changes about as much each time that the rounds double.

    >>> unlike_rounds(1), unlike_rounds(1000)
    (1, 10)
    """
    return count.bit_length()


def path_length(scores: Array) -> float:
    """Return how far the folds' luck turns, in radians, over the rounds of a cross-validation.

    ``scores`` has a row for each round. The angle between neighbours' residuals estimates the
    arccosine of their correlation.
    """
    residuals = scores - scores.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(residuals, axis=1, keepdims=True)
    usable = (np.isfinite(sizes) & (sizes > 0)).ravel()
    directions = residuals[usable] / sizes[usable]
    return float(np.arccos((directions[1:] * directions[:-1]).sum(axis=1).clip(-1, 1)).sum())


def rounds_worth(count: int, folds: int, length: float, tail: float) -> int:
    """Return how many candidates Student's t must allow for, at the best of ``count`` rounds.

    The largest of Gaussian errors passes z with a chance of at most count·Φ(-z), and at most
    Φ(-z) + length·exp(-z²/2)/2π (Hotelling's tube). The round is picked by its mean, which says
    nothing of the folds' spread, so the spread's luck is paid for once: the bound is averaged over
    it, and set to ``tail``. An unknown ``length`` is infinite.

    >>> [rounds_worth(1000, 5, length, 0.025) for length in (0, 3, math.inf)]
    [1, 4, 81]
    """
    freedom = folds - 1
    levels = np.geomspace(tail * 1e-6, 1, _SPREADS + 1)
    middles = np.sqrt(levels[1:] * levels[:-1])
    spreads = np.sqrt(2 * special.gammaincinv(freedom / 2, middles) / freedom)

    def missed(t: float, count: int) -> float:
        z = t * spreads
        alone = special.ndtr(-z)
        tube = alone + min(length, math.pi * count) * np.exp(-(z**2) / 2) / (2 * math.pi)
        return float(np.minimum(1, np.minimum(count * alone, tube)) @ np.diff(levels))

    t = math.exp(optimize.brentq(lambda log_t: missed(math.exp(log_t), count) - tail, -9, 40))
    return min(count, math.ceil(round(tail / missed(t, 1), 6)))
