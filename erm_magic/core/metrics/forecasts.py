"""The errors that forecasts are reported in: shares, logarithms, quantiles and deviances."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.losses import absolute_error
from erm_magic.core.metrics.metric import Linearization, Scored, heavy_weight

# A quantile's slope is read this many standard errors away, where an interval's ends lie.
SECANT = 2.0


def symmetric_error(rows: Scored) -> Array:
    """Return each error as a share of the size of both values, and 0 where both are 0."""
    sizes = np.abs(rows.y_true) + np.abs(rows.y_pred)
    shares = absolute_error(rows) / np.where(sizes > 0, sizes, 1)
    return np.asarray(rows.metric.level * shares)


def squared_log_error(rows: Scored) -> Array:
    """Return the squared difference of ln(1 + value)."""
    _refuse_below(rows, -1, -1, "values above −1")
    return np.asarray((np.log1p(rows.y_true) - np.log1p(rows.y_pred)) ** 2)


def pinball(rows: Scored) -> Array:
    """Return ``alpha`` for each unit that a prediction is too low, and the rest if too high."""
    errors, alpha = rows.y_true - rows.y_pred, rows.metric.level
    return np.asarray(np.maximum(alpha * errors, (alpha - 1) * errors))


def deviance(rows: Scored, power: float | None = None) -> Array:
    """Return the unit deviance of a Tweedie distribution: Poisson's at power 1, Gamma's at 2."""
    y, mean, power = rows.y_true, rows.y_pred, rows.metric.level if power is None else power
    if power == 0:
        return np.asarray((y - mean) ** 2)
    if power >= 2:
        _refuse_below(rows, 0, 0, "true and predicted values above 0")
    else:
        least = -math.inf if power < 0 else -math.ulp(0)
        _refuse_below(rows, least, 0, "predictions above 0" + ", and no negative y" * (power > 0))
    with np.errstate(all="ignore"):
        if power == 1:
            half = xlogy(y, y / mean) - y + mean
        elif power == 2:
            half = np.log(mean / y) + y / mean - 1
        else:
            half = np.maximum(y, 0) ** (2 - power) / ((1 - power) * (2 - power))
            half = half - y * mean ** (1 - power) / (1 - power) + mean ** (2 - power) / (2 - power)
    if not np.isfinite(half).all():
        raise InputError(f"{rows.metric.name} overflows on these values. Rescale them.")
    return np.asarray(2 * np.maximum(half, 0))


def _refuse_below(rows: Scored, true: float, predicted: float, wanted: str) -> None:
    if count := np.count_nonzero((rows.y_true <= true) | (rows.y_pred <= predicted)):
        raise InputError(
            f"{rows.metric.name} needs {wanted}, which fails on {count:,} of the rows. "
            "Clip the predictions, or choose mae."
        )


def outside(rows: Scored) -> Array:
    """Return 1 for each true value that lies outside its prediction interval."""
    low, high = rows.y_pred.T
    if 2 * np.count_nonzero(low > high) > rows.n:
        raise InputError("y_pred has its upper ends first. Pass np.c_[lower, upper].")
    return np.asarray((rows.y_true < low) | (rows.y_true > high), dtype=float)


def wape(rows: Scored) -> Linearization:
    """Return the total absolute error as a share of the total size of the true values."""
    weights, heavy = rows.mass, heavy_weight(rows.mass)
    errors = absolute_error(rows).reshape(rows.n, -1).sum(axis=1)
    sizes = np.abs(rows.y_true).reshape(rows.n, -1).sum(axis=1)
    if not (total := float(weights @ sizes)):
        raise InputError("wape is undefined, since every true value is 0. Choose mae.")
    value = float(weights @ errors) / total
    # One more row of a size that counts may be missed altogether, if none shows an error.
    unseen = heavy * heavy_weight(errors if value else sizes) / total
    up = unseen if heavy > 1 + 1e-9 or not value else 0.0
    return Linearization(value, weights * (errors - value * sizes) / total, (0.0, up))


def median_error(rows: Scored) -> Linearization:
    """Return the median absolute error, averaged over the outputs."""
    parts = [_median(errors, rows) for errors in absolute_error(rows).reshape(rows.n, -1).T]
    influence = np.mean([part.influence for part in parts], axis=0)
    return replace(parts[0], value=float(np.mean([p.value for p in parts])), influence=influence)


def _median(errors: Array, rows: Scored) -> Linearization:
    """Turn each row's influence on the share below the median into one on the median (Woodruff)."""
    weights = rows.mass
    order = np.argsort(errors)
    ranked, shares = errors[order], np.cumsum(weights[order]) / weights.sum()
    step = min(0.5, SECANT * 0.5 * math.sqrt(weights @ weights) / weights.sum())
    # Where the weight divides evenly, the median lies midway between two rows.
    levels = np.array([0.5 - step, 0.5 - 1e-12, 0.5 + 1e-12, 0.5 + step])
    low, left, right, high = ranked[np.searchsorted(shares, levels).clip(max=rows.n - 1)].tolist()
    value = (left + right) / 2
    # Rows that tie with the median could fall on either side of it, so they count as both.
    sides = np.sign(errors - value)
    sides[sides == 0] = np.resize([1.0, -1.0], np.count_nonzero(sides == 0))
    sides -= weights @ sides / weights.sum()
    slope = max(value - low, high - value) / step
    return Linearization(value, slope * weights * sides / (2 * weights.sum()))
