"""The influence of rows on a user's own statistic, found by resampling them."""

from collections.abc import Sequence

import numpy as np

from erm_magic.core.faults import contained
from erm_magic.core.metrics import Linearization, Scored, factorize
from erm_magic.core.metrics.arrays import Array, fractions
from erm_magic.core.metrics.functions import call, without_side_effects

_ROUNDS = 100
_MOST_CLASSES = 100
# With this many rows in each deleted part, the jackknife serves for a median too.
_LARGE_PART = 100
# A statistic that takes no more values than this in all its resamples moves in steps.
_FEW_VALUES = 8


def resampled(sides: Sequence[Scored], units: Array | None) -> tuple[Linearization, Array] | None:
    """Return the influence on one statistic, or on the first minus the second, and its steps.

    The jackknife gives the shape. It fails for medians, so the bootstrap sets a floor on the
    spread. The steps are the few values that a statistic of tied rows jumps between, if it does.
    Returns None when the function fails on many resamples.
    """
    rng, first = np.random.default_rng(0), sides[0]
    value = first.value - sum(side.value for side in sides[1:])
    # Sorting first makes the result independent of the order of the rows.
    arrays = [first.weights, *(side.y_pred for side in sides), first.y_true]
    keys = [factorize(a)[1].reshape(first.n, -1) for a in arrays if a is not None]
    order = np.lexsort(np.hstack(keys).T)
    units = np.arange(first.n) if units is None else units[order]
    count = int(units.max()) + 1
    parts = (rng.permutation(count) % _ROUNDS)[units]
    with without_side_effects(first.metric):
        kept = (order[parts != part] for part in range(min(count, _ROUNDS)))
        jackknife = np.array([_statistic(sides, rows, rows) for rows in kept])
        smooth = first.n >= _ROUNDS * _LARGE_PART and len(np.unique(jackknife)) > _FEW_VALUES
        rounds = 0 if smooth else _ROUNDS
        drawn = (np.bincount(rng.integers(count, size=count), None, count) for _ in range(rounds))
        resamples = (np.repeat(order, times[units]) for times in drawn)
        bootstrap = np.array([_statistic(sides, rows, rows) for rows in resamples])
        moves = np.nan_to_num(_moves(sides, order))
    if np.isfinite(np.r_[jackknife, bootstrap]).mean() < 0.5 or np.isfinite(jackknife).sum() < 2:
        return None
    jackknife, bootstrap = (values[np.isfinite(values)] for values in (jackknife, bootstrap))
    influence = (jackknife - jackknife[0]).mean() - (jackknife - jackknife[0])
    floor = float(np.std(bootstrap - value)) if len(bootstrap) else 0.0
    steps = np.unique(bootstrap)
    steps = steps if len(steps) <= _FEW_VALUES else steps[:0]
    if not influence.any():
        influence = floor * np.resize([1.0, -1.0], len(influence)) / np.sqrt(len(influence))
    elif (spread := np.linalg.norm(influence)) < floor or len(steps) > 1:
        influence *= floor / spread
    return Linearization(value, influence, (-float(moves.min()), float(moves.max()))), steps


def _statistic(sides: Sequence[Scored], rows: Array, predicted: Array) -> float:
    first = sides[0]
    weights = None if first.weights is None else first.weights[rows]
    y_true, guesses = first.y_true[rows], [side.y_pred[predicted] for side in sides]
    with contained():  # A resample can lack a class that the function needs.
        if first.metric.defined and not all(first.metric.defined(y_true, g) for g in guesses):
            return np.nan
        values = [call(s.metric, y_true, g, weights) for s, g in zip(sides, guesses, strict=True)]
        return float(values[0] - sum(values[1:]))
    return np.nan


def _moves(sides: Sequence[Scored], order: Array) -> Array:
    """Return how one more row moves a classifier's statistic: a rare class hit or confused."""
    y_true = sides[0].y_true[order]
    if y_true.ndim > 1 or len(fractions(y_true)):
        return np.zeros(1)
    codes = factorize(y_true)[1]
    sizes = np.bincount(codes)
    if len(sizes) > min(_MOST_CLASSES, len(order) / 3):
        return np.zeros(1)
    ranked = np.argsort(sizes, kind="stable")
    rare, common = (order[codes == c][sizes[c] // 2] for c in ranked[[0, -1]])
    moves = [0.0]
    for sign, side in zip((1, -1), sides, strict=False):
        for row, guess in ((rare, rare), (rare, common), (common, rare)):
            padded = _statistic([side], np.append(order, row), np.append(order, guess))
            moves.append(sign * (padded - side.value))
    return np.array(moves)
