"""``preprocessing-leak``: columns that were picked by how they follow the scored labels."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import pinvh
from scipy.special import chdtr

from erm_magic.core.findings.signatures.table import ROUNDING, Sign, Table
from erm_magic.core.records.columns import SAME, Floats, correlations, is_coded
from erm_magic.core.records.context import Ranking

# The scored labels must have let in this many columns, and this share of those that were kept.
_FEWEST_LET_IN, _SHARE_LET_IN, _NEARLY_ALL = 3, 0.15, 0.9
# Other measures than correlation agree with it on most columns. Sense alone does not, among ten
# times as many.
_MOST, _WIDE_CHOICE = 0.6, 10
# People pick the best few of a few columns by sense alone. Among this many choices they do not.
_FEWEST_CHOICES = 10_000
# With more rows than this, the training rows alone rank the columns the same.
_MOST_ROWS = 20_000
# The best of many noisy columns follow the labels by between so many standard errors.
_PICKED_NOISE = 2.0, 6.0
# Columns that nobody picked are so evenly strong this rarely. It takes this many to tell.
_BY_CHANCE, _FEWEST_EVEN = 1e-4, 8
# Had the training rows picked them, they would be more even there. They must be this much less so.
_LESS_EVEN = 1.5
_FIX = "Pick them on the training rows, or put the selector in a Pipeline."


def picked_on_all(table: Table) -> Sign | None:
    """Find columns that are their source's best on all rows, and not on the training rows."""
    if not table.context.rankings and len(table.beside[0]) <= table.X.shape[1] + 1:
        return None
    names = {*table.given_names} if isinstance(table.given_names[0], str) else set()
    names = names or {table.beside[0][i] for i in table.sources if i >= 0}
    seen = [ranking for ranking in table.context.rankings if _are_best(names, ranking)]
    if any(not ranking.saw_scored for ranking in seen) or len(table.y) > _MOST_ROWS:
        return None
    return _by_correlation(table, seen[0].cell if seen else None) or (
        _by_ranking(table, names, seen[0]) if seen else None
    )


def too_even(table: Table) -> Sign | None:
    """Find columns that follow the labels more evenly than sampling allows, as picked ones do.

    This needs no sight of the columns that were dropped.
    """
    n, count = len(table.y), table.X.shape[1]
    few_classes = table.classes is None or len(table.classes) == 2
    if not (few_classes and _FEWEST_EVEN <= count <= len(table.a) / 2 and len(table.ab) == n):
        return None
    low, high = np.sqrt(n) * table.strength.min(), np.sqrt(n) * table.strength.max()
    if low < _PICKED_NOISE[0] or high > _PICKED_NOISE[1] or not np.isfinite(table.sample).all():
        return None
    y, trained = table.y[table.ab], len(table.a)
    (pooled, free), (alone, _) = (_scatter(table.sample[:m], y[:m]) for m in (n, trained))
    if free < 1 or chdtr(free, pooled) > _BY_CHANCE or alone < _LESS_EVEN * pooled:
        return None
    cause = (
        f"All {count:,} columns follow the labels of all rows about equally well, as the best of "
        "many noisy columns do. If those labels picked them, the score may be far too good."
    )
    return Sign("preprocessing-leak", "warning", cause, _FIX)


def _scatter(X: Floats, y: Floats) -> tuple[float, int]:
    """Return the chi-square of the columns' strengths about a common one, and its freedom.

    Unequal true strengths only raise it. Columns whose noise is alike count as fewer.
    """
    r = correlations(X, y[:, None])[:, 0]
    errors = np.arctanh(np.abs(r)) * np.sqrt(len(y))
    noise = (correlations(X, X) - np.outer(r, r)) * np.outer(*[np.sign(r) / np.sqrt(1 - r**2)] * 2)
    inverse, rank = pinvh(noise, rtol=ROUNDING, return_rank=True)
    apart = errors - inverse.sum(axis=0) @ errors / inverse.sum()
    return float(apart @ inverse @ apart), rank - 1


def _by_correlation(table: Table, cell: int | None) -> Sign | None:
    values = table.beside[1]
    if values.shape[1] < 2 * _FEWEST_LET_IN:
        return None
    kept = np.isin(np.arange(values.shape[1]), table.sources)
    if min(kept.sum(), (~kept).sum()) < _FEWEST_LET_IN:
        return None
    pooled, trained = (
        np.abs(correlations(values[rows], table.y[rows, None]))[:, 0]
        for rows in (slice(None), table.train)
    )
    pool = np.flatnonzero((pooled < SAME) & ~is_coded(values[table.b]))
    # A difference of two classes' means is their correlation, times the column's deviation.
    spread = np.nan_to_num(values[:, pool].std(axis=0))
    return _best(kept[pool], pooled[pool], trained[pool], "correlation", cell) or _best(
        kept[pool], pooled[pool] * spread, trained[pool] * spread, "covariance", cell
    )


def _best(
    kept: NDArray[np.bool_], pooled: Floats, trained: Floats, by: str, cell: int | None
) -> Sign | None:
    """Word the kept columns' place among the strongest, on all rows and on the training rows."""
    count = int(kept.sum())
    on_all, on_train = (
        int(kept[np.argsort(-strength)[:count]].sum()) for strength in (pooled, trained)
    )
    let_in = on_all - on_train
    needed = _MOST if len(kept) >= _WIDE_CHOICE * count else _NEARLY_ALL
    if on_all < needed * count or let_in < max(_FEWEST_LET_IN, _SHARE_LET_IN * count):
        return None
    cause = (
        f"{on_all:,} of these {count:,} columns are the best of {len(kept):,} by {by} with "
        f"the labels of all rows, and only {on_train:,} by the training labels. So the scored "
        "labels helped to pick them, and the score may be far too good."
    )
    return Sign(
        "preprocessing-leak", "invalid" if on_all == count else "warning", cause, _FIX, cell
    )


def _are_best(names: set[object], ranking: Ranking) -> bool:
    """Whether the names are exactly the top of a ranking, and one of very many choices."""
    kept = [value for name, value in ranking.strength.items() if name in names]
    dropped = [value for name, value in ranking.strength.items() if name not in names]
    if not kept or not dropped or min(kept) < max(dropped) or min(kept) == max(kept):
        return False
    return math.comb(len(ranking.strength), len(kept)) >= _FEWEST_CHOICES


def _by_ranking(table: Table, names: set[object], ranking: Ranking) -> Sign:
    """Word a ranking that was seen. It flatters if noise could have made several of its winners."""
    count, offered = len(names & ranking.strength.keys()), len(ranking.strength)
    luck = math.sqrt(2 * math.log(offered) / len(table.y))
    weak = np.count_nonzero(table.strength < luck)
    harmful = weak >= max(_FEWEST_LET_IN, count / 2) and offered >= 3 * count
    cause = (
        f"These {count:,} columns are the best of {offered:,} by {ranking.by}, which read the "
        "labels of the scored rows. "
    )
    if harmful:
        cause += f"{weak:,} are no stronger than noise can be, so the score may be far too good."
    else:
        cause += "They are mostly strong ones, so the effect is probably small."
    return Sign("preprocessing-leak", "warning" if harmful else "note", cause, _FIX, ranking.cell)
