"""What a formula gives when NumPy sets a column against a vector: every label meets every guess."""

import numpy as np

from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array


def crossed(scored: Scored) -> float | None:
    """Return the metric over all n² pairs, without forming them, if it is one that people write."""
    metric, truth, guess = scored.metric, scored.y_true, scored.y_pred
    if truth.ndim > 1 or guess.ndim > 1 or scored.weights is not None:
        return None
    if metric.zero_one:
        coded = scored.codes
        true, guessed = (
            np.bincount(c, None, len(coded.classes)) for c in (coded.truth, coded.guess)
        )
        return metric.from_loss(1 - float(true @ guessed) / scored.n**2)
    if metric.base in ("mse", "rmse"):
        return metric.from_loss(float(truth.var() + guess.var() + (truth - guess).mean() ** 2))
    if metric.base == "mae":
        return float(_distances(truth, guess).mean())
    if metric.base == "mape" and truth.all():
        return float((_distances(truth, guess) / np.abs(truth)).mean())
    return None


def _distances(truth: Array, guess: Array) -> Array:
    """Return each label's mean distance from all the predictions."""
    centre, n = guess.mean(), len(guess)
    truth, guess = truth - centre, np.sort(guess - centre)
    below, sums = np.searchsorted(guess, truth), np.concatenate([[0], guess.cumsum()])
    return np.asarray((truth * (2 * below - n) + sums[-1] - 2 * sums[below]) / n)
