"""Bounds on the error rate of every model in an infinite class, from its growth function.

A growth function gives the logarithm of the number of ways in which the class can label N rows.
"""

import bisect
import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from erm_magic.core.bounds.tails import log_choose, lower_tail

Growth = Callable[[int], float]
# Ghost rows per real row. It is fixed: tuning it on the observed errors would void the theorem.
GHOSTS = 4
_STEPS = 50
_NEGLIGIBLE = -50


def _log_subsets(size: int, most: int) -> float:
    """Return ln Σ C(size, i) over i ≤ most; past half the size, its bound size·ln 2."""
    if most > size // 2 + 5 * math.isqrt(size):
        return size * math.log(2)
    return float(np.logaddexp.reduce(log_choose(size, lower_tail(min(most, size)))))


def vc_growth(vc_dim: int) -> Growth:
    """Return Sauer's bound."""
    return lambda size: _log_subsets(size, vc_dim)


def linear_growth(features: int, classes: int) -> Growth:
    """Return Cover's count of half-spaces, once for each pair of classes."""
    pairs = classes * (classes - 1) // 2
    return lambda size: pairs * (math.log(2) + _log_subsets(size - 1, features))


def tree_growth(splits: int, features: int, classes: int, *, missing: bool = False) -> Growth:
    """Return the count of shapes, splits and leaf labels, with a charge for the tree's size."""
    shapes = float(log_choose(2 * splits, splits)) - math.log(splits + 1)
    fixed = shapes + (splits + 1) * math.log(classes) + math.log((splits + 1) * (splits + 2))
    return lambda size: fixed + splits * math.log((1 + missing) * features * (size + 1))


def _spendable(n: int, growth: Growth, log_delta: float) -> float:
    return log_delta - math.log(4) - growth((1 + GHOSTS) * n)


def _log_hypergeometric_cdf(k: int, n: int, marked: int) -> float:
    """Return ln P(at most k of the marked rows fall among the n real ones)."""
    size = (1 + GHOSTS) * n
    if marked - k > size - n:
        return -math.inf
    i = lower_tail(k)
    # Going down from k, each term is at most this share of the last, so few of them matter.
    ratio = k * (size - n - marked + k) / ((marked - k + 1) * (n - k + 1))
    if 0 < ratio < 1:
        i = i[-2 - int(_NEGLIGIBLE / math.log(ratio)) :]
    i = i[marked - i <= size - n]
    terms = log_choose(marked, i) + log_choose(size - marked, n - i) - log_choose(size, n)
    return float(np.logaddexp.reduce(terms))


def hypergeometric(k: int, n: int, growth: Growth, log_delta: float) -> float:
    """Return the bound of Leboeuf, LeBlanc and Marchand after ``k`` errors in ``n`` rows.

    >>> hypergeometric(50, 1000, vc_growth(10), math.log(0.05))
    0.1905
    """
    if k >= n:
        return 1.0
    level = _spendable(n, growth, log_delta)
    # The first count of ghost errors that is too unlikely; fewer than expected never are.
    ghosts = bisect.bisect_left(
        range(GHOSTS * n + 1),
        True,
        lo=GHOSTS * k,
        key=lambda extra: _log_hypergeometric_cdf(k, n, k + extra) <= level,
    )
    return max(1, ghosts - 1) / (GHOSTS * n)


def certifies(k: int, n: int, growth: Growth, log_delta: float, target: float) -> bool:
    """Whether `hypergeometric` is at most ``target``, without searching for its value."""
    ghosts = math.floor(target * GHOSTS * n + 1e-9)
    if k >= n * target or not ghosts:
        return False
    return _log_hypergeometric_cdf(k, n, k + ghosts + 1) <= _spendable(n, growth, log_delta)


def uniform_deviation(n: int, growth: Growth, log_delta: float) -> float:
    """Return a bound on every model's two-sided gap.

    The hypergeometric bound rises with the errors, so a grid bounds its slack at every count.
    Both bounds here are numbers fixed before sampling, so taking the smaller is free.
    """
    textbook = vc_deviation(n, growth, log_delta)
    if textbook < 4 / _STEPS:  # The grid's coarseness would cost what it gains.
        return textbook
    grid = sorted({n * step // _STEPS for step in range(_STEPS + 1)})
    half = log_delta - math.log(2)
    return min(textbook, max(hypergeometric(b, n, growth, half) - a / n for a, b in pairwise(grid)))


def vc_deviation(n: int, growth: Growth, log_delta: float) -> float:
    """Return Vapnik and Chervonenkis's bound on every model's two-sided gap."""
    return math.sqrt(8 * (math.log(4) + growth(2 * n) - log_delta) / n)
