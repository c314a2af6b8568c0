"""Columns that were scaled or filled by hand: on all rows, by label, or on one side only."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.findings.kolmogorov import kolmogorov_distance
from erm_magic.core.findings.signatures.table import ROUNDING, Sign, Table
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions

# A measurement has this many values, and a value that fills its gaps this many rows.
_FEWEST_VALUES, _FEWEST_FILLED = 10, 5
# Sums over many rows in single precision are this far off.
_SUMMED = 1e-5
# The training rows of a column that was standardised on all rows are this near to 0 and 1.
_NEAR = 0.5
# Among fewer columns, a range of 0 to 1 may be their nature.
_FEWEST_SPANNING = 3
# A filled value is this many times as common as the next, and other classes have it this rarely.
# A median is a value that the column takes anyway, so it must stand out more.
_LEAD_OF_MEAN, _LEAD_OF_MEDIAN, _ELSEWHERE, _MOST_CLASSES = 1.5, 3, 0.2, 20
# Two sides differ in a column if their distributions are this far apart (Kolmogorov's distance),
# and its centre or its spread is off by these factors. Drift seldom does that to most columns.
_APART, _MOVED, _WIDER, _SOME, _MOST, _FEWEST_SCORED = 0.4, 3, 5, 1 / 3, 0.8, 20
# A column with more levels than this has a scale. A smaller move than this is not looked into, and
# so many rows show where a series ends.
_FEWEST_LEVELS, _NUDGED, _ENDS = 4, 0.5, 5
# In a shuffled split, chance gives a distance of this many standard units once in 10¹⁰ columns.
_BEYOND_CHANCE = 3.5
# After any other split, one column must be this much wider, and its values all but disjoint.
_FAR_WIDER, _DISJOINT = 50, 0.95
# A sample of standardised rows has a mean and a deviation this close to 0 and 1.
_STANDARD = 0.1
_SMALL = "It used no labels, so the effect is usually small."
_FIX = "Take it from the training rows, or use a Pipeline."


def scaled_on_all(table: Table) -> Sign | None:
    """Find columns that are standardised, or span 0 to 1, only thanks to the scored rows."""
    mean, spread = table.moments
    near = np.flatnonzero((np.abs(mean) < _NEAR) & (np.abs(spread - 1) < _NEAR)).tolist()
    # A balanced design of a few levels is centred by construction.
    varied = [
        j for j in near if j in table.suspects and len(table.suspects[j][0]) >= _FEWEST_LEVELS
    ]
    if any(_is_standardised(table, j) for j in varied):
        found = [j for j in near if _is_standardised(table, j)]
        return _unsupervised(table, found, "standardised with the mean")
    varied = [
        j
        for j, (v, _) in table.suspects.items()
        if len(v) > _FEWEST_VALUES and 0 <= v[0] < v[-1] <= 1
    ]
    spanning = len(varied) >= _FEWEST_SPANNING and all(_spans(table.X[:, j]) for j in varied)
    if spanning and not all(_spans(table.X[table.train, j]) for j in varied):
        return _unsupervised(table, varied, "scaled to the range")
    return None


def _is_standardised(table: Table, j: int) -> bool:
    x, n = table.X[:, j], len(table.y)
    if not abs(x.sum()) < ROUNDING * n or abs(x[table.train].mean()) <= 10 * ROUNDING:
        return False
    return bool(min(abs(x @ x / n - 1), abs(x @ x / (n - 1) - 1)) < _SUMMED)


def _spans(x: Floats) -> bool:
    return bool(x.min() == 0 and abs(x.max() - 1) < ROUNDING / 10)


def filled_on_all(table: Table) -> Sign | None:
    """Find a repeated value that is the mean of all rows, and not of the training rows."""
    for j, (values, counts) in table.suspects.items():
        repeated = values[counts >= _FEWEST_FILLED]
        repeated = repeated[repeated.round(2) != repeated]
        if table.numeric[j] and len(values) >= _FEWEST_VALUES and len(repeated):
            x, tolerance = table.X[:, j], 0.1 * ROUNDING * table.moments[1][j]
            moved = abs(x.mean() - x[table.train].mean()) > 10 * tolerance
            if moved and np.abs(repeated - x.mean()).min() < tolerance:
                return _unsupervised(table, [j], "filled with the mean")
    return None


def _unsupervised(table: Table, columns: list[int], how: str) -> Sign:
    which = f"{len(columns):,} columns were" if columns[1:] else f"{table.name(columns[0])} was"
    cause = f"{which} {how} of all rows, the scored ones included. {_SMALL}"
    return Sign("preprocessing-leak", "note", cause, _FIX)


def filled_by_label(table: Table) -> Sign | None:
    """Find a column whose commonest value, in two classes or more, is that class's own average."""
    if table.classes is None or len(table.classes) > _MOST_CLASSES:
        return None
    for j, (values, counts) in table.suspects.items():
        if not table.numeric[j] or len(values) < _FEWEST_VALUES or counts.max() < _FEWEST_FILLED:
            continue
        fills = {_fill(table, j, label) for label in table.classes} - {None}
        if len(fills) >= 2:
            filled = np.isin(table.X[table.test, j], np.array(list(fills)))
            cause = (
                f"Gaps in {table.name(j)} were filled with the average of the row's own class, so "
                f"the filled value names the label of {filled.mean():.0%} of the scored rows."
            )
            return Sign(
                "target-leak",
                "invalid",
                cause,
                "Fill all classes alike, from the training rows.",
                mended="On the rows that had no gap",
                fair=np.flatnonzero(~filled),
            )
    return None


def _fill(table: Table, j: int, label: float) -> float | None:
    """Return the value that filled a class's gaps, if scored rows have it."""
    x, own = table.X[table.ab, j], table.y[table.ab] == label
    values, counts = np.unique(x[own], return_counts=True)
    if len(values) < _FEWEST_VALUES or counts.max() < _FEWEST_FILLED or own.all():
        return None
    # The ends of a range are often common by nature, as a zero is, and are no average.
    values, counts = values[1:-1], counts[1:-1]
    value, (second, first) = values[counts.argmax()], np.sort(counts)[-2:]
    if first < max(_LEAD_OF_MEAN * second, _FEWEST_FILLED):
        return None
    scored = (x[len(table.a) :][own[len(table.a) :]] == value).any()
    if not scored or np.mean(x[~own] == value) > _ELSEWHERE * first / own.sum():
        return None
    for rows in (np.arange(len(table.y)), table.train):
        column = table.X[rows[table.y[rows] == label], j]
        tolerance = ROUNDING * (abs(value) + table.moments[1][j])
        # The mean of the other rows is also the mean of all, and so is their median.
        if len(column) and abs(column.mean() - value) < tolerance and value != round(value, 2):
            return float(value)
        if first >= _LEAD_OF_MEDIAN * second and len(others := column[column != value]):
            below, above = (np.count_nonzero(side) for side in (others < value, others > value))
            # Rows that had the median by nature leave the rest a little uneven.
            if abs(below - above) <= 2 * second * len(column) / own.sum() + 1:
                return float(value)
    return None


def other_scale(table: Table) -> Sign | None:
    """Find scored columns that are nothing like the training ones, as when left unscaled."""
    varied = np.array([j for j, (v, _) in table.suspects.items() if len(v) > _FEWEST_LEVELS], int)
    varied = varied[table.numeric[varied]]
    if table.folded or not len(varied) or min(len(table.a), len(table.b)) < _FEWEST_SCORED:
        return None
    if not (off := _unlike(table, varied)).any():
        return None
    first, count = table.name(varied[off][0]), int(off.sum())
    which = f"{count:,} columns, such as {first}, are" if count > 1 else f"{first} is"
    cause = f"{which} on another scale in the scored rows than in training."
    fix = "Prepare both alike, with the same columns in the same order."
    if table.unapplied:
        fix = f"Only the training rows went through {table.unapplied[0]}: transform both."
    columns = np.flatnonzero(table.numeric) if table.unapplied else varied[off]
    repair = partial(_rescaled, columns, *(moment[columns] for moment in table.moments))
    return Sign("shift", "warning", cause, fix, mended="On the training scale", repair=repair)


def _unlike(table: Table, columns: Positions) -> NDArray[np.bool_]:
    """Return which columns differ between the sides, if by more than the split explains."""
    train, test = np.split(table.sample[:, columns], [len(table.a)])
    mean, spread = (moment[columns] for moment in table.moments)
    moved, wider = np.abs(test.mean(axis=0) - mean) / spread, test.std(axis=0) / spread
    rescaled = (wider > _WIDER) | ((wider > 0) & (wider < 1 / _WIDER))
    gross, distance = (moved > _MOVED) | rescaled, np.zeros(len(columns))
    for i in np.flatnonzero(gross | (moved > _NUDGED)):
        distance[i] = kolmogorov_distance(train[:, i], test[:, i])
    if table.random and table.interleaved:
        chance = _BEYOND_CHANCE * np.sqrt(1 / len(train) + 1 / len(test))
        if (sure := distance > max(_APART, chance)).any():
            return sure
    # Rows that were picked by a feature are not so far off, though a short stretch is that narrow.
    extreme = (wider > _FAR_WIDER) | ((wider > 0) & (wider < 1 / _FAR_WIDER) & table.interleaved)
    if (extreme := extreme & (distance > _DISJOINT)).any() and not table.unapplied:
        return np.asarray(extreme)
    if table.unapplied or (table.random and table.interleaved):
        off = gross & (distance > _APART)
        return np.asarray(off & (off.mean() >= _SOME))
    # A short stretch of a series is narrow too, but it starts where the training rows end.
    ends = table.X[table.train[-_ENDS:]], table.X[table.test[:_ENDS]]
    jump = np.abs(ends[0].mean(axis=0) - ends[1].mean(axis=0))[columns] / spread
    jump = jump / np.maximum(wider, 1) ** 0.5
    rescaled |= gross & (np.abs(mean) < _STANDARD) & (np.abs(spread - 1) < _STANDARD)
    found = rescaled.mean() >= _MOST and np.median(distance) > _APART and np.median(jump) > _NUDGED
    return np.asarray(rescaled & found)


def _rescaled(columns: Positions, mean: Floats, spread: Floats, X: Floats) -> Floats:
    X, own = X.copy(), X[:, columns]
    scale = spread / np.where(own.std(axis=0) > 0, own.std(axis=0), np.inf)
    X[:, columns] = (own - own.mean(axis=0)) * scale + mean
    return X
