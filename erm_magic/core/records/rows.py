"""A set of rows, known by hashes: what they hold, where they came from and what has seen them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from erm_magic.core.records.fingerprints import (
    Hashes,
    as_table,
    collision_chance,
    digest,
    hash_rows,
    pair,
    set_digest,
)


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

    ``source`` holds the ``as_set`` hashes of the arrays that were split. A ``nested`` split
    divided a part of an earlier one, so further rows are held back elsewhere.
    """

    held_out: bool
    source: frozenset[int]
    nested: bool


@dataclass(frozen=True, eq=False)
class Rows:
    """The fingerprints of a model's inputs. They hold none of the values.

    Attributes
    ----------
    values, origin
        A hash of each row as it is, and as it was before any preprocessing that was seen.
    index
        A hash of each row's label in a pandas index.
    counts_up
        Whether that index is just 0, 1, 2 and so on, and so names no source row.
    times
        Each row's time, when the rows carry one.
    collision
        The chance that two rows are equal merely because the columns take few values.
    steps
        The steps that these rows passed through, each with the rows that it was fitted on.
    part
        The side of a split that these rows are.
    """

    values: Hashes
    origin: Hashes
    index: Hashes | None = None
    counts_up: bool = True
    times: NDArray[np.int64] | None = None
    collision: float = 0.0
    steps: dict[Step, NDArray[np.bool_]] = field(default_factory=dict)
    part: Part | None = None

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

    def inherit(self, parent: "Rows", positions: NDArray[np.intp] | None = None) -> "Rows":
        """Return these rows with the history of those that they were made from.

        ``positions`` says where each lies in ``parent``; without it, they match one for one.
        """
        made = parent if positions is None else parent.take(positions)
        return replace(self.named_like(made), origin=made.origin, steps=self.steps | made.steps)

    def named_like(self, other: "Rows") -> "Rows":
        """Return these rows with the other's index, times and part, where they lack their own."""
        named = other if self.counts_up and other.index is not None else self
        times = other.times if self.times is None else self.times
        part = self.part or other.part
        return replace(self, index=named.index, counts_up=named.counts_up, times=times, part=part)

    def take(self, positions: NDArray[np.intp]) -> "Rows":
        """Return the rows at the given positions."""
        return Rows(
            self.values[positions],
            self.origin[positions],
            index=None if self.index is None else self.index[positions],
            counts_up=self.index is None,
            times=None if self.times is None else self.times[positions],
            collision=self.collision,
            steps={step: seen[positions] for step, seen in self.steps.items()},
        )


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
        """The inputs, or else the labels, with the index, times and part that either carries."""
        return self.labels if self.inputs is None else self.inputs.named_like(self.labels)

    def take(self, positions: NDArray[np.intp]) -> "Sample":
        """Return the labelled rows at the given positions."""
        inputs = None if self.inputs is None else self.inputs.take(positions)
        return Sample(inputs, self.labels.take(positions))


def fingerprint(data: Any, table: NDArray[Any] | None = None) -> Rows:
    """Return the fingerprints of an array, data frame, series, sparse matrix or list.

    Pass ``table`` when ``as_table(data)`` is at hand.
    """
    if sparse.issparse(data):
        values, collision = hash_rows(data), 0.0
    else:
        table = as_table(data) if table is None else table
        values, collision = hash_rows(table), collision_chance(table)
    if not nw.dependencies.is_pandas_dataframe(data) and not nw.dependencies.is_pandas_series(data):
        return Rows(values, values, times=_sorted_time_column(data), collision=collision)
    index = data.index
    times = _index_times(index)
    return Rows(
        values,
        values,
        index=hash_rows(index.to_numpy() if times is None else times),
        counts_up=index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))),
        times=_sorted_time_column(data) if times is None else times,
        collision=collision,
    )


def sample_of(X: Any, y: Any) -> Sample:
    """Return the fingerprints of labelled rows; ``X`` may be None."""
    return Sample(None if X is None else fingerprint(X), fingerprint(y))


def _index_times(index: Any) -> NDArray[np.int64] | None:
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    return _microseconds(index.values) if index.dtype.kind == "M" else None


def _sorted_time_column(data: Any) -> NDArray[np.int64] | None:
    """Return a column of dates by which a frame is sorted; a date of birth seldom is."""
    if nw.dependencies.is_pandas_dataframe(data):
        dated = [i for i, dtype in enumerate(data.dtypes) if dtype.kind == "M"]
        columns = [data.iloc[:, i].values for i in dated]
    elif nw.dependencies.is_polars_dataframe(data):
        frame = nw.from_native(data, eager_only=True)
        columns = [c.to_numpy() for c in frame.iter_columns() if c.dtype in (nw.Date, nw.Datetime)]
    else:
        return None
    for times in map(_microseconds, columns):
        steps = np.diff(times)
        if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
            return times
    return None


def _microseconds(dates: NDArray[Any]) -> NDArray[np.int64]:
    return dates.astype("datetime64[us]").astype(np.int64)
