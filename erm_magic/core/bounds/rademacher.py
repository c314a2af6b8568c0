"""The Rademacher complexity of a class, from its losses on the sample."""

import math

import numpy as np

from erm_magic.core.metrics.arrays import Array

_MOST_PRODUCTS = 4e9
_CELLS_AT_ONCE = 4_000_000


def complexity(losses: Array, log_delta: float) -> tuple[float, float]:
    """Return an estimate for losses in [0, 1], and a margin that it exceeds with probability δ.

    Taking each row's mid-range from its losses leaves the expectation as it is, and then one
    sign moves the maximum by at most that row's spread over n. McDiarmid's inequality gives the
    margin.
    """
    n, models = losses.shape
    # Sorting first makes the result independent of the order of the rows.
    rows = np.ascontiguousarray(losses)
    rows = rows[np.argsort(rows.view(f"V{rows.itemsize * models}").ravel())]
    least, most = rows.min(axis=1), rows.max(axis=1)
    rows -= ((least + most) / 2)[:, None]
    draws = int(np.clip(_MOST_PRODUCTS / (n * (models + 100)), 16, 2000))
    rng, total = np.random.default_rng(0), 0.0
    for batch in np.array_split(np.arange(draws), 1 + draws * max(n, models) // _CELLS_AT_ONCE):
        signs = rng.integers(2, size=(len(batch), n), dtype=np.int8) * 2.0 - 1
        total += float((signs @ rows).max(axis=1).sum())
    margin = math.sqrt(-log_delta * float(np.sum((most - least) ** 2)) / (2 * draws)) / n
    return total / (draws * n), margin


def deviation(rademacher: float, n: int, log_delta: float) -> float:
    """Return how far any model's risk may exceed its empirical risk."""
    return 2 * rademacher + 3 * math.sqrt((math.log(2) - log_delta) / (2 * n))
