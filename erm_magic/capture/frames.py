"""Find the user's tables that some rows came from, and each row's position in them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from erm_magic.capture.arrays import cost_of
from erm_magic.capture.samples import MOST_COPY_COST, MOST_WATCHED_CELLS
from erm_magic.core.records.columns import (
    MOST_CELLS,
    SAME,
    Columns,
    Floats,
    correlations,
    rows_at,
    some,
)
from erm_magic.core.records.fingerprints import Hashes, as_table, hash_rows, hash_table, locate
from erm_magic.core.records.rows import Positions, Sample, index_hashes

# Reading the index and the dates of a longer table takes over 30 ms.
_MOST_TRIED, _MOST_MERGED, _MOST_ROWS = 8, 3, 500_000
# Rows are the table's if a column agrees on this many, and rises and falls this often among them.
_PROBE_ROWS, _FEWEST_TURNS, _PROBE_COLUMNS = 48, 3, 3000
# Rows with no index are looked up by a few of their values, in tables of up to this cost.
_MOST_SEARCH_COST, _SEARCH_COLUMNS, _DISTINCT = 600_000, 4, 0.9
# Of a table that is too large to copy, this many columns that may be ids are.
_MOST_IDS = 4


@dataclass(eq=False)
class UserTable:
    """A frame or an array of the user's. It must not outlive the cell."""

    data: Any

    @cached_property
    def is_pandas(self) -> bool:
        """Whether it has an index."""
        return bool(nw.dependencies.is_pandas_dataframe(self.data))

    @cached_property
    def names(self) -> list[Any]:
        """The names of its columns, or their numbers."""
        return list(getattr(self.data, "columns", range(self.data.shape[1])))

    @cached_property
    def levels(self) -> list[str]:
        """The names in its index."""
        names = self.data.index.names if self.is_pandas else ()
        return [name for name in names if isinstance(name, str) and name not in self.names]

    @cached_property
    def index(self) -> Hashes | None:
        """A hash of each label in its index."""
        return index_hashes(self.data.index) if self.is_pandas else None

    @cached_property
    def table(self) -> Floats | None:
        """All of it as numbers, if it is small."""
        return as_table(self.data) if cost_of(self.data) <= _MOST_SEARCH_COST else None

    def column(self, name: Any) -> Any:
        """Return a column, or a level of the index."""
        if name in self.levels:
            return self.data.index.get_level_values(name).to_series()
        place = self.names.index(name)
        return self.data.iloc[:, place] if self.is_pandas else self.data[:, place]


Found = list[tuple[UserTable, Positions]]


class Frames:
    """The tables among a namespace's variables, the latest first."""

    def __init__(self, namespace: Mapping[str, Any], *, thorough: bool) -> None:
        self._namespace, self._thorough = namespace, thorough

    @cached_property
    def _sources(self) -> list[UserTable]:
        named = list(self._namespace.items())
        tables = {id(value): value for name, value in named if name[:1] != "_" and _is_table(value)}
        return [UserTable(data) for data in reversed(tables.values())]

    def holding(
        self, samples: Sequence[Sample], *, column: str | None = None, more: int = 0
    ) -> Found:
        """Return the tables that hold all of the rows once, with their positions; widest first.

        They must have at least so many ``more`` rows.
        """
        n = sum(map(len, samples)) + more
        most = math.inf if self._thorough or column else _MOST_ROWS
        sources = [source for source in self._sources if n <= len(source.data) <= most]
        sources.sort(
            key=lambda s: (column not in s.names + s.levels, not hasattr(s.data, "columns"))
        )
        sources, found = sources[:_MOST_TRIED], dict[UserTable, Positions]()
        probe = _probe(samples) if sources else None
        for search in (False, True) if probe else ():
            for source in (source for source in sources if source not in found):
                known = [at for other, at in found.items() if len(other.data) == len(source.data)]
                ways = _by_values(source, samples) if search and not found else iter(known[:1])
                for at in ways if search else _by_name(source, samples):
                    if probe and _holds(source, at, *probe):
                        found[source] = at
                        break
        return sorted(found.items(), key=lambda item: -len(item[0].names))

    def beside(self, found: Found) -> Columns | None:
        """Return a copy of the tables' columns at the rows' positions, as far as is cheap."""
        columns: dict[Any, Floats] = {}
        for source, at in found[:_MOST_MERGED]:
            names = [name for name in dict.fromkeys(source.names) if name not in columns]
            cells = len(at) * (len(names) + len(columns))
            cheap = cells <= MOST_WATCHED_CELLS and cost_of(source.data) <= MOST_COPY_COST
            if columns and not hasattr(source.data, "columns"):
                continue
            if names and (cheap or (self._thorough and cells <= MOST_CELLS)):
                table = as_table(rows_at(source.data, at))
                columns = dict(zip(source.names, table.T, strict=True)) | columns
                names = []
            ids = [
                n for n in names[:_PROBE_ROWS] if "float" not in str(source.column(n).dtype).lower()
            ]
            for name in (*source.levels, *ids[:_MOST_IDS]):
                columns[name] = as_table(rows_at(source.column(name), at))[:, 0]
        if not columns:
            return None
        values = np.array(list(columns.values()), np.float64).T
        return Columns(tuple(columns), values, len(values), np.arange(len(values)))


def _is_table(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.ndim == 2 and value.dtype.kind in "biuf" and value.size > 0
    kind = type(value)
    if kind.__name__ != "DataFrame" or kind.__module__.partition(".")[0] not in (
        "pandas",
        "polars",
    ):
        return False
    return bool(value.shape[1]) and not hasattr(next(iter(value.dtypes)), "fill_value")


def _probe(samples: Sequence[Sample]) -> tuple[Positions, Floats] | None:
    """Return the places of a few of the rows, and their values with their labels."""
    places, values, start = [], [], 0
    for sample in samples:
        X, y = sample.inputs.columns if sample.inputs else None, sample.labels.columns
        kept = [c for c in (X, y) if c is not None and c.values is not None]
        if not kept:
            return None
        fewest = min(kept, key=lambda columns: len(columns.at)).at
        at = fewest[some(len(fewest), _PROBE_ROWS)]
        places.append(start + at)
        rows = [(c.values, np.searchsorted(c.at, at).clip(max=len(c.at) - 1)) for c in kept]
        values.append(np.hstack([v[i, :_PROBE_ROWS] for v, i in rows if v is not None]))
        start += len(sample)
    alike = len({side.shape[1] for side in values}) == 1
    return (np.concatenate(places), np.concatenate(values)) if alike else None


def _holds(source: UserTable, at: Positions, places: Positions, values: Floats) -> bool:
    """Whether the rows lie at these positions, as a column that both have shows."""
    if at.min() < 0 or at.max() >= len(source.data) or np.bincount(at).max() > 1:
        return False
    with np.errstate(all="ignore"):
        steps = np.diff(values[np.argsort(at[places])], axis=0)
        telling = np.minimum((steps > 0).sum(axis=0), (steps < 0).sum(axis=0)) >= _FEWEST_TURNS
        theirs = as_table(rows_at(source.data, at[places]))[:, :_PROBE_COLUMNS].astype(float)
        return bool((np.abs(correlations(values[:, telling], theirs)) > SAME).any())


def _by_name(source: UserTable, samples: Sequence[Sample]) -> Iterator[Positions]:
    """Yield where the rows may lie: by a split that was seen, by their index, or as they are."""
    rows = [sample.rows for sample in samples]
    places = [side.place for side in rows if side.place is not None]
    indexes = [side.index for side in rows if side.index is not None]
    if len(places) == len(rows):
        yield np.concatenate(places)
    if len(indexes) == len(rows) and source.index is not None:
        yield locate(np.concatenate(indexes), source.index)
    if len(source.data) == sum(map(len, rows)):
        yield np.arange(len(source.data))


def _by_values(source: UserTable, samples: Sequence[Sample]) -> Iterator[Positions]:
    """Yield where the rows lie by their values: all that they once had, or a few columns."""
    if (table := source.table) is None:
        return
    yield _matched(np.concatenate([s.rows.origin for s in samples]), hash_table(table))
    sides = [s.inputs.columns for s in samples if s.inputs and s.inputs.columns]
    parts = [side.values for side in sides if side.whole and side.values is not None]
    if len(parts) < len(samples):
        return
    variety = (np.diff(np.sort(parts[0][:_PROBE_ROWS], axis=0), axis=0) > 0).sum(axis=0)
    pairs = []
    for j in np.argsort(-variety, kind="stable")[:_SEARCH_COLUMNS]:
        has = np.all([(table == value).any(axis=0) for value in parts[0][:8, j]], axis=0)
        pairs += [(j, has.argmax())] * bool(has.any())
    if pairs:
        ours, theirs = map(list, zip(*pairs, strict=True))
        own = np.concatenate([part[:, ours] for part in parts])
        yield _matched(hash_rows(own), hash_rows(table[:, theirs]))


def _matched(hashes: Hashes, among: Hashes) -> Positions:
    """Return each row's position. Equal rows take the positions of their equals in turn."""
    order, asked = np.argsort(among, kind="stable"), np.argsort(hashes, kind="stable")
    known, wanted = among[order], hashes[asked]
    turn = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    at = (np.searchsorted(known, wanted) + turn).clip(max=len(known) - 1)
    found = np.empty(len(hashes), np.intp)
    found[asked] = np.where(known[at] == wanted, order[at], -1)
    return found if np.mean(turn == 0) >= _DISTINCT else np.full(len(hashes), -1)
