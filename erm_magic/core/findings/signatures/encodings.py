"""``target-leak``: a column of means of the target per category, taken over the scored rows too."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from erm_magic.core.findings.signatures.rankings import follows_means, is_counted, is_ranked
from erm_magic.core.findings.signatures.table import (
    ROUNDING,
    Sign,
    Table,
    codes_of,
    correlation,
    group_means,
    quoted,
)
from erm_magic.core.records.columns import SAME, Floats
from erm_magic.core.records.context import Grouping
from erm_magic.core.records.rows import Positions

# An identity must hold for this many values whose mean the scored labels moved: more for each
# number that is fitted, and most for one that holds only to the digits that were kept.
_FEWEST_PLAIN, _FEWEST_FITTED, _FEWEST_ROUNDED = 3, 5, 10
# Rows with no category get some other value.
_NEARLY_ALL = 0.9
# Rounding to more than this share of the target's deviation leaves no identity to speak of.
_COARSEST = 0.05
# Means of the target follow it, so of many rows only the columns that do are sorted.
_MANY_ROWS, _WEAKEST, _MOST_SORTED = 20_000, 0.03, 6
_MOST_CLASSES, _MOST_KEYS = 5, 60
# Labels whose exponential spreads wider than this were no logarithms.
_LARGEST = 1e12
# A lighter prior smooths nothing. A multiple of its weight is this close to a whole number.
_LEAST_WEIGHT, _WHOLE = 1e-3, 1e-4
# Rounding moves a value by half a step, and floating point by a little more.
_HALF_STEP = 0.501
_FIX = "Compute it from the training rows only, or put a TargetEncoder in a Pipeline."


def target_means(table: Table) -> Sign | None:
    """Find a column in which the rows that share a value have it as their mean target."""
    candidates = _candidates(table)
    targets = list(_targets(table)) if candidates else []
    for j in candidates:
        values, codes = np.unique(table.X[:, j], return_inverse=True)
        for y in targets if table.classes is None or (values % 1).any() else ():
            if _may_be_means(codes, values, y) and (kind := _identity(table, codes, values, y)):
                return _sign(table, j, kind, _key(table, j, y))
        for y in targets if table.classes is None else targets[:1]:
            if sign := _rising(table, j, codes, values, y):
                return sign
    return None


def _rising(table: Table, j: int, codes: Positions, values: Floats, y: Floats) -> Sign | None:
    if not follows_means(codes, values, y):
        return None
    key = _key(table, j, y) if table.classes is not None else None
    if key and is_counted(table, key.codes[key.rows], table.X[:, j], y):
        return _sign(table, j, "computed from the class counts", key)
    if not is_ranked(table, codes, values, y):
        return None
    sign = _sign(table, j, "in the order of the mean target", key or _key(table, j, y))
    return replace(sign, severity="warning")  # An order is no identity.


def _key(table: Table, j: int, y: Floats) -> Grouping | None:
    """Return the fewest categories of which a column is a function."""
    keyed = (g for g in _keys(table, j, y) if _decides(g, table.X[:, j]))
    return min(keyed, key=_count_groups, default=None)


def grouped_labels(table: Table) -> Sign | None:
    """Find a column that is a statistic of the labels that a ``groupby`` was seen to read."""
    for grouping in table.context.groupings:
        codes, labels, count = grouping.codes, grouping.labels, _count_groups(grouping)
        scored, fair = grouping.rows[table.test], np.ones(len(codes), bool)
        fair[scored] = False
        sizes, means = group_means(codes, labels, count)
        others = (means[codes] * sizes[codes] - labels) / np.where(sizes > 1, sizes - 1, np.nan)[
            codes
        ]
        found = {"the mean target of the other rows": (others[scored], others[scored] * np.nan)}
        own, mean, never = labels[scored], means[codes[scored]], np.full(len(scored), np.nan)
        found["the target less its mean"] = own - mean, never
        found["the target over its mean"] = own / mean, never
        for kind, statistic in _STATISTICS.items():
            both = statistic(codes, labels, count), statistic(codes[fair], labels[fair], count)
            found[kind] = both[0][codes[scored]], both[1][codes[scored]]
        honest = group_means(codes[fair], labels[fair], count)[1][codes[scored]]
        for kind, (leaked, without) in found.items():
            close = partial(np.isclose, rtol=ROUNDING, atol=0)
            moved = np.isfinite(leaked) & ~close(leaked, without) & ~close(leaked, honest)
            if len(np.unique(leaked[moved])) < _FEWEST_FITTED:
                continue
            shares = close(table.X[table.test[moved]], leaked[moved, None]).mean(axis=0)
            if shares.max() > _NEARLY_ALL and not _evenly_spaced(np.unique(leaked[moved])):
                return _sign(table, int(shares.argmax()), kind, grouping)
    return None


def _candidates(table: Table) -> list[int]:
    found = [
        j
        for j, (values, counts) in table.suspects.items()
        if table.numeric[j] and len(values) >= _FEWEST_PLAIN and counts.max() > 1
        if table.classes is None or (values % 1).any() or abs(values[-1] - len(values)) <= 1
    ]
    if len(table.y) > _MANY_ROWS:
        found = [j for j in found if table.strength[j] > _WEAKEST]
        return found if table.context.thorough else found[:_MOST_SORTED]
    return found


def _targets(table: Table) -> Iterator[Floats]:
    """Yield what people take means of: the labels, a class's share, or numbers on another scale."""
    yield table.y
    if table.classes is not None:
        yield from ((table.y == label) * 1.0 for label in table.classes[:_MOST_CLASSES])
    elif len(table.y) <= _MANY_ROWS or table.context.thorough:
        yield from (y for y in (np.expm1(table.y), np.log1p(table.y)) if y.std() < _LARGEST)


def _may_be_means(codes: Positions, values: Floats, y: Floats) -> bool:
    """Whether the values lie among the targets, or else rise and fall with their means."""
    sizes, means = group_means(codes, y, len(values))
    known = np.isfinite(values)
    v, m, n = values[known], means[known], sizes[known]
    spread = (y.max() - y.min()) * _COARSEST
    inside = np.mean((y.min() - spread <= v) & (v <= y.max() + spread)) > _NEARLY_ALL
    v, m = v - v @ n / n.sum(), m - m @ n / n.sum()
    alike = n @ (v * m) / np.sqrt((n @ v**2) * (n @ m**2))
    return bool(abs(alike) > _NEARLY_ALL or (inside and alike > 0))


def _identity(table: Table, codes: Positions, values: Floats, y: Floats) -> str | None:
    """Return how the values follow from the mean targets, where the scored labels moved those."""
    count, tolerance = len(values), ROUNDING * (y.std() + abs(y.mean()))
    sizes, means = group_means(codes, y, count)
    trained = group_means(codes[table.train], y[table.train], count)[1]
    moved = np.bincount(codes[table.test], minlength=count) > 0
    moved &= np.isfinite(values) & ~(np.abs(means - trained) < 10 * tolerance)
    # A target that is a function of the column has it as its mean, and so has a balanced design.
    mixed = np.bincount(codes, np.abs(y - means[codes]) > tolerance, count) > 0
    squares = np.bincount(codes, (y - means[codes]) ** 2, count)
    designed = np.allclose(squares / sizes, squares[0] / sizes[0], rtol=ROUNDING, atol=0)
    designed = designed or (sizes.min() == sizes.max() and _evenly_spaced(values))
    if (moved & mixed).sum() < _FEWEST_PLAIN or designed:
        return None
    v, m, n = values[moved], means[moved], sizes[moved]
    if np.mean(np.abs(v - m)[mixed[moved]] < tolerance) > _NEARLY_ALL:
        return "the mean target"
    if (moved & mixed).sum() < _FEWEST_FITTED:
        return None
    if abs(correlation(v, m)) > SAME and len(np.unique(n)) > 1:
        return "the mean target, rescaled,"
    # People shrink towards the overall mean, or the training mean; and a share, a half or nothing.
    priors = y[table.train].mean(), 0.5, 0.0
    others = (
        priors
        if (moved & mixed).sum() >= _FEWEST_ROUNDED and table.classes is not None
        else priors[:1]
    )
    if any(_is_smoothed(v, m, n, prior) for prior in (y.mean(), *others)):
        return "the smoothed mean target"
    if _is_rounded(v, m, np.sqrt(squares[moved]) / n, y.std(), tolerance):
        return "the mean target, rounded,"
    if table.classes is None and y is table.y and y.min() <= v.min() and v.max() <= y.max():
        return _median_identity(table, codes, values, tolerance)
    return None


def _is_smoothed(values: Floats, means: Floats, sizes: Positions, overall: float) -> bool:
    """With (sum + w · overall) / (n + w), categories that share a value give multiples of w."""
    telling = np.abs(values - overall) > ROUNDING * np.abs(values).max()
    if telling.sum() < _FEWEST_FITTED:
        return False
    weights = (sizes * (means - values) / (values - overall))[telling]
    units = [weights / w for w in (np.median(weights), weights.min()) if _LEAST_WEIGHT < w < np.inf]
    return any(
        np.mean((np.abs(u - u.round()) < _WHOLE) & (u.round() >= 1)) > _NEARLY_ALL for u in units
    )


def _is_rounded(
    values: Floats, means: Floats, errors: Floats, spread: float, tolerance: float
) -> bool:
    """A column that predicts well is near the means too, but not to a quarter of their error."""
    steps = (10.0**-d for d in range(5) if np.abs(values - values.round(d)).max() < tolerance)
    step = next(steps, np.inf)
    telling = errors > 2 * step
    if step > _COARSEST * spread or telling.sum() < _FEWEST_ROUNDED:
        return False
    return bool(np.mean(np.abs(values - means)[telling] <= _HALF_STEP * step) > _NEARLY_ALL)


def _median_identity(
    table: Table, codes: Positions, values: Floats, tolerance: float
) -> str | None:
    below, above = (
        np.bincount(codes, sign * (table.y - values[codes]) > tolerance) for sign in (-1, 1)
    )
    if (2 * np.maximum(below, above) > np.bincount(codes)).any():
        return None
    medians = _medians(codes, table.y, len(values))
    moved = np.abs(medians - _medians(codes[table.train], table.y[table.train], len(values)))
    exact = (np.abs(medians - values) < tolerance).all()
    return "the median target" if exact and (moved > tolerance).sum() >= _FEWEST_FITTED else None


def _evenly_spaced(values: Floats) -> bool:
    steps = np.diff(np.sort(values))
    return bool(np.allclose(steps, steps[:1], rtol=ROUNDING, atol=0))


def _medians(codes: Positions, y: Floats, count: int) -> Floats:
    sizes, ordered = np.bincount(codes, minlength=count), np.append(y[np.lexsort((y, codes))], 0)
    start = sizes.cumsum() - sizes
    middle = (ordered[start + (sizes - 1) // 2] + ordered[start + sizes // 2]) / 2
    return np.asarray(np.where(sizes, middle, np.nan))


def _deviations(codes: Positions, y: Floats, count: int) -> Floats:
    sizes, means = group_means(codes, y, count)
    squares = np.bincount(codes, (y - means[codes]) ** 2, count)
    freedom = np.where(sizes > 1, sizes - 1, np.nan)
    return np.asarray(np.sqrt(squares / freedom))


def _extremes(pick: np.ufunc, codes: Positions, y: Floats, count: int) -> Floats:
    found = np.full(count, np.nan)
    pick.at(found, codes, y)
    return found


_STATISTICS: dict[str, Callable[[Positions, Floats, int], Floats]] = {
    "the mean target": lambda codes, y, count: group_means(codes, y, count)[1],
    "the median target": _medians,
    "the sum of the target": lambda codes, y, count: np.bincount(codes, y, count).astype(float),
    "the deviation of the target": _deviations,
    "the largest target": partial(_extremes, np.fmax),
    "the smallest target": partial(_extremes, np.fmin),
}


def _keys(table: Table, j: int, y: Floats) -> Iterator[Grouping]:
    """Yield what the categories may have been."""
    yield from table.context.groupings
    names, values = table.beside
    own = ((name, table.X[:, i]) for i, name in enumerate(table.given_names))
    for name, column in islice(chain(zip(names, values.T, strict=True), own), _MOST_KEYS):
        if isinstance(name, str) and abs(correlation(column[table.b], table.X[table.b, j])) < SAME:
            codes = codes_of(column[table.ab])[0]
            if _decides(Grouping("", codes, y, np.arange(len(codes))), table.X[table.ab, j]):
                yield Grouping(quoted(name), codes_of(column)[0], y, np.arange(len(y)))


def _decides(grouping: Grouping, x: Floats) -> bool:
    """Whether each group has one value of the column, though it has several rows."""
    codes, own = grouping.codes[grouping.rows], np.empty(_count_groups(grouping))
    own[codes] = x
    return len(own) < _NEARLY_ALL * len(grouping.codes) and np.array_equal(own[codes], x, True)


def _count_groups(grouping: Grouping) -> int:
    return int(grouping.codes.max()) + 1


def _sign(table: Table, j: int, kind: str, grouping: Grouping | None) -> Sign:
    cause = (
        f"{table.name(j)} is {kind} per {grouping.key if grouping else 'category'}, taken over "
        "the scored rows too."
    )
    sign = Sign("target-leak", "invalid", cause, _FIX, grouping.cell if grouping else None)
    if grouping is None or kind not in _STATISTICS:
        return sign
    codes, labels, count = grouping.codes, grouping.labels, _count_groups(grouping)
    train, test = grouping.rows[table.train], grouping.rows[table.test]
    statistic = _STATISTICS[kind]
    if not np.allclose(statistic(codes, labels, count)[codes[test]], table.X[table.test, j]):
        return sign
    honest = statistic(codes[train], labels[train], count)[codes[test]]
    honest[np.isnan(honest)] = statistic(np.zeros_like(train), labels[train], 1)[0]
    repair = partial(_with_column, j, honest)
    return replace(sign, mended="With values from the training rows", repair=repair, exact=True)


def _with_column(j: int, column: Floats, X: Floats) -> Floats:
    X = X.copy()
    X[:, j] = column
    return X
