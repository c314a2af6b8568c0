"""Rows that are copies of one observation, as oversampling makes them.

Equal rows prove nothing: where the columns take few values, independent draws repeat themselves,
and a model may rightly meet a row again. Rows count as copies when chance cannot explain them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from erm_magic.core.inputs import take_rows
from erm_magic.core.records.fingerprints import as_table, hash_rows, pair
from erm_magic.core.records.rows import Positions

# Real tables have a stray duplicate or two, which move no score by as much as its band.
_FEWEST_SETS, _SMALLEST_SHARE = 3, 0.02
# Copies must be this many times as common as chance allows, as in the check for overlap.
_BEYOND_CHANCE = 10
# A class is oversampled if its rows repeat twice as often as by chance, as the largest class's do,
# and as a quarter of the time: it takes about half of them copied to change the classes' balance.
_OVERSAMPLED, _FEW_REPEATS = 2, 0.25
# Fewer distinct rows than this show nothing of how many values a column can take.
_FEWEST_DISTINCT = 20
# Categories that each come up this often have been exhausted by the sample, not copied.
_EXHAUSTED = 8
# A copy keeps its label. Inputs that recur under another label more often recur by chance.
_MOST_CONFLICTS = 0.02
# Oversampling copies rows about evenly. A far larger set is a common value, such as a blank row.
_OUTSIZED = 10
# Enough to see a chance of one in a million that two rows are equal, in a fraction of a second.
_PROBE_ROWS, _PROBE_COLUMNS = 4000, 256


def find_copies(X: Any, y: NDArray[Any] | None, strata: Positions | None) -> Positions | None:
    """Return for each row the position of its first copy, or its own; None if none is a copy.

    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> find_copies(np.vstack([X, X[:3]]), None, None)[-4:].tolist()
    [29, 0, 1, 2]
    >>> find_copies(X > 0, None, None) is None
    True
    """
    if _has_key(X) or (strata is None and _has_key(y)):
        return None
    try:
        inputs = hash_rows(X)
    except Exception:  # Rows that are no table, which only the model can read.
        return None
    whole = inputs if y is None else pair(inputs, hash_rows(y if strata is None else strata))
    _, first, sets, sizes = np.unique(whole, True, True, True)
    if len(first) < _FEWEST_DISTINCT or not _matter(sizes[sizes > 1], len(sets)):
        return None
    classes = np.zeros(len(first), np.intp) if strata is None else strata[first]
    step = 1 + len(first) // _PROBE_ROWS
    table = _probe(X, y if strata is None else None, first[::step])
    if len(sets) >= _EXHAUSTED * len(first) and not (np.nan_to_num(table) % 1).any():
        return None
    _, alike, labels = np.unique(inputs[first], return_inverse=True, return_counts=True)
    # Without classes, y is among the columns whose chance is judged.
    conflicts = (labels[alike] > 1) & (strata is not None)
    copied = _copied(sizes, classes, conflicts, table, classes[::step])
    if not _matter(sizes[copied], len(sets)):
        return None
    return np.where(copied[sets], first[sets], np.arange(len(sets)))


def joined(groups: Positions | None, copies: Positions | None) -> Positions | None:
    """Return codes for the smallest units that divide no group and no set of copies."""
    if groups is None or copies is None:
        return copies if groups is None else groups
    size = int(groups.max()) + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups[copies])), (size, size))
    units = np.asarray(connected_components(links, directed=False)[1][groups], np.intp)
    # Equal rows that chain most groups into one recur by nature, and would leave nothing to fold.
    return groups if np.bincount(units).max() > len(units) / 2 else units


def _has_key(data: Any) -> bool:
    """Whether the first column alone tells all rows apart, which is quicker to see than a hash."""
    if type(data) is not np.ndarray or data.dtype.kind != "f" or not data.size:
        return False
    return len(np.unique(data.reshape(len(data), -1)[:, 0])) == len(data)


def _matter(sizes: Positions, n: int) -> bool:
    return bool(len(sizes) >= _FEWEST_SETS and sizes.sum() >= _SMALLEST_SHARE * n)


def _probe(X: Any, y: NDArray[Any] | None, rows: Positions) -> NDArray[np.float64]:
    """Return these rows as numbers: the fullest columns of X, and then y."""
    part = take_rows(X, rows)
    table: Any = part if sparse.issparse(part) else as_table(part)
    fullest = np.argsort(-np.ravel((table != 0).sum(axis=0)), kind="stable")[:_PROBE_COLUMNS]
    table = table[:, fullest].toarray() if sparse.issparse(table) else table[:, fullest]
    return np.hstack([table] if y is None else [table, as_table(y[rows])], dtype=float)


def _chance(table: NDArray[np.float64], classes: Positions) -> float:
    """Return the chance that two draws of one class are equal, judged from distinct rows.

    Columns count as independent, but for one that follows from the coarser ones, as a square does.
    """
    columns = [np.unique(column, return_inverse=True, return_counts=True) for column in table.T]
    chance, n = 1.0, len(table)
    cells, known = np.unique(classes, return_inverse=True)
    for values, codes, counts in sorted(columns, key=lambda column: len(column[0])):
        finer, known = np.unique(known * n + codes, return_inverse=True)
        if len(finer) > len(cells):
            chance *= max(float(counts @ (counts - 1)) / (n * (n - 1)), _on_grid(values))
        if len(cells := finer) == n:
            break
    return chance


def _on_grid(values: NDArray[np.float64]) -> float:
    """Return one over the number of points on the grid that sorted values lie on, or else 0.

    Such values may each be seen once, and still be few.
    """
    steps = np.diff(values[np.isfinite(values)])
    if not len(steps):
        return 0.0
    steps = steps / steps.min()
    return 1 / (float(steps.sum()) + 1) if np.allclose(steps, steps.round(), 0, 1e-3) else 0.0


def _copied(
    sizes: Positions,
    classes: Positions,
    conflicts: NDArray[np.bool_],
    table: NDArray[np.float64],
    probed: Positions,
) -> NDArray[np.bool_]:
    """Say which sets of equal rows are copies, judging each class apart.

    ``table`` holds some of the distinct rows, and ``probed`` their classes.
    """
    repeated, distinct, chance = sizes > 1, np.bincount(classes), _chance(table, probed)
    shares = np.bincount(classes, sizes * repeated) / np.bincount(classes, sizes)
    copied = np.zeros(len(sizes), bool)
    for kind in np.flatnonzero(shares):
        own, share, inside = repeated & (classes == kind), shares[kind], probed == kind
        unlikely = share > _BEYOND_CHANCE * distinct[kind] * chance
        found = unlikely and conflicts[own].mean() <= _MOST_CONFLICTS
        if not found and share >= _OVERSAMPLED * max(shares[distinct.argmax()], _FEW_REPEATS):
            # A class can have far fewer values to take than the others.
            within = _chance(table[inside], probed[inside]) if inside.sum() > 1 else 0.0
            found = share >= _OVERSAMPLED * distinct[kind] * max(chance, within)
        if found:
            copied |= own & (sizes <= _OUTSIZED * np.median(sizes[own]))
    return copied
