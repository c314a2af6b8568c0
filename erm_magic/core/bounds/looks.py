"""What the looks of one training run have in common: their spread, and much of their luck."""

import math

from erm_magic.core.bounds.limits import End, Limits
from erm_magic.core.metrics import Metric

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
    """Return how many independent candidates the rounds of one run are worth.

    Its fit changes about as much each time that the rounds double. In a cross-validation, counting
    every round would leave no useful interval, since a few folds give Student's t very long tails.

    >>> unlike_rounds(1), unlike_rounds(1000)
    (1, 10)
    """
    return count.bit_length()
