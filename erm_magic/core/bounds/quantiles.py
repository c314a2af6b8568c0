"""Intervals from ranks, for a median and for a sensitivity at a quantile of the negatives.

The number of rows below a true quantile is binomial, whatever their distribution. Ties only make
the order statistics that enclose it safer.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from erm_magic.core.bounds import tails
from erm_magic.core.bounds.limits import Limits
from erm_magic.core.metrics import METRICS, Scored, score_losses
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.losses import absolute_error
from erm_magic.core.metrics.ranking import positives_and_scores
from erm_magic.core.records.units import Units

_MEDIAN = "Two of the sorted errors, at ranks that the binomial distribution gives."
_WOODRUFF = (
    "The errors at the ends of an interval on the share of rows below the median (Woodruff)."
)
_SENSITIVITY = (
    "The exact intervals of the positives' share and of the threshold's rank among the negatives, "
    "added as independent errors."
)


def quantile_limits(
    scored: Scored, units: Units, of_share: Callable[[Scored, Units], Limits]
) -> Limits | None:
    """Return the limits, if ranks give them. ``of_share`` gives those of a share of such rows."""
    if scored.y_true.ndim > 1 or not scored.metric.quantile:
        return None
    plain = scored.weights is None and units.codes is None
    if scored.metric.quantile == "of errors":
        return _median(scored) if plain else _dependent_median(scored, units, of_share)
    return _sensitivity(scored) if plain else None


def _below(ranked: Array, share: float, log_delta: float) -> float:
    """Return the highest of the sorted values that is at most their true quantile, if any is."""
    n = len(ranked)
    rank = bisect.bisect(range(n), log_delta, key=lambda k: tails.log_binomial_cdf(k, n, share))
    return float(ranked[rank - 1]) if rank else -math.inf


def _median(scored: Scored) -> Limits:
    errors = np.sort(absolute_error(scored))
    mirrored = -errors[::-1]
    return Limits(
        lambda log_delta: min(scored.value, max(0.0, _below(errors, 0.5, log_delta))),
        lambda log_delta: max(scored.value, -_below(mirrored, 0.5, log_delta)),
        "order-statistics",
        "proved",
        _MEDIAN,
    )


def _dependent_median(
    scored: Scored, units: Units, of_share: Callable[[Scored, Units], Limits]
) -> Limits:
    errors = absolute_error(scored)
    order = np.argsort(errors, kind="stable")
    shares, below = np.cumsum(scored.mass[order]) / scored.n, np.empty(scored.n)
    below[order] = shares <= 0.5
    half = score_losses(METRICS["error_rate"], below, weights=scored.weights)
    if (limits := of_share(half, units)).method == "none":
        return limits

    def at(share: float) -> float:
        if not 0 < share < shares[-1]:
            return 0.0 if share <= 0 else math.inf
        return float(errors[order[np.searchsorted(shares, share)]])

    return replace(
        limits,
        lower=lambda log_delta: min(scored.value, at(0.5 + half.value - limits.upper(log_delta))),
        upper=lambda log_delta: max(scored.value, at(0.5 + half.value - limits.lower(log_delta))),
        method="order-statistics",
        guarantee="approximate",
        note=_WOODRUFF,
    )


def _sensitivity(scored: Scored) -> Limits:
    positive, scores = positives_and_scores(scored)
    positives, negatives = scores[positive], np.sort(scores[~positive])
    value, wanted, mirrored = scored.value, scored.metric.level, -negatives[::-1]
    n = len(positives)

    def beyond(ours: int, moved: int, threshold: float, log_delta: float) -> float:
        """Return the upper end of a share of ``ours`` rows, ``moved`` at the farthest threshold."""
        if np.count_nonzero(negatives == threshold) > 1:  # Among ties the threshold jumps.
            return tails.clopper_pearson(moved, n, log_delta)
        sampled = tails.clopper_pearson(ours, n, log_delta) - ours / n
        return min(1.0, ours / n + math.hypot((moved - ours) / n, sampled))

    def lower(log_delta: float) -> float:
        strict = -_below(mirrored, 1 - wanted, log_delta)
        missed = int(np.count_nonzero(positives <= strict))
        return min(value, 1 - beyond(n - round(value * n), missed, strict, log_delta))

    def upper(log_delta: float) -> float:
        lax = _below(negatives, wanted, log_delta)
        found = int(np.count_nonzero(positives > lax))
        return max(value, beyond(round(value * n), found, lax, log_delta))

    return Limits(lower, upper, "order-statistics", "approximate", _SENSITIVITY)
