"""Coverage by exact enumeration of every possible sample."""

import itertools
import math

import numpy as np
from scipy import stats

from erm_magic.core.bounds import tails
from erm_magic.core.bounds.gaffke import gaffke

LOG_DELTA = math.log(0.05)


def _moments(values, counts):
    mean = np.average(values, weights=counts)
    return mean, np.average((values - mean) ** 2, weights=counts)


METHODS = {
    "gaffke": gaffke,
    "kl": lambda v, c, ld: tails.kl(_moments(v, c)[0], c.sum(), ld),
    "hoeffding": lambda v, c, ld: tails.hoeffding(_moments(v, c)[0], c.sum(), ld),
    "empirical-bernstein": lambda v, c, ld: tails.empirical_bernstein(*_moments(v, c), c.sum(), ld),
}


def binomial(method, n):
    """Return the least coverage on 0-1 losses over all error rates.

    Coverage drops each time the rate passes a bound, so the least is found just above one.
    """
    if method == "clopper-pearson":
        bounds = [tails.clopper_pearson(k, n, LOG_DELTA) for k in range(n + 1)]
    else:
        samples = (np.array([n - k, k]) for k in range(n + 1))
        bounds = [METHODS[method](np.array([0.0, 1.0]), counts, LOG_DELTA) for counts in samples]
    bounds = np.array(bounds)
    assert (np.diff(bounds) >= 0).all()
    return 1 - stats.binom.cdf(np.arange(n + 1), n, bounds)[bounds < 1].max()


def _three_counts(n):
    return np.array([(n - b - c, b, c) for b in range(n + 1) for c in range(n + 1 - b)])


def _three_laws():
    shares = np.r_[np.geomspace(1e-3, 0.05, 20), np.linspace(0.06, 0.98, 47)]
    pairs = np.array([pair for pair in itertools.product(shares, shares) if sum(pair) < 0.9999])
    return np.c_[1 - pairs.sum(axis=1), pairs]


def _least(counts, covered):
    laws = _three_laws()
    mass = stats.multinomial.pmf(counts[None], counts[0].sum(), laws[:, None])
    return float((mass * covered(laws)).sum(axis=1).min())


def three_point(method, n, middle):
    """Return the least coverage over some 3,000 laws on the losses 0, ``middle`` and 1."""
    values, counts = np.array([0, middle, 1]), _three_counts(n)
    bounds = np.array([METHODS[method](values, sample, LOG_DELTA) for sample in counts])
    return _least(counts, lambda laws: bounds >= (laws @ values)[:, None])


def f1(n):
    """Return the least coverage of F1's lower bound, over laws of true negative, error and hit."""
    counts = _three_counts(n)
    jaccard = np.array([1 - tails.clopper_pearson(e, e + h, LOG_DELTA) for _, e, h in counts])
    bounds = 2 * jaccard / (1 + jaccard)
    return _least(counts, lambda p: bounds <= (2 * p[:, 2] / (2 * p[:, 2] + p[:, 1]))[:, None])
