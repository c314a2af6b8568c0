"""Bounds on a forest's error rate from what each tree does on the rows outside its bag."""

import math
from dataclasses import dataclass

import numpy as np

from erm_magic.core.bounds.tails import averaged_kl, kl
from erm_magic.core.metrics.arrays import Array


@dataclass(frozen=True)
class OutOfBag:
    """The mean loss of trees and of pairs of trees, and the fewest rows that any of them has."""

    gibbs: float
    tandem: float
    tree_rows: float
    pair_rows: float


def out_of_bag(losses: Array, outside: Array) -> OutOfBag:
    """Summarize a row of losses per tree, which are 0 where ``outside`` is 0."""
    shared = outside @ outside.T
    if not shared.min():
        return OutOfBag(1.0, 1.0, 0, 0)
    gibbs = np.mean(losses.sum(axis=1) / shared.diagonal())
    tandem = np.mean(losses @ losses.T / shared)
    return OutOfBag(float(gibbs), float(tandem), int(shared.diagonal().min()), int(shared.min()))


def combined(bags: OutOfBag, log_delta: float) -> float:
    """Return the better of the first-order and the tandem bound, each at δ/2."""
    half = log_delta - math.log(2)
    first = 2 * averaged_kl(bags.gibbs, bags.tree_rows, half)
    return min(first, 4 * averaged_kl(bags.tandem, bags.pair_rows, half), 1.0)


def _pac_bayes(mean: float, n: float, log_delta: float) -> float:
    return kl(mean, n, log_delta - math.log(2 * math.sqrt(n)))


def first_order(bags: OutOfBag, log_delta: float) -> float:
    """Return the PAC-Bayes bound from single trees, as Masegosa and others give it."""
    return min(2 * _pac_bayes(bags.gibbs, bags.tree_rows, log_delta), 1.0)


def tandem(bags: OutOfBag, log_delta: float) -> float:
    """Return the PAC-Bayes bound from pairs of trees, as Masegosa and others give it."""
    return min(4 * _pac_bayes(bags.tandem, bags.pair_rows, log_delta), 1.0)
