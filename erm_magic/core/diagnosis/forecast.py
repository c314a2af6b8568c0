"""Where a learning curve goes: a posterior over curves that level off.

A few noisy points fit very different limits equally well, so a least-squares power law is
unstable. The training loss and the reference floor say which limits are plausible.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.records.columns import Floats

DRAWS = 1000
_CANDIDATES = 4000
# Student's t with so few degrees of freedom lets one odd point, or one odd learner, pass.
_FREEDOM = 4


@dataclass(frozen=True, eq=False)
class Forecast:
    """Equally likely curves ``1 - share + share * ((k/m + lag) / (1 + lag)) ** -rate``.

    Each gives the risk at k rows as a multiple of the risk at m, the largest size measured.
    """

    share: Floats
    rate: Floats
    lag: Floats

    def at(self, ratios: Floats) -> Floats:
        """Return the multiples, by curve and ratio k/m."""
        share, rate, lag = (values[:, None] for values in (self.share, self.rate, self.lag))
        return np.asarray(1 - share + share * (np.maximum(ratios + lag, 0.01) / (1 + lag)) ** -rate)


def forecast(sizes: Floats, losses: Losses, floor: float, *, fixed_class: bool) -> Forecast:
    """Return the curves that fit the losses at two or more sizes.

    ``fixed_class`` says that the learner's number of parameters does not grow with the rows.
    """
    test, train = losses.test.mean(axis=0), losses.train.mean(axis=0)
    if (last := test[-1]) <= 0:
        return Forecast(*np.zeros((3, DRAWS)))
    test, ratios = np.maximum(test, 0.01 * last), sizes / sizes[-1]
    # Before a peak, as where features outnumber rows, the curve follows another law.
    start = min(int(np.argmax(test)), max(len(sizes) - 4, 0))
    shape = ratios[start:], test[start:] / last, train[start:] / last
    curves, weights = _prior(*shape, floor / last, fixed_class)
    seen, contrast = np.log(test[start:-1] / last), np.diag(1 / test)[:, start:-1]
    contrast[-1] = -1 / last
    # Subsets of one sample vary less than fresh samples, and no family is exact far from m.
    noise = 2 * losses.covariance(contrast) + np.diag((0.15 * seen) ** 2 + 0.01**2)
    errors = np.log(np.maximum(curves.at(ratios[start:-1]), 0.01)) - seen
    distances = (errors @ np.linalg.inv(noise) * errors).sum(axis=1)
    weights = weights * (1 + distances / _FREEDOM) ** (-(_FREEDOM + len(seen)) / 2)
    kept = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(DRAWS) + 0.5) / DRAWS)
    return Forecast(curves.share[kept], curves.rate[kept], curves.lag[kept])


def _prior(
    ratios: Floats, test: Floats, train: Floats, floor: float, fixed_class: bool
) -> tuple[Forecast, Floats]:
    """Return candidate curves of three kinds and their weights, for losses relative to the last."""
    rng, n = np.random.default_rng(0), _CANDIDATES
    fitted, floor = np.clip([train[-1], floor], 0, 1)
    # In a fixed class, test and training loss meet at about their geometric mean, at rate 1/k.
    # A penalty that fades with the rows shows as a falling training loss, with further to go.
    fading = max(-np.polyfit(np.log(ratios), train, 1)[0], 0) * rng.uniform(0, 4, n)
    half_gap = np.clip(1 - np.sqrt(fitted) + fading, 0.005, 0.7)
    fixed = expit(logit(half_gap) + 0.35 * rng.standard_t(_FREEDOM, n))
    # A class that grows with the rows keeps its gap, and up to half of that stays above the floor.
    kept = floor * rng.uniform(1, 2 / (1 + fitted), n) * rng.lognormal(0, 0.12, n)
    growing = np.maximum(1 - kept, rng.uniform(0, 0.05, n))
    neither = rng.uniform(-0.05, 1 - 0.6 * floor, n)
    rates = np.append(rng.lognormal(0, 0.2, n), np.exp(rng.uniform(np.log(0.15), np.log(2), 2 * n)))
    lags = rng.choice([-0.9 * ratios[0], -0.5 * ratios[0], 0, 0, 0.1, 0.3, 1, 3], 3 * n)
    # The two kinds differ in how fast the gap closes, which is measured far better than curvature.
    closing = -np.polyfit(np.log(ratios), np.log(np.maximum(test - train, 0.01)), 1)[0]
    is_fixed = 0.95 if fixed_class else 0.9 if fitted > 0.95 else expit((closing - 0.45) / 0.1)
    weights = np.repeat([is_fixed, 1 - is_fixed, 0.1], n)
    return Forecast(np.concatenate([fixed, growing, neither]), rates, lags), weights
