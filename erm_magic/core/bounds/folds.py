"""Intervals from the scores of cross-validation, whose folds share their training rows."""

import math

import numpy as np

from erm_magic.core.bounds import tails
from erm_magic.core.bounds.approximate import ROUNDING, student
from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.metrics import Metric
from erm_magic.core.metrics.arrays import Array

_DRAWS = 250
_CORRECTED = (
    "Nadeau and Bengio's corrected t interval, which allows for the folds' shared training rows. "
    "It is about the learner's mean score at the folds' training size, not about one fitted model. "
    "It assumes a stable learner, whose fits on different samples score about alike."
)


def corrected_error(scores: Array, test_over_train: float) -> Array:
    """Return the standard error of the mean over the last axis, by Nadeau and Bengio."""
    return np.asarray(np.sqrt(scores.var(-1, ddof=1) * (1 / scores.shape[-1] + test_over_train)))


def fold_margin(scores: Array, test_over_train: float, log_delta: float) -> Array:
    """Return how far the true mean over the last axis may lie from the observed, on one side."""
    t = min(student(log_delta, scores.shape[-1] - 1), 1e100)
    return t * corrected_error(scores, test_over_train)


def winners_luck(gains: Array, test_over_train: float) -> float:
    """Estimate how far the best mean of a row of ``gains`` exceeds that candidate's true mean.

    Noise with the folds' corrected covariance is added to the means, and the winner's share of
    it, less the average candidate's, is its luck.
    """
    means, folds = gains.mean(axis=1), gains.shape[1]
    spread = gains - means[:, None]
    spread = (spread - spread.mean(axis=0)) * math.sqrt((1 / folds + test_over_train) / (folds - 1))
    noise = np.random.default_rng(0).standard_normal((_DRAWS, folds)) @ spread.T
    noise = np.r_[noise, -noise]
    return max(0.0, float(noise[np.arange(len(noise)), (means + noise).argmax(axis=1)].mean()))


def fold_model_limits(mean: float, metric: Metric, smallest_fold: int) -> Limits | None:
    """Return limits on the mean true score of the fold models, for a bounded per-row loss."""
    if metric.loss_range is None or not metric.transform.linear or not smallest_fold:
        return None
    low, high = metric.limits
    scaled = min(max((mean - low) / (high - low), 0), 1)
    return Limits(
        lambda log_delta: (
            high - (high - low) * tails.averaged_kl(1 - scaled, smallest_fold, log_delta)
        ),
        lambda log_delta: low + (high - low) * tails.averaged_kl(scaled, smallest_fold, log_delta),
        "averaged-kl",
        "proved",
        "The kl bound on the smallest fold, averaged over the folds.",
    )


def fold_limits(scores: Array, metric: Metric, *, test_over_train: float, rows: int) -> Limits:
    """Return limits on the learner's mean score. ``rows`` were scored in all; 0 if not known."""
    mean, (least, most) = float(scores.mean()), metric.limits
    floored = rows > 0 and math.isfinite(most - least)
    if len(scores) < 2:
        return no_limits("one fold shows no spread. Use more folds.")
    if np.ptp(scores) <= ROUNDING * abs(mean) and not floored:
        return no_limits("all folds score the same. Pass the rows, or score held-out ones.")

    def margin(log_delta: float, room: float) -> float:
        margin = float(fold_margin(scores, test_over_train, log_delta))
        if not floored:
            return margin
        # Folds that happen to agree must not beat one test set of all their rows.
        scaled = min(max(1 - room / (most - least), 0), 1)
        return max(margin, (tails.kl(scaled, rows, log_delta) - scaled) * (most - least))

    return Limits(
        lambda log_delta: max(least, mean - margin(log_delta, mean - least)),
        lambda log_delta: min(most, mean + margin(log_delta, most - mean)),
        "corrected-t",
        "approximate",
        _CORRECTED,
    )
