"""The copies of columns that watching holds, within one budget of memory."""

import weakref
from collections.abc import Hashable
from typing import Any

import narwhals as nw

from erm_magic.capture.arrays import cost_of
from erm_magic.core.records.columns import MOST_CELLS, Columns, columns_of
from erm_magic.core.records.rows import Rows

# One copy takes up to 12 MB and 25 ms, and all of them together 40 MB.
MOST_WATCHED_CELLS, MOST_COPY_COST, _MOST_HELD_CELLS = 1_500_000, 5_000_000, 5_000_000
_MOST_COPIES = 400
# Small copies, such as a backtest's test rows, outlast large ones. They fill a quarter of the room.
_SMALL = _MOST_HELD_CELLS // 4 // _MOST_COPIES


class ColumnStore:
    """Shares one copy among equal data. A copy goes with its records, or when room runs out."""

    def __init__(self) -> None:
        self._held: dict[Hashable, tuple[weakref.ref[Columns], int]] = {}
        self._cells = 0

    def of(self, data: Any, rows: Rows, *, thorough: bool) -> Columns | None:
        """Return the columns of the data that ``rows`` stand for."""
        is_frame = nw.dependencies.is_pandas_dataframe(data)
        if is_frame and data.shape[1] and hasattr(data.dtypes.iloc[0], "fill_value"):
            return None  # Rows of sparse columns are slow to take.
        key = rows.in_order if rows.hashed else rows.key, thorough, *getattr(data, "columns", ())
        kept = self._held[key][0]() if key in self._held else None
        if kept is None or kept.values is None:
            cheap = MOST_WATCHED_CELLS * (cost_of(data) <= MOST_COPY_COST)
            kept = columns_of(data, most_cells=MOST_CELLS if thorough else cheap)
        return kept and self.hold(key, kept)

    def hold(self, key: Hashable, columns: Columns) -> Columns:
        """Count the columns against the budget, and let go of the oldest that no longer fit."""
        size = len(columns.at) * len(columns.names)
        self._cells += size - self._held.pop(key, (None, 0))[1]
        self._held[key] = weakref.ref(columns), size
        if self._cells > _MOST_HELD_CELLS or len(self._held) > 2 * _MOST_COPIES:
            self._make_room()
        return columns

    def _make_room(self) -> None:
        self._held = {key: held for key, held in self._held.items() if held[0]() is not None}
        sizes = [size for _, size in self._held.values()]
        # A thorough run keeps a split's two sides and their frame, whatever their size.
        self._cells, most = sum(sizes), max(_MOST_HELD_CELLS, 3 * max(sizes))
        while self._cells > most or len(self._held) > _MOST_COPIES:
            crowded = len(self._held) > _MOST_COPIES
            oldest = next(key for key, (_, size) in self._held.items() if crowded or size > _SMALL)
            reference, size = self._held.pop(oldest)
            self._cells -= size
            if dropped := reference():
                dropped.values = None
