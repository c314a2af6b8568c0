"""A set of rows, known by hashes: what they hold, where they came from and what has seen them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from erm_magic.core.records.columns import Columns, columns_of
from erm_magic.core.records.fingerprints import (
    Hashes,
    as_sparse,
    as_table,
    collision_chance,
    digest,
    hash_rows,
    hash_table,
    pair,
    set_digest,
)
from erm_magic.core.records.units import Units, find_units

Positions = NDArray[np.intp]
# Among this many distinct rows, chance never makes every count a multiple of one number.
_FEWEST_REPEATED = 20
# A larger frame is hashed in pieces, and about this many of its rows tell how varied it is.
_MOST_CELLS_AT_ONCE, _SAMPLED_ROWS = 2**21, 256


@dataclass(frozen=True, eq=False)
class Step:
    """One fit of a preprocessing step.

    Attributes
    ----------
    learns
        What it took from the rows: their inputs, their labels too, or the rows themselves,
        as a resampler does.
    n
        The rows that it was fitted on, or that a resampler returned.
    after_split
        Whether those rows were the training part of a split.
    """

    name: str
    learns: Literal["inputs", "labels", "rows"]
    n: int
    cell: int | None = None
    after_split: bool = False


@dataclass(frozen=True, eq=False)
class Part:
    """One side of a split.

    ``source`` holds the ``key`` of each array that was split. A ``nested`` split divided a part of
    an earlier one, so further rows are held back elsewhere.
    """

    held_out: bool
    source: frozenset[int]
    nested: bool


@dataclass(frozen=True, eq=False)
class Rows:
    """The fingerprints of a model's inputs, or of labels.

    Attributes
    ----------
    values, origin
        A hash of each row as it is, and as it was before any preprocessing that was seen.
    index
        A hash of each row's label in a pandas index.
    counts_up
        Whether that index is just 0, 1, 2 and so on, and so names no source row.
    times, dated
        Each row's time, and whether it is a date that the rows carry or only their declared order.
    groups, weights
        A hash of each row's group, and each row's weight, where the rows have them.
    collision
        The chance that two rows are equal merely because the columns take few values.
    steps
        The steps that these rows passed through, each with the rows that it was fitted on.
    part
        The side of a split that these rows are.
    key
        A hash of a few of the rows, by which a watched array is known again at little cost.
    hashed
        False for data too large to hash while watching. ``values`` are then mere row numbers.
    place
        Each row's position in the array that a split divided.
    columns
        The values themselves, or a sample of them.
    """

    values: Hashes
    origin: Hashes
    index: Hashes | None = None
    counts_up: bool = True
    times: NDArray[np.int64] | None = None
    dated: bool = True
    groups: Hashes | None = None
    weights: NDArray[np.float64] | None = None
    collision: float = 0.0
    steps: dict[Step, NDArray[np.bool_]] = field(default_factory=dict)
    part: Part | None = None
    key: int = 0
    hashed: bool = True
    place: Positions | None = None
    columns: Columns | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def in_order(self) -> int:
        """One hash for these rows in this order."""
        return digest(self.values)

    @cached_property
    def as_set(self) -> int:
        """One hash for these rows in any order."""
        return set_digest(self.values)

    @cached_property
    def tally(self) -> tuple[Hashes, NDArray[np.intp]]:
        """The distinct rows, and how often each occurs."""
        return np.unique(self.values, return_counts=True)

    @property
    def is_complete(self) -> bool:
        """Whether every row was hashed, and is still among the columns if those were copied."""
        return self.hashed and (self.columns is None or self.columns.whole)

    @property
    def in_time(self) -> bool:
        """Whether the rows follow each other in time."""
        return self.times is not None and bool(self.times.min() < self.times.max())

    def inherit(self, parent: "Rows", positions: Positions | None = None) -> "Rows":
        """Return these rows with the history of those that they were made from.

        ``positions`` says where each lies in ``parent``; without it, they match one for one.
        """
        made = parent if positions is None else parent.take(positions)
        return replace(self.named_like(made), origin=made.origin, steps=self.steps | made.steps)

    def named_like(self, other: "Rows") -> "Rows":
        """Return these rows with what the other knows of each, where they lack their own."""
        named = other if self.counts_up and other.index is not None else self
        timed = self if self.in_time else other
        return replace(
            self,
            index=named.index,
            counts_up=named.counts_up,
            times=timed.times,
            dated=timed.dated,
            groups=other.groups if self.groups is None else self.groups,
            weights=other.weights if self.weights is None else self.weights,
            part=self.part or other.part,
            place=other.place if self.place is None else self.place,
        )

    def take(self, positions: Positions) -> "Rows":
        """Return the rows at the given positions."""
        columns = {name: getattr(self, name) for name in _PER_ROW}
        taken = {name: column[positions] for name, column in columns.items() if column is not None}
        if self.origin is self.values:
            taken["origin"] = taken["values"]
        taken["columns"] = self.columns and self.columns.take(positions)
        steps = {step: seen[positions] for step, seen in self.steps.items()}
        return replace(self, **taken, counts_up=self.index is None, steps=steps, part=None, key=0)


_PER_ROW = ("values", "origin", "index", "times", "groups", "weights", "place")


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled rows. ``inputs`` is None when only the labels were seen."""

    inputs: Rows | None
    labels: Rows

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def pairs(self) -> Hashes:
        """A hash of each row with its label."""
        if self.inputs is None:
            return self.labels.values
        return pair(self.inputs.values, self.labels.values)

    @cached_property
    def rows(self) -> Rows:
        """The inputs, or else the labels, with all that either knows of each row."""
        return self.labels if self.inputs is None else self.inputs.named_like(self.labels)

    @cached_property
    def units(self) -> Units:
        """What is independent among the rows: they themselves, their groups, or blocks in time."""
        rows, groups = self.rows, self.rows.groups
        if groups is None and self.inputs is not None and rows.hashed:
            counts = np.unique(self.pairs, return_counts=True)[1]
            copied = len(counts) >= _FEWEST_REPEATED and np.gcd.reduce(counts) > 1
            groups = self.pairs if copied else None
        ordered = rows.times if rows.times is not None and rows.in_time else False
        return find_units(len(self), groups, ordered=ordered)

    def take(self, positions: Positions) -> "Sample":
        """Return the labelled rows at the given positions."""
        inputs = None if self.inputs is None else self.inputs.take(positions)
        return Sample(inputs, self.labels.take(positions))

    def declare(self, **known: Any) -> "Sample":
        """Return the sample with the given ``groups``, ``weights`` or ``times`` on its rows."""
        known = {name: value for name, value in known.items() if value is not None}
        return Sample(self.inputs, replace(self.labels, **known)) if known else self


def fingerprint(data: Any) -> Rows:
    """Return the fingerprints of an array, data frame, series, sparse matrix or list."""
    if (matrix := as_sparse(data)) is not None:
        values, collision = hash_rows(matrix), 0.0
    elif hasattr(data, "columns") and np.prod(data.shape) > _MOST_CELLS_AT_ONCE:
        some = getattr(data, "iloc", data)[:: max(1, len(data) // _SAMPLED_ROWS)]
        values, collision = hash_rows(data), collision_chance(as_table(some))
    else:
        table = as_table(data)
        values, collision = hash_table(table), collision_chance(table)
    return named(Rows(values, values, collision=collision), data)


def named(rows: Rows, data: Any) -> Rows:
    """Return the rows with the index and the dates of the data that they stand for."""
    if not nw.dependencies.is_pandas_dataframe(data) and not nw.dependencies.is_pandas_series(data):
        column = sorted_time_column(data)
        return replace(rows, times=column[1]) if column else rows
    index, column = data.index, sorted_time_column(data)
    times = _index_times(index)
    return replace(
        rows,
        index=index_hashes(index),
        counts_up=index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))),
        times=column[1] if times is None and column else times,
    )


def index_hashes(index: Any) -> Hashes:
    """Return a hash of each label in a pandas index."""
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu":
        return np.array(index, np.int64).view(np.uint64)  # Whole numbers are their own hashes.
    times = _index_times(index)
    return hash_rows(index.to_numpy() if times is None else times)


def sample_of(X: Any, y: Any) -> Sample:
    """Return the fingerprints and the columns of labelled rows; ``X`` may be None."""
    inputs = None if X is None else replace(fingerprint(X), columns=columns_of(X, copy=False))
    return Sample(inputs, replace(fingerprint(y), columns=columns_of(y)))


def time_columns(data: Any) -> dict[int, NDArray[np.int64]]:
    """Return a frame's columns of dates by their positions."""
    if nw.dependencies.is_pandas_dataframe(data):
        dated = [i for i, dtype in enumerate(data.dtypes) if dtype.kind == "M"]
        return {i: _microseconds(data.iloc[:, i]) for i in dated}
    if nw.dependencies.is_polars_dataframe(data):
        columns = enumerate(nw.from_native(data, eager_only=True).iter_columns())
        dates = (nw.Date, nw.Datetime)
        return {i: _microseconds(c.to_numpy()) for i, c in columns if c.dtype in dates}
    return {}


def sorted_time_column(data: Any, back: float = 0) -> tuple[int, NDArray[np.int64]] | None:
    """Return the place and the dates of a column that sorts a frame, as birthdays seldom do.

    The dates may step ``back`` on this share of the rows.
    """
    for place, times in time_columns(data).items():
        steps = np.diff(times)
        if steps.any() and min(np.mean(steps < 0), np.mean(steps > 0)) <= back:
            return place, times
    return None


def _index_times(index: Any) -> NDArray[np.int64] | None:
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    return _microseconds(index) if index.dtype.kind == "M" else None


def _microseconds(dates: Any) -> NDArray[np.int64]:
    return np.asarray(dates, "datetime64[us]").astype(np.int64)
