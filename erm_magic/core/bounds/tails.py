"""Upper bounds on the mean of independent losses in [0, 1]."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special

from erm_magic.core.metrics.arrays import Array

# Below this, SciPy's inverse of the Beta tail loses digits.
SMALLEST_LOG_DELTA = math.log(1e-100)
NEARLY_ONE = 1 - 1e-15


def log_choose(n: Any, k: Any) -> Any:
    """Return the logarithm of the binomial coefficient."""
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


def lower_tail(k: int) -> Array:
    """Return the counts up to ``k`` that carry all the mass of a lower tail that ends there."""
    return np.arange(max(0, k - 60 - 10 * math.isqrt(k)), k + 1, dtype=float)


def log_binomial_cdf(k: int, n: int, p: float) -> float:
    """Return ln P(Binomial(n, p) ≤ k), without underflow."""
    if k >= n:
        return 0.0
    if (cdf := special.betaincc(k + 1, n - k, p)) > 1e-100:
        return math.log(cdf)
    i = lower_tail(k)
    terms = log_choose(n, i) + special.xlogy(i, p) + special.xlog1py(n - i, -p)
    return float(np.logaddexp.reduce(terms))


def _crossing(excess: Callable[[float], float], start: float) -> float:
    """Return where a falling function of a probability reaches zero, or 1 if it never does."""
    if start >= NEARLY_ONE or excess(NEARLY_ONE) >= 0:
        return 1.0
    return float(optimize.brentq(excess, start, NEARLY_ONE, xtol=1e-300, maxiter=500))


def clopper_pearson(k: int, n: int, log_delta: float) -> float:
    """Return the exact upper bound on an error rate after ``k`` errors in ``n`` rows.

    >>> round(clopper_pearson(5, 100, math.log(0.05)), 4)
    0.1023
    """
    if k >= n:
        return 1.0
    if log_delta > SMALLEST_LOG_DELTA:
        return float(special.betainccinv(k + 1, n - k, math.exp(log_delta)))
    return _crossing(lambda p: log_binomial_cdf(k, n, p) - log_delta, k / n)


def kl(mean: float, n: float, log_delta: float) -> float:
    """Return the largest p with n·KL(mean ‖ p) ≤ ln(1/δ): Chernoff's bound, inverted."""
    if mean <= 0:
        return -math.expm1(log_delta / n)

    def excess(p: float) -> float:
        divergence = special.rel_entr(mean, p) + special.rel_entr(1 - mean, 1 - p)
        return float(-log_delta / n - divergence)

    return _crossing(excess, mean)


def hoeffding(mean: float, n: int, log_delta: float) -> float:
    """Return Hoeffding's bound.

    >>> round(hoeffding(0, 1000, math.log(0.05 / 1000)), 4)
    0.0704
    """
    return min(1.0, mean + math.sqrt(-log_delta / (2 * n)))


def realizable(mean: float, n: int, log_delta: float) -> float:
    """Return ln(1/δ)/n, which holds after no loss at all."""
    return 1.0 if mean else min(1.0, -log_delta / n)


def empirical_bernstein(mean: float, variance: float, n: int, log_delta: float) -> float:
    """Return Maurer and Pontil's bound; ``variance`` is the mean squared deviation."""
    if n < 2:
        return 1.0
    rate = (math.log(2) - log_delta) / (n - 1)
    return min(1.0, mean + math.sqrt(2 * variance * rate) + 7 * rate / 3)


def averaged_kl(mean: float, n: float, log_delta: float) -> float:
    """Bound the average of several true means, each observed on ``n`` rows or more.

    The samples may overlap in any way, which costs one nat (the averaging lemma in
    docs/proofs.md).
    """
    return kl(mean, n, log_delta - 1)


def adaptive_log_delta(n: int, look: int, delta: float) -> float:
    """Return what a look at a test set may spend if its model reacts to earlier error counts."""
    return math.log(delta) - math.log(look * (look + 1)) - (look - 1) * math.log(n + 1)
