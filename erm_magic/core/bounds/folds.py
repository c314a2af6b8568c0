"""Intervals from the scores of cross-validation, whose folds share their training rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from erm_magic.core.bounds import tails
from erm_magic.core.bounds.approximate import ROUNDING, student
from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.metrics import Metric
from erm_magic.core.metrics.arrays import Array

# Shared training rows make the mean of k folds vary 1.1 to 1.9 times as much as one test set of
# all their rows would, for the stable learners of the tuning worlds.
SHARED_TRAINING = 1.7
# The folds of a stable learner are called unstable this often, or less.
_FALSE_ALARMS = 0.01
# Between these chances of so large a spread, the interval grows into an unstable learner's.
_DOUBTS = (0.02, 0.002)
_LARGEST_T = 1e100
_ABOUT = "It is about the learner's mean score at the folds' training size, not one fitted model. "
_CORRECTED = (
    "Nadeau and Bengio's corrected t interval, which allows for the folds' shared training rows. "
)
_SAMPLED = "The interval of all the folds' test rows, widened for their shared training rows. "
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
    t = min(student(log_delta, scores.shape[-1] - 1), _LARGEST_T)
    return t * corrected_error(scores, test_over_train)


def mean_share(count: int, test_over_train: float, *, overlapping: bool) -> float:
    """Return the variance of the mean of ``count`` folds, as a share of one fold's.

    Repeats bring no new rows, and random splits test some rows twice before they test all.

    >>> [round(mean_share(k, 1 / 4, overlapping=k > 5), 2) for k in (5, 50)]
    [0.34, 0.35]
    """
    tested = test_over_train / (1 + test_over_train)
    if overlapping:
        return 1 / count + SHARED_TRAINING * tested * (1 - 1 / count)
    return SHARED_TRAINING * max(1 / count, tested)


@dataclass(frozen=True, eq=False)
class FoldSpread:
    """Fold scores, beside the ``sampling`` variance that a fold's test rows alone would give one.

    ``share`` is that of `mean_share`.
    """

    scores: Array
    sampling: float
    test_over_train: float
    share: float

    @property
    def dispersion(self) -> float:
        """The folds' variance as a multiple of the sampling variance, and at least 1."""
        return max(1.0, float(self.scores.var(ddof=1)) / self.sampling) if self.sampling else 1.0

    @property
    def excess(self) -> float:
        """The folds' variance beyond sampling, if a χ² test shows that there is any."""
        clear = self.dispersion > self._by_chance(_FALSE_ALARMS)
        return self.sampling * (self.dispersion - 1) * clear

    def margin(self, log_delta: float) -> float:
        """Return how far the true mean may lie from the observed, on one side."""
        error = math.sqrt(self.sampling * self.dispersion * self.share)
        return self.doubted(-float(special.ndtri_exp(log_delta)) * error, log_delta)

    def doubted(self, margin: float, log_delta: float) -> float:
        """Return a stable learner's margin, grown by as much as the folds speak against that."""
        if not (doubt := np.interp(self.dispersion, list(map(self._by_chance, _DOUBTS)), (0, 1))):
            return margin
        excess = self.sampling * (self.dispersion - 1)
        wide = _unstable_margin(self.scores, self.test_over_train, excess, log_delta)
        return margin + float(doubt) * max(0.0, wide - margin)

    def _by_chance(self, chance: float) -> float:
        freedom = len(self.scores) - 1
        return float(special.chdtri(freedom, chance)) / freedom


def _unstable_margin(
    scores: Array, test_over_train: float, excess: float, log_delta: float
) -> float:
    """Return the corrected t margin, with the ``excess`` variance added whole.

    That is the luck of the folds' fits. They share most training rows, so it is taken to be half
    of their luck, and the other half not to average out.
    """
    error = math.sqrt(corrected_error(scores, test_over_train) ** 2 + excess)
    return min(student(log_delta, len(scores) - 1), _LARGEST_T) * error


def wilson(share: float, n: float, log_delta: float) -> float:
    """Return Wilson's upper limit on a share of ``n`` rows."""
    pad = float(special.ndtri_exp(log_delta)) ** 2 / n
    return (share + pad / 2 + math.sqrt(pad * share * (1 - share) + pad**2 / 4)) / (1 + pad)


def counted_limits(spread: FoldSpread, size: float) -> Limits:
    """Return limits on a learner's share of right or wrong rows, from folds of ``size`` rows."""
    mean, rows = float(spread.scores.mean()), size / (spread.share * spread.dispersion)
    mean = min(max(mean, 0), 1)

    def upper(share: float, log_delta: float) -> float:
        margin = max(0.0, wilson(share, rows, log_delta) - share)
        return min(1.0, share + spread.doubted(margin, log_delta))

    return Limits(
        lambda log_delta: 1 - upper(1 - mean, log_delta),
        lambda log_delta: upper(mean, log_delta),
        "fold-wilson",
        "approximate",
        _SAMPLED + _ABOUT + (_UNSTABLE if spread.excess else _STABLE),
    )


def pooled_limits(spread: FoldSpread, metric: Metric, pooled: float, limits: Limits) -> Limits:
    """Return limits on a learner's mean score, from the ``limits`` of all its folds' rows."""
    mean, (least, most) = float(spread.scores.mean()), metric.limits
    scale = math.sqrt(spread.share * spread.dispersion * len(spread.scores))

    def margin(end: float, log_delta: float) -> float:
        return spread.doubted(scale * abs(end - pooled), log_delta)

    return replace(
        limits,
        lower=lambda log_delta: max(least, mean - margin(limits.lower(log_delta), log_delta)),
        upper=lambda log_delta: min(most, mean + margin(limits.upper(log_delta), log_delta)),
        method="fold-rows",
        note=_SAMPLED + _ABOUT + (_UNSTABLE if spread.excess else _STABLE),
    )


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
        "The kl bound on the smallest fold, averaged over the folds. It is about the mean true "
        "score of the models that the folds fitted.",
    )


def fold_limits(
    scores: Array, metric: Metric, *, test_over_train: float, rows: int, excess: float = 0.0
) -> Limits:
    """Return limits on the learner's mean score, from the folds' own spread alone.

    ``rows`` were scored in all; 0 if not known. ``excess`` is that of `Spread`.
    """
    mean, (least, most) = float(scores.mean()), metric.limits
    floored = rows > 0 and math.isfinite(most - least)
    if np.ptp(scores) <= ROUNDING * abs(mean) and not floored:
        return no_limits("all folds score the same. Pass the rows, or score held-out ones.")

    def margin(log_delta: float, room: float) -> float:
        margin = _unstable_margin(scores, test_over_train, excess, log_delta)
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
        _CORRECTED + _ABOUT + (_UNSTABLE if excess else _STABLE),
    )
