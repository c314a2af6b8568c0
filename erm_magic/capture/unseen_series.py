"""Labels that are plainly a series, though nothing shows their dates or the model's inputs."""

import numpy as np

from erm_magic.core.metrics.arrays import Array

# Independent labels never follow their neighbours this well, from this many rows on. The first
# rows are enough to tell.
_ALIKE, _FEWEST_ROWS, _MOST_READ = 0.8, 30, 2000
# Rows that were sorted by their labels, or within blocks, step one way more often than this.
_ONE_WAY = 0.5


def is_series(labels: Array) -> bool:
    """Whether each measurement is close to the one before, and not because they were sorted.

    >>> steps = np.random.default_rng(0).normal(size=100)
    >>> is_series(steps.cumsum()), is_series(steps), is_series(np.sort(steps))
    (True, False, False)
    """
    if labels.ndim > 1 or labels.dtype.kind not in "iuf" or len(labels) < _FEWEST_ROWS:
        return False
    y = labels[:_MOST_READ].astype(float)
    moves = np.sign(np.diff(y))
    if np.count_nonzero(moves) < len(y) / 2 or not abs(moves[moves != 0].mean()) < _ONE_WAY:
        return False
    ranks = np.searchsorted(np.sort(y), y)
    return bool(np.corrcoef(ranks[1:], ranks[:-1])[0, 1] > _ALIKE)
