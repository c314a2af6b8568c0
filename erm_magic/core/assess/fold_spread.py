"""Choose a cross-validation's interval, and its paired test, by what is known of its rows."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from erm_magic.core.bounds.approximate import linear_limits
from erm_magic.core.bounds.folds import (
    FoldSpread,
    counted_limits,
    fold_limits,
    fold_margin,
    mean_share,
    pooled_limits,
)
from erm_magic.core.bounds.limits import Limits
from erm_magic.core.metrics import factorize
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fold_rows import has_independent_rows, overlaps, pooled_rows
from erm_magic.core.records.scores import CrossValidation

# Means that differ by less than this share of the score print alike, and so are tied.
_PRINTS_ALIKE = 1e-5


def share_of(record: CrossValidation) -> float:
    """Return the variance of the folds' mean, as a share of one fold's."""
    return mean_share(len(record.scores), record.folds.ratio, overlapping=overlaps(record))


def centred(record: CrossValidation) -> Array:
    """Return the folds' scores, moved so that their mean is the user's number."""
    if record.pooled is None:
        return record.scores
    return np.asarray(record.scores + record.pooled - record.scores.mean())


def learner_limits(record: CrossValidation) -> tuple[Limits, bool]:
    """Return the limits on a learner's mean score, and whether its folds show it to be unstable."""
    metric, folds, scores = record.metric, record.folds, centred(record)
    excess = 0.0
    if has_independent_rows(record):
        if metric.zero_one and (size := _size(record)):
            spread = _spread(record, scores, _binomial(record, size))
            return counted_limits(spread, size), bool(spread.excess)
        if linear := pooled_rows(record):
            bounded, rows = math.isfinite(np.ptp(metric.limits)), len(linear.influence)
            limits = linear_limits(linear, metric, bounded=bounded, size=rows)
            spread = _spread(record, scores, _sampling(linear.influence, record))
            if limits.method != "none" and (spread.sampling or not np.ptp(scores)):
                return pooled_limits(spread, metric, linear.value, limits), bool(spread.excess)
        excess = _spread(record, scores, _binomial(record, _observations(record))).excess
    rows = min(folds.n or sum(folds.test_sizes), sum(folds.test_sizes))
    limits = fold_limits(scores, metric, test_over_train=folds.ratio, rows=rows, excess=excess)
    return limits, bool(excess)


def paired_margins(
    best: CrossValidation, rivals: Sequence[CrossValidation], log_delta: float
) -> Array:
    """Return by how much each rival, on the same folds, may trail the best one by chance."""
    ratio, share, size = best.folds.ratio, share_of(best), _size(best)
    gaps = centred(best) - np.array([centred(rival) for rival in rivals])
    margins = fold_margin(gaps, ratio, log_delta)
    independent = has_independent_rows(best)
    own = pooled_rows(best) if independent else None
    for i, rival in enumerate(rivals):
        if own and (other := pooled_rows(rival)):
            sampling = _sampling(own.influence - other.influence, best)
            margins[i] = FoldSpread(gaps[i], sampling, ratio, share).margin(log_delta)
        elif independent and best.metric.zero_one and size:
            # They disagree on the rows of the gap at least, and at most as if they erred apart.
            least = float(special.ndtri_exp(log_delta)) ** 2 * share / size
            apart = FoldSpread(
                gaps[i], _binomial(best, size) + _binomial(rival, size), ratio, share
            )
            margins[i] = max(least, min(margins[i], apart.margin(log_delta)))
    return np.asarray(np.maximum(margins, _PRINTS_ALIKE * abs(best.value)))


def _spread(record: CrossValidation, scores: Array, sampling: float) -> FoldSpread:
    return FoldSpread(scores, sampling, record.folds.ratio, share_of(record))


def _size(record: CrossValidation) -> float:
    """Return the mean number of a fold's test rows, or 0 if that is not known."""
    return sum(record.folds.test_sizes) / len(record.scores)


def _sampling(influence: Array, record: CrossValidation) -> float:
    """Return the variance of one fold's score, given the influence of all the folds' rows."""
    return float(influence @ influence) * len(record.scores)


def _binomial(record: CrossValidation, observations: float) -> float:
    """Return the most that a bounded mean of so many observations can vary; 0 if not known."""
    (least, most), mean = record.metric.limits, record.value
    known = observations >= 1 and math.isfinite(most - least)
    return max(0.0, (mean - least) * (most - mean)) / observations if known else 0.0


def _observations(record: CrossValidation) -> float:
    """Return how many independent observations a fold's score rests on at least; 0 if not known."""
    metric, y, size = record.metric, record.folds.y, min(record.folds.test_sizes, default=0)
    if metric.loss_range is not None and metric.transform.linear:
        return size
    if y is None or y.ndim > 1 or metric.family not in ("ratio", "mcc", "ranking"):
        return 0.0
    # These rest on the rarest class, or on the predictions of it, which may be fewer.
    return float(size * np.bincount(factorize(y)[1]).min() / len(y) / 2)
