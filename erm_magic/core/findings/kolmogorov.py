"""How unlike two samples are, without the cost of SciPy's p-value."""

import numpy as np

from erm_magic.core.metrics.arrays import Array


def kolmogorov_distance(first: Array, second: Array) -> float:
    """Return the largest difference between the two samples' distribution functions.

    >>> kolmogorov_distance(np.array([1, 2, 3, 4]), np.array([3, 4, 5, 6]))
    0.5
    """
    both = np.concatenate([first, second])
    one, other = (np.searchsorted(np.sort(a), both, "right") / len(a) for a in (first, second))
    return float(np.abs(one - other).max())
