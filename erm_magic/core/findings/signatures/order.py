"""Rows whose order matters: shuffled though in time, or cut into folds though sorted."""

import math
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from erm_magic.core.findings.signatures.learners import (
    FOLDS,
    apart,
    beats,
    nearest,
    ridge,
    squared_distances,
)
from erm_magic.core.findings.signatures.table import Sign, SimpleFit, Table, correlation
from erm_magic.core.records.columns import Floats, correlations
from erm_magic.core.records.rows import Positions

# Neighbouring labels must correlate this well, by this many standard errors. Mild drift in a
# survey stays below it.
_ALIKE, _CLEAR, _CLEAR_IN_RESIDUALS, _FEWEST_ROWS, _MOST_ROWS = 0.5, 5.0, 3.5, 30, 20_000
# Labels that change no more often than this, for each class, are sorted.
_SORTED_CHANGES = 3
# A value in this share of the rows, all in one block, was sorted to one end.
_BLOCK = 0.1
# Some measurement must change in half of the rows, and yet follow its neighbours fairly well, over
# this many rows. If it and the labels are plainly smooth, the rows are a series.
_FEWEST_VALUES, _MOVING, _RUN, _FAIRLY_SMOOTH, _SMOOTH = 10, 0.5, 2000, 0.8, 0.95
# So are they if a column has this correlation with the previous target, and is this share as far
# from 1 as with the row's own.
_LAGGED, _LAG_LEAVES = 0.95, 0.1
# Labels that mostly step one way may be sorted within blocks, so they need a plainly smooth one.
_ONE_WAY = 0.4
# Otherwise a row's own stretch must leave this share of the loss, by 3 standard errors. In tables
# that are merely listed by town, store or maker, it leaves half or more.
_OWN_STRETCH, _SURE = 0.4, 3.0
# No listing makes a measurement this smooth, and beside one that is, less of a gain will do.
_SEAMLESS, _OWN_IN_SERIES = 0.99, 0.7
# Sorted folds matter if a class's share differs by this much between the sides, on so many rows.
_OTHER_SHARE, _FEWEST_IN_FOLD = 0.25, 5
_ANSWER = (
    "Then test on the latest rows: shuffle=False, or TimeSeriesSplit. If order does not matter, "
    "run %erm_watch on --time none."
)


def shuffled_in_time(table: Table) -> Sign | None:
    """Find a split that mixes rows whose labels follow those of the rows before them."""
    if table.dated or table.grouped or "time" in table.context.settled or not table.interleaved:
        return None
    assert table.in_order is not None
    rows = table.in_order[:_MOST_ROWS]
    alike = _likeness(table, table.y[rows])
    if alike < _ALIKE or alike * math.sqrt(len(rows)) < _CLEAR:
        return None
    smoothest, lagged = _smoothest(table, rows[:_RUN]), _has_lag(table, rows[:_RUN])
    if not lagged and (smoothest < _least_smooth(table.y[rows]) or _sorted_by_a_cause(table)):
        return None
    cause = (
        f"Neighbouring rows have similar labels (correlation {alike:.2f}), and the split put "
        "neighbours on both sides, so the score may be too good for later rows."
    )
    sign = Sign("non-iid-time", "warning", cause, f"Are the rows in time order? {_ANSWER}")
    if lagged or min(alike, smoothest) >= _SMOOTH:
        return sign
    rival = _without_neighbours(table, _OWN_IN_SERIES if smoothest > _SEAMLESS else _OWN_STRETCH)
    return replace(sign, rival=rival) if rival else None


def _has_lag(table: Table, rows: Positions) -> bool:
    """Whether a column follows the previous row's target, on any scale, far better than its own."""
    if table.classes is not None:
        return False
    X, y = table.X[rows][:, list(table.suspects)], table.y[rows, None]
    previous, own = correlations(X[1:], y[:-1]), correlations(X, y)
    return bool(((previous > _LAGGED) & (1 - previous < _LAG_LEAVES * (1 - own))).any())


def _without_neighbours(table: Table, ratio: float) -> SimpleFit | None:
    """Return our best learner on other stretches of rows, if a row's own stretch helps it much."""
    assert table.in_order is not None
    stretch = np.argsort(table.in_order) * FOLDS // len(table.y)
    rival = apart(table, table.a, table.tested, stretch[table.a], stretch[table.b])
    A, B, targets = table.z(table.a), table.z(table.b), table.targets(table.a)
    near = targets[nearest(squared_distances(B, A), 3)].mean(axis=1)
    own = table.reference(table.tested, ridge(A, targets, B), near)
    return rival if beats(own.losses, rival.losses, ratio=ratio, errors=_SURE) else None


def _likeness(table: Table, y: Floats) -> float:
    """Return how well each label follows the one before, or 0 if the labels are merely sorted."""
    if table.classes is not None:
        changes = np.count_nonzero(np.diff(y))
        chance = float(((np.unique(y, return_counts=True)[1] / len(y)) ** 2).sum())
        if changes < _SORTED_CHANGES * len(table.classes):
            return 0.0
        return float(1 - changes / (len(y) - 1) / (1 - chance))
    values, counts = np.unique(y, return_counts=True)
    common = y == values[counts.argmax()]
    if common.mean() > _BLOCK and np.count_nonzero(np.diff(common)) <= 2:
        y = y[~common]
    if len(y) < _FEWEST_ROWS or _is_sorted(y):
        return 0.0
    ranks = rankdata(y)
    return correlation(ranks[1:], ranks[:-1])


def _smoothest(table: Table, rows: Positions) -> float:
    """Return how well a measurement follows its neighbours. One that stays put marks blocks."""
    varied = [j for j, (values, _) in table.suspects.items() if len(values) >= _FEWEST_VALUES]
    X = np.nan_to_num(table.X[rows][:, [j for j in varied if table.numeric[j]]])
    # A sorted column, such as the year, is a clock if the labels move while it stays put.
    ticks = np.mean(np.diff(table.y[rows]) != 0) > _MOVING and table.classes is None
    clocks = np.array([ticks and _is_sorted(x) for x in X.T], bool)
    moving = X[:, clocks | (np.mean(X[1:] != X[:-1], axis=0) > _MOVING)]
    return max((correlation(x[1:], x[:-1]) for x in map(rankdata, moving.T)), default=0.0)


def _least_smooth(y: Floats) -> float:
    steps = np.diff(y)
    return _SMOOTH if abs(np.sign(steps[steps != 0]).mean()) > _ONE_WAY else _FAIRLY_SMOOTH


def _sorted_by_a_cause(table: Table) -> bool:
    """Whether a feature sorts the rows, and neighbours are alike only as far as it explains."""
    assert table.in_order is not None
    rows = table.in_order[:: 1 + len(table.y) // _MOST_ROWS]
    if not any(table.numeric[j] and _is_sorted(table.X[rows, j]) for j in table.suspects):
        return False
    # Differences of the residuals lose a smooth effect of that feature; what is left of
    # independent noise has a correlation of -1/2 between neighbours.
    targets = table.targets(rows)
    left = (targets - ridge(table.z(table.a), table.targets(table.a), table.z(rows)))[:, 0]
    # A noisy feature makes the residuals rough too, so numeric targets get a say of their own.
    series = [left] if table.classes is not None else [left, targets[:, 0]]
    steps = [np.diff(rankdata(values)) for values in series]
    lasting = max(correlation(each[1:], each[:-1]) for each in steps)
    return (lasting + 0.5) * math.sqrt(len(rows)) < _CLEAR_IN_RESIDUALS


def sorted_folds(table: Table) -> Sign | None:
    """Find unshuffled folds of rows that are sorted by their labels."""
    test, train = table.test, table.train
    if table.dated or not table.whole or table.context.dated_by or len(test) < _FEWEST_IN_FOLD:
        return None
    # A split that only trains on earlier rows is meant to look ahead.
    block = table.folded and test.max() - test.min() < len(test) and train.max() > test.min()
    if not (block or table.last_block):
        return None
    if table.classes is None:
        found = _is_sorted(table.y)
    else:
        shares = table.targets(test).mean(axis=0) - table.targets(table.a).mean(axis=0)
        few = np.count_nonzero(np.diff(table.y)) < _SORTED_CHANGES * len(table.classes)
        found = bool(few and np.abs(shares).max() > _OTHER_SHARE)
    cause = (
        "The rows are sorted by their labels and the folds are not shuffled, so each fold is "
        "scored on labels unlike those that it trained on, and the score is likely too poor."
    )
    return Sign("shift", "warning", cause, "Pass shuffle=True to the splitter.") if found else None


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(steps.any() and (steps.min() >= 0 or steps.max() <= 0))
