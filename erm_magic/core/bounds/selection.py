"""The failure probability that each of several alike candidates may spend."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from erm_magic.core.metrics.arrays import Array

MOST_CANDIDATES = 500
_DRAWS = 10_000


def max_t_log_delta(influences: Sequence[Array], delta: float) -> float:
    """Return ln δ′, such that bounds at δ′ each hold together with probability about 1 − δ.

    The candidates' errors are taken as Gaussian, with the correlations that the rows show. One
    whose rows show no spread counts as independent of the rest.
    """
    count = len(influences)
    matrix = np.stack(influences)
    gram = matrix @ matrix.T
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    # Rounding keeps the order of the rows, which moves the last bits, out of the result.
    correlation = np.round(gram / np.outer(norms, norms), 6)
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((_DRAWS, count)) @ root
    bonferroni = math.log(delta / count)
    if delta * _DRAWS < 20:
        return bonferroni
    largest = np.quantile(np.r_[draws.max(axis=1), -draws.min(axis=1)], 1 - delta)
    return float(np.clip(special.log_ndtr(-largest), bonferroni, math.log(delta)))
