"""For each loss, a variance that needs no labels and that adds up with the rest to the risk.

Each form takes predictions by set, refit and test row, the truth, and the classes. It returns
every test row's risk and variance. Refits are compared within a set, with Bessel's correction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from erm_magic.core.metrics.arrays import Array

_EPSILON = np.finfo(float).eps


def _squared(fits: Array, truth: Array, _: Any = None) -> tuple[Array, Array]:
    """Return the mean squared error, and the variance of the prediction."""
    count = fits.shape[1]
    errors = np.subtract(fits.reshape(-1, count, *truth.shape), truth, dtype=float)
    centres = errors.mean(axis=1, keepdims=True)
    errors -= centres
    spread = np.einsum("sr...,sr...->...", errors, errors) / (len(errors) * count)
    risk = spread + (centres**2).mean(axis=(0, 1))
    risk, spread = (values.reshape(len(truth), -1).mean(axis=1) for values in (risk, spread))
    return risk, spread * count / (count - 1)


def _brier(fits: Array, truth: Array, classes: Array) -> tuple[Array, Array]:
    """Return the squared form, summed over the classes; of two classes, one counts."""
    risk, variance = _squared(fits, truth[:, None] == np.arange(len(classes)))
    scale = len(classes) if len(classes) > 2 else 1
    return risk * scale, variance * scale


def _log(fits: Array, truth: Array, _: Array) -> tuple[Array, Array]:
    """Return the log loss, and the mean divergence from the refits' normalized geometric mean."""
    count, logs = fits.shape[1], np.log(np.clip(fits, _EPSILON, 1 - _EPSILON)).mean(axis=1)
    risk = -logs[:, np.arange(len(truth)), truth]
    divergence = np.maximum(-logsumexp(logs, axis=-1), 0)
    # The correction is exact for small differences only, and must not claim more than the loss.
    return risk.mean(axis=0), np.minimum(divergence * count / (count - 1), risk).mean(axis=0)


def _zero_one(fits: Array, truth: Array, classes: Array) -> tuple[Array, Array]:
    """Return the error rate, and half the chance that two refits disagree (Kohavi and Wolpert)."""
    count, codes = fits.shape[1], np.searchsorted(classes, fits)
    ordered = np.sort(codes, axis=1)
    place = np.arange(count)[:, None]
    starts = np.where(np.diff(ordered, axis=1, prepend=-1) != 0, place, 0)
    agreeing = (place - np.maximum.accumulate(starts, axis=1)).sum(axis=1) / (
        count * (count - 1) / 2
    )
    return (codes != truth).mean(axis=(0, 1)), (1 - agreeing).mean(axis=0) / 2


FORMS: dict[str, Callable[[Array, Array, Any], tuple[Array, Array]]] = {
    "mse": _squared,
    "brier": _brier,
    "log_loss": _log,
    "error_rate": _zero_one,
}
