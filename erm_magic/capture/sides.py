"""The latest splits as they were made: which label went with which row, and in what units."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from erm_magic.capture.arrays import cost_of, rows_in
from erm_magic.capture.purity import holds_plain_values
from erm_magic.core.inputs import take_rows
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import Hashes, as_table, hash_table, locate
from erm_magic.core.records.hindsight import BACK_TRANSFORMS
from erm_magic.core.records.rows import Part, Positions, Rows

# Three splits, with up to 4 MB of each array.
_MOST_SIDES, _MOST_COST = 6, 500_000
# An identity that holds on this many rows, with three values among them, is no accident.
_HEAD, _FEWEST_VALUES = 32, 3
# A wider table holds features alone.
_MOST_COLUMNS = 200
# Labels may have passed through single precision.
_CLOSE, _FAR = 1e-5, 1e-2

Undo = tuple[str, Callable[..., Any]]


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a split, with copies of what may hold its labels.

    The copies are of all the rows of a held-out side that is small, and else of the first few.
    """

    part: Part
    rows: Sequence[Rows]
    copies: Sequence[Any]

    @cached_property
    def columns(self) -> list[Array]:
        """Each column that may be the labels, as numbers."""
        return [column for copy in self.copies for column in as_table(copy).T]

    @cached_property
    def labels(self) -> list[Hashes]:
        """The hashes of those columns that were kept whole."""
        n = len(self.rows[0])
        return [hash_table(column[:, None]) for column in self.columns if len(column) == n]

    def find(self, rows: Rows) -> Positions | None:
        """Return where the rows lie in this side, if all of them do."""
        if rows.part is self.part and len(rows) == len(self.rows[0]):
            return np.arange(len(rows))
        for own in self.rows:
            named = None if rows.counts_up or own.counts_up else (rows.index, own.index)
            for asked, among in filter(None, (named, (rows.origin, own.origin))):
                if asked is None or among is None or not (among == asked[0]).any():
                    continue
                if (found := locate(asked, among)).min() >= 0:
                    return found
        return None


class Sides:
    """The sides of the latest splits."""

    def __init__(self) -> None:
        self._sides: deque[Side] = deque(maxlen=_MOST_SIDES)

    def add(self, part: Part, rows: Sequence[Rows], arrays: Sequence[Any]) -> None:
        """Remember a side. Its labels are a vector, or a column if one table was split alone."""
        copies = []
        for array in arrays:
            if _may_hold_labels(array, _MOST_COLUMNS if len(arrays) == 1 else 1):
                whole = part.held_out and cost_of(array) <= _MOST_COST
                count = rows_in(array) if whole else min(rows_in(array), _HEAD)
                copies.append(take_rows(array, np.arange(count)))
        self._sides.appendleft(Side(part, rows, list(filter(holds_plain_values, copies))))

    def holding(self, rows: Rows) -> tuple[Side, Positions] | None:
        """Return the held-out side that the rows are from, and their places in it."""
        sides = sorted(self._sides, key=lambda side: side.part is not rows.part)
        for side in (side for side in sides if side.part.held_out and side.copies):
            if (found := side.find(rows)) is not None:
                return side, found
        return None

    def undo(self, trained: Array, truth: Array) -> Undo | None:
        """Return what takes the training labels to the scored ones' units, if a split shows."""
        found = None
        for before, after in self._columns():
            if _close(after, truth) and (found := _map(trained, before) or found) and not found[0]:
                break
            if _close(before, trained):
                found = _map(after, truth) or found
        return found

    def _columns(self) -> Iterator[tuple[Array, Array]]:
        """Yield each column of each split, on its training side and on its held-out one."""
        sides = list(self._sides)
        for test, train in zip(sides[::2], sides[1::2], strict=False):
            if len(train.columns) == len(test.columns):
                yield from zip(train.columns, test.columns, strict=True)


def _may_hold_labels(array: Any, widest: int) -> bool:
    if isinstance(array, list | tuple):
        return np.isscalar(array[0])
    shape = array.shape
    return not sparse.issparse(array) and len(shape) <= 2 and 0 < math.prod(shape[1:]) <= widest


def _close(first: Array, second: Array) -> bool:
    if not math.isclose(first[0], second[0], rel_tol=_FAR, abs_tol=_FAR):
        return False  # Nearly every column ends here, at no cost to speak of.
    n = min(len(first), len(second), _HEAD)
    one, other = first[:n].astype(float), second[:n].astype(float)
    return bool((np.abs(one - other) <= _CLOSE * (np.abs(other) + other.std())).all())


def _map(source: Array, target: Array) -> Undo | None:
    """Return the usual transform, or else the rising line, that takes one column to the other."""
    n = min(len(source), len(target), _HEAD)
    source, target = source[:n].astype(float), target[:n].astype(float)
    if _close(source, target):
        return "", np.asarray
    if len(np.unique(source)) < _FEWEST_VALUES:
        return None
    slope = target.std() / source.std()
    line = partial(np.polyval, [slope, target.mean() - slope * source.mean()])
    maps: dict[str, Callable[..., Any]] = {**BACK_TRANSFORMS, "undoing the scaling": line}
    # On large values exp and expm1 are both close, and one of them is closer.
    name = min(
        maps, key=lambda k: np.nan_to_num(np.abs(maps[k](source) - target).max(), nan=np.inf)
    )
    return (name, maps[name]) if slope > 0 and _close(maps[name](source), target) else None
