"""Recognise a transformer's column after it was written back into a wider table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.records.fingerprints import digest

Table = NDArray[Any]

_MOST_KEPT = 4
_MOST_TRIED = 200
_PROBE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Column:
    """A column that a step changed: its sorted values, their rows, and which the step made."""

    values: NDArray[np.float64]
    rows: NDArray[np.intp]
    made: NDArray[np.bool_]
    first: float
    in_order: int

    def find(self, table: Table, taken: set[int]) -> NDArray[np.intp] | None:
        """Return the step's row for each of the table's rows, if a free column came from here."""
        ends = table[[0, len(table) // 2, -1]]
        for j in np.flatnonzero((self.values[self._nearest(ends)] == ends).all(axis=0)).tolist():
            if j in taken:
                continue
            column = table[:, j].astype(float)
            same_length = len(column) == len(self.values)
            if same_length and column[0] == self.first and digest(column) == self.in_order:
                taken.add(j)
                return np.arange(len(column))
            at = self._nearest(column)
            if self.made[at].any() and np.array_equal(self.values[at], column):
                taken.add(j)
                return self.rows[at]
        return None

    def _nearest(self, values: Table) -> NDArray[np.intp]:
        return np.searchsorted(self.values, values).clip(max=len(self.values) - 1)


def changed_columns(before: Table | None, after: Table) -> list[Column]:
    """Return a few columns of a step's output that cannot be taken for its input's."""
    probe = after[:_PROBE_ROWS, :_MOST_TRIED]
    variety = (np.diff(np.sort(probe.astype(float), axis=0), axis=0) != 0).sum(axis=0)
    columns = []
    for j in np.argsort(-variety, kind="stable")[: 4 * _MOST_KEPT]:
        values = after[:, j].astype(float)
        source = None if before is None else _source(before, after, j)
        if variety[j] < 2 or (
            source is not None and np.array_equal(source, values, equal_nan=True)
        ):
            continue
        # Any table may hold a round number, or a simple fraction.
        made = np.abs(values * 2520e3 - np.round(values * 2520e3)) > 1e-4
        if source is not None:
            made &= ~np.isin(values, source)
        order = np.argsort(values)
        columns.append(Column(values[order], order, made[order], values[0], digest(values)))
        if len(columns) == _MOST_KEPT:
            break
    return columns


def _source(before: Table, after: Table, j: int) -> Table | None:
    """Return the input column that output column ``j`` partly repeats."""
    if len(before) != len(after):
        return before[:, j] if before.shape[1] == after.shape[1] else None
    agreement = (before[:_PROBE_ROWS] == after[:_PROBE_ROWS, j, None]).mean(axis=0)
    return before[:, agreement.argmax()] if agreement.max() > 0.1 else None
