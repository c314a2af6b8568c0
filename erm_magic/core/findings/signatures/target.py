"""``target-leak``: the target itself among the features, recoded, in parts or thinly disguised."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from erm_magic.core.findings.signatures.learners import beats, nearest, ridge, squared_distances
from erm_magic.core.findings.signatures.table import (
    LEFT_IF_ROUNDED,
    ROUNDING,
    ROUNDING_SLACK,
    Sign,
    SimpleFit,
    Table,
    correlation,
    group_means,
    rounding_errors,
)
from erm_magic.core.records.columns import SAME, Floats, some
from erm_magic.core.records.rows import Positions

# Chance gives no identity on this many rows, with this many outside the largest class.
_FEWEST_ROWS, _FEWEST_OTHERS = 30, 5
# In a small table one yes-or-no trait may truly settle a label, as giving milk does for mammals.
_FEWEST_FOR_TWO = 300
# What a formula may leave of the variance. Rounded prices leave less, and real noise far more.
_LEFT_BY_FORMULA = 1e-5
# A formula is looked for among this many columns, and those with this share of it are named.
_WIDEST_FORMULA, _NAMED_SHARE, _MOST_NAMED = 200, 1e-3, 4
# A larger target is no logarithm of an amount.
_LARGEST_LOGARITHM = 25
# One column dominates if it leaves this share of a constant's loss, and all others the second.
# Strong honest causes, such as a petal's length, have others that do nearly as well.
_LEFT_BY_ONE, _LEFT_BY_OTHERS, _OF_THE_OTHERS, _CLEAR = 0.1, 0.3, 0.2, 3.5
# Of one or two columns, one is bound to dominate.
_FEWEST_COLUMNS = 3
# Only so many columns are tried: those that correlate this well with the target, or that leave
# under this share of the disagreement between neighbours, among so many rows.
_MOST_TRIED, _STRONG, _ROUGH, _SCREENED = 3, 0.8, 0.6, 300
# A column predicts by the rows that share its value, or else by this many on either side.
_FEWEST_TIED, _NEIGHBOURS = 5, 3
# A column that is no better than a third of the previous row's error is a lag.
_LIKE_A_LAG = 3
# An id is left to the check of groups: many values, all rare, and neighbouring ones unrelated.
_FEWEST_IDS, _LARGEST_ID, _UNRELATED = 10, 0.12, 0.5
_ASK = "Is it known before the target is? If not, drop it."


def recoded(table: Table) -> Sign | None:
    """Find a column that is the target under other names, or that ranks the rows as it does."""
    y = table.y[table.ab]
    distinct, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(y) < _FEWEST_ROWS or len(y) - counts.max() < _FEWEST_OTHERS or table.X.shape[1] < 2:
        return None
    probe = np.argsort(y[:_FEWEST_ROWS])
    for j, (values, sizes) in table.suspects.items():
        if len(values) != len(distinct) or not np.array_equal(np.sort(sizes), np.sort(counts)):
            continue
        x = table.sample[:, j]
        steps = np.diff(x[probe])
        if table.classes is None and steps.min() < 0 < steps.max():
            continue
        name = table.name(j)
        if np.allclose(x, y, rtol=ROUNDING, atol=0):
            cause = f"{name} is the target itself, so the model only has to copy it."
        elif table.classes is not None and len(np.unique(x + 1j * codes)) == len(values):
            cause = f"{name} is the target under other names: each of its values is one class."
        elif table.classes is None and abs(correlation(rankdata(x), rankdata(y))) > SAME:
            cause = f"{name} ranks the rows exactly as the target does, as if made from it."
            return _without(table, [j], cause, _ASK, sure=False)
        else:
            continue
        if len(distinct) == 2 and len(y) < _FEWEST_FOR_TWO:
            return _without(table, [j], f"{name} tells the target in every row.", _ASK, sure=False)
        # Classes of a row or two each pair off with any column of as many values.
        if table.classes is None or len(y) >= _FEWEST_OTHERS * len(distinct):
            return _without(table, [j], cause, "Drop it from the features.", sure=True)
    return None


def formula(table: Table) -> Sign | None:
    """Find a sum or a product of columns that leaves next to nothing of the scored targets."""
    columns = np.flatnonzero(table.numeric & np.isfinite(table.sample).all(axis=0))
    if len(columns) > _WIDEST_FORMULA:
        columns = np.intersect1d(columns, list(table.suspects))
    X, y, n = table.sample[:, columns], table.y[table.ab], len(table.a)
    if len(columns) < 2 or n < 2 * len(columns) + _FEWEST_OTHERS or not y[n:].std():
        return None
    for kind, used, values, target in _forms(columns, X, y, numbers=table.classes is None):
        spread = values[:n].std(axis=0)
        scaled, target = (values - values[:n].mean(axis=0)) / spread, target - target[:n].mean()
        train = scaled[:n]
        weights = np.linalg.solve(train.T @ train + 1e-9 * np.eye(len(used)), train.T @ target[:n])
        left, allowed = np.mean((scaled[n:] @ weights - target[n:]) ** 2), 0.0
        close = left < LEFT_IF_ROUNDED * target[n:].var()
        # In a series, the previous row's target comes as close without any formula.
        if close and not _is_smooth(table, LEFT_IF_ROUNDED * table.y.var()):
            given = table.sample[:, used]
            errors = rounding_errors(given) * (
                np.mean(given**-2, axis=0) if "product" in kind else 1
            )
            allowed = ROUNDING_SLACK * errors @ (weights / spread) ** 2
        if left < _LEFT_BY_FORMULA * target[n:].var() + allowed:
            parts = used[np.abs(weights) > _NAMED_SHARE * np.abs(weights).max()].tolist()
            names = [*map(table.name, parts[:_MOST_NAMED])]
            names += [f"{len(parts) - _MOST_NAMED:,} more"] * (len(parts) > _MOST_NAMED)
            listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            cause = f"The target is exactly {kind} of {listed}, which takes no learning."
            ask = "Are they all known before the target is? Drop any that is not."
            return _without(table, parts, cause, ask, sure=False)
    return None


def _forms(
    columns: Positions, X: Floats, y: Floats, *, numbers: bool
) -> Iterator[tuple[str, Positions, Floats, Floats]]:
    """Yield the columns and the target on each scale on which a formula would be linear."""
    yield "a weighted sum", columns, X, y
    if not numbers:
        return
    logged = np.abs(y).max() < _LARGEST_LOGARITHM
    if logged:
        yield "the logarithm of a sum", columns, X, np.exp(y)
    if y.min() > 0:
        yield "the exponential of a weighted sum", columns, X, np.log(y)
    if (positive := (X > 0).all(axis=0)).sum() > 1:
        logarithms = np.log(X[:, positive])
        if y.min() > 0:
            yield "a product", columns[positive], logarithms, np.log(y)
        if logged:
            yield "the logarithm of a product", columns[positive], logarithms, y


def dominant(table: Table) -> Sign | None:
    """Find one column that all but gives the target, where the others together do not."""
    if table.X.shape[1] < _FEWEST_COLUMNS or len(table.b) < _FEWEST_ROWS:
        return None
    targets = table.targets(table.a)
    alone = {j: _alone(table, j, targets) for j in _telling(table)}
    if not alone:
        return None
    j = min(alone, key=lambda j: alone[j].losses.mean())
    constant = np.tile(targets.mean(axis=0), (len(table.b), 1))
    loss, base = alone[j].losses.mean(), table.reference(table.tested, constant).losses.mean()
    if not base or loss > _LEFT_BY_ONE * base:
        return None
    rest = _rest(table, [j], enough=_LEFT_BY_OTHERS * base)
    if rest is None or rest.losses.mean() < _LEFT_BY_OTHERS * base:
        return None
    if not beats(alone[j].losses, rest.losses, ratio=_OF_THE_OTHERS, errors=_CLEAR):
        return None
    if (table.classes is None and _is_smooth(table, loss)) or _is_id(table, j):
        return None
    cause = (
        f"{table.name(j)} alone all but gives the target: it removes {1 - loss / base:.0%} of a "
        f"constant's loss, and all other columns {max(0, 1 - rest.losses.mean() / base):.0%}."
    )
    return _without(table, [j], cause, _ASK, sure=False)


def _telling(table: Table) -> list[int]:
    """Return the few columns that follow the target, or in whose order neighbours' targets agree.

    A rare class counts as much as the commonest.
    """
    y, columns = table.y[table.ab], np.array(list(table.suspects))
    rows = some(len(y), _SCREENED)
    if table.classes is not None:
        common = y == table.classes[table.targets(table.ab).sum(axis=0).argmax()]
        sides = np.flatnonzero(common), np.flatnonzero(~common)
        rows = np.concatenate([side[some(len(side), _SCREENED // 2)] for side in sides])
    # Rows that tie in a column must come in no telling order.
    rows = np.random.default_rng(0).permutation(rows)
    y = y[rows]
    if table.classes is None:
        y = np.searchsorted(np.sort(y), y).astype(np.float64)
    steps = np.diff(np.vstack([y[table.sample[rows][:, columns].T.argsort(axis=1)], y]))
    rough = np.mean(steps**2 if table.classes is None else steps != 0, axis=1)
    smooth = [i for i in np.argsort(rough[:-1])[:_MOST_TRIED] if rough[i] < _ROUGH * rough[-1]]
    strong = [j for j in columns[:_MOST_TRIED].tolist() if table.strength[j] > _STRONG]
    return list(dict.fromkeys([*strong, *columns[smooth].tolist()]))


def _is_id(table: Table, j: int) -> bool:
    """Whether a column names many small groups, whose targets say nothing of the next group's."""
    values, counts = table.suspects[j]
    if len(values) < _FEWEST_IDS or counts.max() > _LARGEST_ID * counts.sum() or (values % 1).any():
        return False
    codes = np.searchsorted(values, table.X[table.ab, j])
    means = group_means(codes, table.targets(table.ab)[:, 0], len(values))[1]
    return not table.numeric[j] or correlation(means[1:], means[:-1]) < _UNRELATED


def _is_smooth(table: Table, loss: float) -> bool:
    """Whether the previous row's target does about as well, and not because the rows are sorted."""
    steps = np.diff(table.y[table.train if table.in_order is None else table.in_order])
    return bool(np.mean(steps**2) < _LIKE_A_LAG * loss and steps.min() < 0 < steps.max())


def _alone(table: Table, j: int, targets: Floats) -> SimpleFit:
    """Return the best that one column does: by its neighbours, or by a line, which has no ends."""
    train, test = np.split(table.sample[:, [j]], [len(table.a)])
    lines = [ridge(train, targets, test, 0)] if table.classes is None and table.numeric[j] else []
    finite = [line for line in lines if np.isfinite(line).all()]
    return table.reference(table.tested, _by(table, j, targets), *finite)


def _by(table: Table, j: int, targets: Floats) -> Floats:
    """Return the mean target of the training rows that are nearest in one column."""
    order = np.argsort(table.X[table.a, j])
    known, asked = table.X[table.a[order], j], table.X[table.b, j]
    sums = np.vstack([np.zeros(targets.shape[1]), targets[order].cumsum(axis=0)])
    low, high = np.searchsorted(known, asked), np.searchsorted(known, asked, "right")
    reach = np.where(high - low >= _FEWEST_TIED, 0, _NEIGHBOURS)
    low, high = np.maximum(low - reach, 0), np.minimum(high + reach, len(known))
    return np.asarray((sums[high] - sums[low]) / (high - low)[:, None])


def _rest(table: Table, columns: list[int], *, enough: float = 0.0) -> SimpleFit | None:
    """Return the better of our learners on all other columns, or the first that is good enough."""
    kept = np.setdiff1d(np.flatnonzero(table.numeric), columns)
    if not len(kept):
        return None
    train, test, targets = (
        table.z(table.a)[:, kept],
        table.z(table.b)[:, kept],
        table.targets(table.a),
    )
    linear = table.reference(table.tested, ridge(train, targets, test))
    if linear.losses.mean() < enough:
        return linear
    votes = targets[nearest(squared_distances(test, train), _FEWEST_TIED)].mean(axis=1)
    return table.reference(table.tested, linear.outputs, votes)


def _without(table: Table, columns: list[int], cause: str, fix: str, *, sure: bool) -> Sign:
    return Sign(
        "target-leak",
        "invalid" if sure else "warning",
        cause,
        fix,
        mended=f"For a simple model without {'it' if len(columns) == 1 else 'them'}",
        stand_in=_rest(table, columns),
    )
