"""Encodings that only rise with the mean target: ranks of categories, and weights of evidence."""

import numpy as np
from scipy.stats import rankdata

from erm_magic.core.findings.signatures.table import Table, correlation, group_means
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions

# A column is looked into if its values follow their mean targets this well in rank.
_FOLLOWS = 0.75
# The training means alone must break the pattern this often, and for this share of the values.
# A strong honest feature keeps it on both, or breaks it about as often on both.
_FEWEST_BREAKS, _SHARE_BROKEN = 10, 0.2
# Sorted means of noisy labels lie unevenly, and those of a designed grid do not.
_UNEVEN = 0.7
_TIED = 1e-9


def follows_means(codes: Positions, values: Floats, y: Floats) -> bool:
    """Whether a column's sorted values rise or fall with their mean targets, more or less."""
    if len(values) < 2 * _FEWEST_BREAKS or len(values) > len(y) / 2:
        return False
    means = group_means(codes, y, len(values))[1]
    return abs(correlation(np.arange(len(values)), rankdata(means))) > _FOLLOWS


def is_ranked(table: Table, codes: Positions, values: Floats, y: Floats) -> bool:
    """Whether the sorted values are in the order of the means of all rows, and not of training."""
    steps = []
    for rows in (slice(None), table.train):
        means = group_means(codes[rows], y[rows], len(values))[1][np.isfinite(values)]
        steps.append(np.diff(means[np.isfinite(means)]) / y.std())
    pooled, trained = (np.sign(steps[0].sum()) * each for each in steps)
    enough = max(_FEWEST_BREAKS, _SHARE_BROKEN * np.count_nonzero(pooled > _TIED))
    if pooled.min() < -_TIED or pooled.std() < _UNEVEN * pooled.mean():
        return False
    return bool(np.count_nonzero(trained < -_TIED) >= enough)


def is_counted(table: Table, codes: Positions, x: Floats, y: Floats) -> bool:
    """Whether categories with the same class counts over all rows, and only so, share a value."""
    count = codes.max() + 1
    values = np.full(count, np.nan)
    values[codes] = x
    breaks = []
    for rows in (slice(None), table.train):
        sizes, sums = (np.bincount(codes[rows], weights, count) for weights in (None, y[rows]))
        order = np.lexsort((values, sums, sizes))
        order = order[(sizes[order] > 0) & np.isfinite(values[order])]
        alike = (np.diff(sizes[order]) == 0) & (np.diff(sums[order]) == 0)
        breaks.append(np.count_nonzero(alike & (np.abs(np.diff(values[order])) > _TIED)))
    return bool(breaks[0] == 0 and breaks[1] >= _FEWEST_BREAKS)
