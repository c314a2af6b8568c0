"""Gaffke's bound on the mean of losses in [0, 1], by a contour integral.

Append a 1 to the sample; the bound is the 1 − δ quantile of its mean under flat Dirichlet
weights. That mean exceeds u when Σ Gᵢ(xᵢ − u) > 0 for independent exponential Gᵢ, whose Laplace
transform is a product; inverting it along the vertical line through its saddle point gives
the tail to a small relative error, however small δ is.
"""

import functools
import math

import numpy as np
from scipy import optimize, special

from erm_magic.core.bounds.tails import clopper_pearson
from erm_magic.core.metrics.arrays import Array

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)
_RADIANS_PER_PANEL = 6
_NEGLIGIBLE = -30
_TOP = 1 - 1e-12
_MOST_VALUES = 1000
_BINS_PER_DEVIATION = 32


def condense(losses: Array) -> tuple[Array, Array]:
    """Return the distinct values and their counts.

    In a large sample, the values in each narrow bin become two that keep its first three
    moments. This moves the bound by less than 1e-9.
    """
    values, counts = np.unique(losses, return_counts=True)
    if len(values) <= _MOST_VALUES:
        return values, counts
    mean = counts @ values / len(losses)
    width = math.sqrt(counts @ (values - mean) ** 2 / len(losses)) / _BINS_PER_DEVIATION
    starts = np.flatnonzero(np.diff(np.floor((values - mean) / (width or 1)), prepend=-np.inf))
    mass = np.add.reduceat(counts, starts)
    centres = np.add.reduceat(counts * values, starts) / mass
    offsets = values - np.repeat(centres, np.diff(starts, append=len(values)))
    squares = counts * offsets**2
    variance = np.add.reduceat(squares, starts) / mass
    lean = np.add.reduceat(squares * offsets, starts) / mass / np.maximum(2 * variance, 1e-300)
    spread = np.sqrt(variance + lean**2)
    upper_share = (1 - lean / np.maximum(spread, 1e-300)) / 2
    points = np.r_[centres + lean - spread, centres + lean + spread]
    return np.clip(points, 0, 1), np.r_[mass * (1 - upper_share), mass * upper_share]


def gaffke(values: Array, counts: Array, log_delta: float) -> float:
    """Return the upper bound for losses that take ``values`` with the given ``counts``.

    >>> round(gaffke(np.array([0, 0.1, 1]), np.array([90, 8, 2]), math.log(0.05)), 4)
    0.0695
    """
    n, below = round(counts.sum()), (values < _TOP) & (counts > 0)
    if not below.any():
        return 1.0
    values, counts = values[below], counts[below]
    least, at_top = float(values.min()), n - round(counts.sum())
    if least == values.max():
        return least + (1 - least) * clopper_pearson(at_top, n, log_delta)
    values, counts = np.append(values, 1.0), np.append(counts, at_top + 1.0)

    @functools.cache
    def excess(u: float) -> float:
        return _log_tail(values - u, counts) - log_delta

    guess, step = _first_guess(values, counts, log_delta)
    low = high = min(guess, _TOP)
    while excess(high) > 0:
        if high == _TOP:
            return 1.0
        low, high, step = high, min(high + step, _TOP), 4 * step
    while excess(low) <= 0 and low - least > 1e-15:
        high, low, step = low, max(low - step, (low + least) / 2), 4 * step
    if excess(low) <= 0:
        return low
    return float(optimize.brentq(excess, low, high, xtol=1e-14, rtol=1e-11))


def _first_guess(values: Array, counts: Array, log_delta: float) -> tuple[float, float]:
    """Return the quantile of the Beta law with the same two moments, and a step from there."""
    total, least = counts.sum(), values.min()
    scaled = (values - least) / (1 - least)
    mean = counts @ scaled / total
    variance = counts @ (scaled - mean) ** 2 / total / (total + 1)
    size = mean * (1 - mean) / variance - 1
    tail = math.exp(max(log_delta, _NEGLIGIBLE))
    quantile = special.betainccinv(mean * size, (1 - mean) * size, tail)
    return float(least + (1 - least) * quantile), float((1 - least) * math.sqrt(variance) / 20)


def _log_tail(offsets: Array, counts: Array) -> float:
    """Return ln P(Σ Gⱼ·offsetⱼ > 0) for independent Gⱼ ~ Gamma(countⱼ)."""
    pole = 1 / offsets.max()
    saddle = optimize.brentq(
        lambda s: s * (counts @ (offsets / (1 - s * offsets))) - 1, 0, pole * (1 - 1e-15), rtol=1e-6
    )
    height = -counts @ np.log1p(-saddle * offsets) - math.log(saddle)
    # Relative to the saddle, the transform is Π(1 − i·t·rate)^(−count); 1/s is one more factor.
    rates = np.append(offsets / (1 - saddle * offsets), -1 / saddle)
    counts = np.append(counts, 1.0)

    def polar(t: Array) -> tuple[Array, Array]:
        products = np.multiply.outer(t, rates)
        return -0.5 * np.log1p(products**2) @ counts, np.arctan(products) @ counts

    width = 1 / math.sqrt(counts @ rates**2)
    edges, phase = [0.0], 0.0
    while True:
        end = 2 * edges[-1] or width
        size, turned = map(float, polar(np.array(end)))
        pieces = 1 + int(abs(turned - phase) / _RADIANS_PER_PANEL)
        edges.extend(np.linspace(edges[-1], end, pieces + 1)[1:].tolist())
        phase = turned
        if size + math.log(end / width) < _NEGLIGIBLE:
            break
    halves = np.diff(edges)[:, None] / 2
    sizes, phases = polar(np.array(edges[:-1])[:, None] + halves * (1 + _NODES))
    integral = np.sum(halves * _NODE_WEIGHTS * np.exp(sizes) * np.cos(phases))
    return float(height + math.log(integral / math.pi))
