"""Intervals from the scores of cross-validation, whose folds share their training rows."""

import math

import numpy as np
from scipy import special

from erm_magic.core.bounds import tails
from erm_magic.core.bounds.approximate import ROUNDING, student
from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.metrics import Metric
from erm_magic.core.metrics.arrays import Array

_DRAWS = 250
# The folds of a stable learner are called unstable this often, or less.
_FALSE_ALARMS = 0.01
_CORRECTED = (
    "Nadeau and Bengio's corrected t interval, which allows for the folds' shared training rows. "
    "It is about the learner's mean score at the folds' training size, not about one fitted model. "
)
_STABLE = "It assumes a stable learner, whose fits on different samples score about alike."
_UNSTABLE = (
    "The folds differ more than their test rows explain, so the learner is unstable, or the folds "
    "hold unlike rows. The interval allows for as much luck again that all folds share."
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


def excess_variance(scores: Array, metric: Metric, observations: float) -> float:
    """Return the variance of a bounded metric's folds beyond what sampling allows, if it is clear.

    No mean of so many ``observations`` varies more than a binomial share, so a χ² test against
    that one errs on the safe side.
    """
    (least, most), freedom = metric.limits, len(scores) - 1
    if observations < 1 or not freedom or not math.isfinite(most - least):
        return 0.0
    sampling = (scores.mean() - least) * (most - scores.mean()) / observations
    variance = scores.var(ddof=1)
    clear = freedom * variance > sampling * special.chdtri(freedom, _FALSE_ALARMS) > 0
    return float(variance - sampling) if clear else 0.0


def fold_limits(
    scores: Array, metric: Metric, *, test_over_train: float, rows: int, excess: float = 0.0
) -> Limits:
    """Return limits on the learner's mean score. ``rows`` were scored in all; 0 if not known.

    The folds' ``excess`` variance is the luck of their fits. They share most training rows, so it
    is taken to be half of that luck, and the other half not to average out.
    """
    mean, (least, most) = float(scores.mean()), metric.limits
    floored = rows > 0 and math.isfinite(most - least)
    error = math.sqrt(corrected_error(scores, test_over_train) ** 2 + excess)
    if np.ptp(scores) <= ROUNDING * abs(mean) and not floored:
        return no_limits("all folds score the same. Pass the rows, or score held-out ones.")

    def margin(log_delta: float, room: float) -> float:
        margin = min(student(log_delta, len(scores) - 1), 1e100) * error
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
        _CORRECTED + (_UNSTABLE if excess else _STABLE),
    )
