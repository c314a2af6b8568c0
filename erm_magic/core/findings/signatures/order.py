"""Rows whose order matters: shuffled though in time, or cut into folds though sorted."""

import math

import numpy as np
from scipy.stats import rankdata

from erm_magic.core.findings.signatures.learners import ridge
from erm_magic.core.findings.signatures.table import Sign, Table, correlation
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions

# Neighbouring labels must correlate this well, by this many standard errors. Mild drift in a
# survey stays below it.
_ALIKE, _CLEAR, _CLEAR_IN_RESIDUALS, _FEWEST_ROWS, _MOST_ROWS = 0.5, 5.0, 3.5, 30, 20_000
# Labels that change no more often than this, for each class, are sorted.
_SORTED_CHANGES = 3
# A value in this share of the rows, all in one block, was sorted to one end.
_BLOCK = 0.1
# Some measurement must follow its neighbours nearly as well as the labels do, over this many rows.
# Labels that mostly step one way may be sorted within blocks, and then it must be plainly smooth.
_FEWEST_VALUES, _RUN, _SLACK, _ONE_WAY, _SMOOTH = 10, 2000, 0.1, 0.4, 0.9
# Sorted folds matter if a class's share differs by this much between the two sides.
_OTHER_SHARE = 0.25
_ANSWER = (
    "Then test on the latest rows: shuffle=False, or TimeSeriesSplit. If order does not matter, "
    "say %erm_watch on --time none."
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
    if not _features_follow(table, rows[:_RUN], alike) or _sorted_by_a_cause(table):
        return None
    cause = (
        f"Neighbouring rows have like labels (correlation {alike:.2f}), and the split put "
        "neighbours on both sides, so the score may be too good for later rows."
    )
    return Sign("non-iid-time", "warning", cause, f"Are the rows in time order? {_ANSWER}")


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


def _features_follow(table: Table, rows: Positions, alike: float) -> bool:
    """Whether a measurement runs as smoothly as the labels, so that a model can tell neighbours."""
    varied = [j for j, (values, _) in table.suspects.items() if len(values) >= _FEWEST_VALUES]
    ranks = (rankdata(np.nan_to_num(table.X[rows, j])) for j in varied if table.numeric[j])
    smoothest = max((correlation(x[1:], x[:-1]) for x in ranks), default=0.0)
    steps = np.diff(table.y[rows])
    one_way = abs(np.sign(steps[steps != 0]).mean()) > _ONE_WAY
    return smoothest >= (_SMOOTH if one_way else min(_SMOOTH, alike - _SLACK))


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
    steps = np.diff(rankdata(left))
    return (correlation(steps[1:], steps[:-1]) + 0.5) * math.sqrt(len(steps)) < _CLEAR_IN_RESIDUALS


def sorted_folds(table: Table) -> Sign | None:
    """Find unshuffled folds of rows that are sorted by their labels."""
    if not table.folded or table.dated or not table.whole or table.context.dated_by:
        return None
    test, train = table.test, table.train
    # A split that only trains on earlier rows is meant to look ahead.
    if test.max() - test.min() >= len(test) or train.max() < test.min() or len(test) < 5:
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
