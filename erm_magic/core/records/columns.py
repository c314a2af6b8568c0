"""A private copy of the values in some rows, for the checks that read columns. Never saved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from erm_magic.core.inputs import count_rows
from erm_magic.core.records.fingerprints import as_table

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# What a function that was asked to check may copy: 400 MB.
MOST_CELLS = 50_000_000
# Of larger data, this many rows and columns show every pattern that a sample can show.
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 3000, 300
# A wider sparse matrix holds words, among which no column stands for itself.
_WIDEST_SPARSE = 500
# Columns that correlate this well are one column in other units.
SAME = 1 - 1e-9
# Text and dates are coded as numbers beyond this, which no measurement reaches.
_SMALLEST_CODE = 2.0**42


@dataclass(eq=False)
class Columns:
    """Values as numbers, with a code in place of each text or date.

    Attributes
    ----------
    names
        The columns' names in a frame, or else their numbers.
    values
        One row for each of ``at``. None once they were let go to save memory.
    n, at
        The rows that the data has, and the positions of those that were kept, in order.
    frame
        The class of the data, if it is a frame.
    """

    names: tuple[Any, ...]
    values: Floats | None
    n: int
    at: NDArray[np.intp]
    frame: Any = None

    @property
    def whole(self) -> bool:
        """Whether every row is at hand."""
        return self.values is not None and len(self.at) == self.n

    def rebuilt(self, values: Floats) -> Any:
        """Return a copy of other values for these columns, in their own kind of table."""
        if self.frame is None:
            return values.copy()
        return self.frame(dict(zip(self.names, values.T.copy(), strict=True)))

    def take(self, positions: NDArray[np.intp]) -> "Columns":
        """Return the columns of the rows at the given positions, as far as those were kept."""
        place = np.full(self.n, -1)
        place[self.at] = np.arange(len(self.at))
        at = np.flatnonzero((found := place[positions]) >= 0)
        values = None if self.values is None else self.values[found[at]]
        return replace(self, values=values, n=len(positions), at=at)


def columns_of(data: Any, *, most_cells: float = MOST_CELLS, copy: bool = True) -> Columns | None:
    """Return the data's values, or a sample that depends on its number of rows alone.

    Values that are read before the user can change them need no ``copy``.
    """
    n, shape = count_rows(data), getattr(data, "shape", None)
    width = math.prod(shape[1:]) if shape else as_table(data[:1]).shape[1] if n else 0
    if not n or not width or (sparse.issparse(data) and width > _WIDEST_SPARSE):
        return None
    names, at = tuple(getattr(data, "columns", range(width))), np.arange(min(n, _SAMPLED_ROWS))
    if hasattr(data, "to_frame") and not hasattr(data, "columns"):
        names = (data.name,)
    if n * width <= most_cells:
        at = np.arange(n)
    elif width > _SAMPLED_COLUMNS:
        return None
    elif n > _SAMPLED_ROWS:
        data = rows_at(data, at := some(n, _SAMPLED_ROWS))
    table = as_table(data.toarray() if sparse.issparse(data) else data)
    frame = type(data) if type(data).__name__ == "DataFrame" else None
    values = np.array(table, np.float64, copy=copy or None).view()
    values.flags.writeable = copy
    return Columns(names, values, n, at, frame)


def stacked(parts: Sequence[Columns | None], *, most_cells: int) -> Columns | None:
    """Return the parts one under another, if all are at hand and have the same columns."""
    first, values = parts[0], [p.values for p in parts if p and p.whole and p.values is not None]
    if first is None or len(values) < len(parts) or sum(v.size for v in values) > most_cells:
        return None
    if any(part and part.names != first.names for part in parts):
        return None
    n = sum(map(len, values))
    return Columns(first.names, np.concatenate(values), n, np.arange(n), first.frame)


def is_coded(values: Floats) -> NDArray[np.bool_]:
    """Return, for each column, whether it holds codes, which can only be told equal or not."""
    return np.asarray((np.abs(values) > _SMALLEST_CODE).any(axis=0))


def some(n: int, most: int) -> NDArray[np.intp]:
    """Return the positions of a fair sample, in order. It depends on the sizes alone."""
    if n <= most:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def correlations(first: Floats, second: Floats) -> Floats:
    """Return the correlation of each column of one table with each of another; 0 for constants."""

    def unit(values: Floats) -> Floats:
        mean, values = centred(values)
        length = np.sqrt(np.einsum("ij,ij->j", values, values))
        values /= np.where(length > 1e-12 * np.abs(mean), length, np.inf)
        return values

    return np.asarray(unit(first).T @ unit(second))


def centred(values: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean, and the values less their means, with zero for gaps."""
    known = np.isfinite(values)
    if known.all():
        mean = np.einsum("ij->j", values) / max(len(values), 1)
        return mean, values - mean
    mean = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return mean, np.where(known, values - mean, 0)


def rows_at(data: Any, at: NDArray[np.intp]) -> Any:
    """Return some rows of any data, at less cost than scikit-learn's checks of it."""
    if sparse.issparse(data):
        return data.tocsr()[at]
    if isinstance(data, list | tuple):
        return [data[i] for i in at]
    indexed = hasattr(data, "iloc") or hasattr(data, "to_numpy")
    return getattr(data, "iloc", data)[at] if indexed else np.asarray(data)[at]
