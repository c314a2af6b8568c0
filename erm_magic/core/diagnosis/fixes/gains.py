"""Intervals for the gains of candidates that were picked as the best of many.

The pick flatters the winner, so the lower limit holds for all that were tried at once: its
multiple of the standard error is a quantile of their largest error, which is smaller than
Bonferroni's because candidates err together. Picking the best seldom understates it, so the upper
limit needs to allow only for the few that are shown.
"""

import numpy as np
from scipy import special

from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.records.columns import Floats

# The 5% of misses, split unevenly: the lower limit decides whether a fix is offered at all.
_BELOW, _ABOVE = 0.045, 0.005
_SHOWN = 2
_DRAWS = 20_000


def luck_of_the_best(gains: Losses) -> float:
    """Return how many standard errors of luck the luckiest of these candidates stays under."""
    covariance = gains.covariance(np.eye(gains.test.shape[1]))
    varies = np.diag(covariance) > 0
    errors = np.sqrt(np.diag(covariance)[varies])
    strengths, axes = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(errors, errors))
    # The symmetric root, since the signs of the axes are up to the linear algebra library.
    root = (axes * np.sqrt(np.maximum(strengths, 0))) @ axes.T
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(errors))) @ root
    return max(float(np.quantile(draws.max(axis=1, initial=0), 1 - _BELOW)), -special.ndtri(_BELOW))


def gain_limits(gains: Losses, luck: float) -> tuple[Floats, Floats, Floats]:
    """Return each candidate's mean gain, and its approximate 95% limits."""
    means, errors = gains.summary()
    if (freedom := len(gains.tested) - 1) < 1:
        return means, np.full(len(means), -np.inf), np.full(len(means), np.inf)
    below, above = special.stdtrit(freedom, [special.ndtr(luck), 1 - _ABOVE / _SHOWN])
    return means, means - below * errors, means + above * errors
