"""Maps between a mean loss and its metric. They are named, so that a metric can be pickled."""

import math

from erm_magic.core.metrics.metric import Map, Transform, unscaled

# From here on, exp(x) exceeds (1 + x)².
_SQUARE_OVERTAKEN = 2.5129


def _complement(value: float) -> float:
    return 1 - value


def _falling(_: float) -> float:
    return -1.0


def _square(value: float) -> float:
    return value * value


def _root_slope(loss: float) -> float:
    return 0.5 / math.sqrt(loss or math.inf)


def f1_from_jaccard(jaccard: float) -> float:
    """Return the F1 of the same counts."""
    return 2 * jaccard / (1 + jaccard)


def squared(value: float) -> tuple[Map, float, Map]:
    """Return the scale on which a root's error is like a mean's."""
    return _square, 2 * value, lambda v: math.sqrt(max(v, 0))


def log_unexplained(value: float) -> tuple[Map, float, Map]:
    """Return the scale on which R²'s error is like a mean's."""
    if value >= 1:
        return unscaled(value)

    def back(v: float) -> float:
        # When one row holds nearly all the error, the exponential would run to thousands. The
        # error and the spread are each taken to be off by no more than on their own scales.
        steps = -math.log(1 - value) - v
        factor = (1 + steps) * (1 + steps) if steps > _SQUARE_OVERTAKEN else math.exp(steps)
        return 1 - (1 - value) * factor

    return (
        lambda v: -math.log(1 - v),
        1 / (1 - value),
        back,
    )


COMPLEMENT = Transform(_complement, _complement, _falling)
ROOT = Transform(math.sqrt, _square, _root_slope, linear=False)
