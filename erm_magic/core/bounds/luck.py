"""What picking the best of several cross-validations adds to its score."""

import math
from dataclasses import replace

import numpy as np

from erm_magic.core.bounds.limits import Limits
from erm_magic.core.metrics import Metric
from erm_magic.core.metrics.arrays import Array

_DRAWS = 250
# A diverged setting's folds vary by far more than the winner could have gained. No setting's noise
# counts for more than this many times that of the leading ones.
_WILDEST = 2
_PICKED = (
    " The pessimistic end also allows for the luck of picking the best. That can only flatter a "
    "score, so the other end is that of one model alone."
)


def winners_luck(gains: Array, share: float) -> float:
    """Estimate how far the best mean of a row of ``gains`` exceeds that candidate's true mean.

    Noise with the folds' covariance, times ``share``, is added to the means. The part of it that
    falls to each draw's winner is the luck.
    """
    means, folds = gains.mean(axis=1), gains.shape[1]
    spread = (gains - means[:, None]) * math.sqrt(share / (folds - 1))
    errors = np.linalg.norm(spread, axis=1)
    usual = max(errors[means.argmax()], np.median(errors[means >= np.median(means)]))
    if usual:
        spread *= (_WILDEST * usual / np.maximum(errors, _WILDEST * usual))[:, None]
    noise = np.random.default_rng(0).standard_normal((_DRAWS, folds)) @ spread.T
    noise = np.r_[noise, -noise]
    return max(0.0, float(noise[np.arange(len(noise)), (means + noise).argmax(axis=1)].mean()))


def picked_limits(
    limits: Limits, metric: Metric, value: float, *, luck: float, candidates: int, unseen: int
) -> Limits:
    """Return one model's limits as those of the best of several, to be read for one candidate.

    The ``unseen`` candidates had no part in estimating the ``luck``, and are taken as independent.
    The pessimistic end never goes beyond the one that holds for all candidates at once.
    """
    if candidates < 2 or limits.method == "none":
        return limits
    higher = metric.higher_is_better
    sign, end = (1, limits.lower) if higher else (-1, limits.upper)
    # On average the best of m independent scores lies near this quantile of one.
    lead = abs(end(math.log(0.625) - math.log(unseen + 1.25)) - value) if unseen else 0.0

    def moved(log_delta: float) -> float:
        together = end(log_delta - math.log(candidates))
        return sign * max(sign * end(log_delta) - max(luck, lead), sign * together)

    limits = replace(limits, note=limits.note + _PICKED)
    return replace(limits, lower=moved) if higher else replace(limits, upper=moved)
