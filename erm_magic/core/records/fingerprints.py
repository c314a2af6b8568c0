"""One 64-bit hash per row, equal for equal values in whichever container they are held.

Hashes of text last only as long as the process, and none is ever saved.
"""

import datetime
import decimal
import functools
import math
import numbers
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Hashes = NDArray[np.uint64]

# Blocks of this many cells stay in the processor's cache.
_BLOCK_CELLS = 2**15
# Frames are converted this many cells at a time, so that none is ever copied whole.
_CHUNK_CELLS = 2**20
_ODD = np.uint64(0x9E3779B97F4A7C15)
_EXACT_IN_FLOATS = 2**53
_HASHED_BY_VALUE = (str, bytes, datetime.date, datetime.timedelta, decimal.Decimal, np.generic)
# A list or array in a cell, such as an embedding, is known by its length and first items.
_ITEMS_IN_CELL = 16
_PROBE_ROWS, _PROBE_COLUMNS = 128, 256
# From this many rows on, pandas finds a column's distinct texts sooner than all can be hashed.
_FACTORIZED_ROWS = 1000
# Sorted or cyclic labels have fewer changes or a shorter period than these; shuffled ones do not.
_FEWEST_CHANGES, _LONGEST_PERIOD = 12, 32


def hash_rows(data: Any) -> Hashes:
    """Return a hash of each row of an array, data frame, sparse matrix or list."""
    if (matrix := as_sparse(data)) is not None:
        return np.concatenate([_hash_sparse(chunk) for chunk in _chunks(matrix, matrix.nnz)])
    if hasattr(data, "columns") and (cells := math.prod(data.shape)) > _CHUNK_CELLS:
        return np.concatenate([hash_table(as_table(chunk)) for chunk in _chunks(data, cells)])
    return hash_table(as_table(data))


def hash_table(table: NDArray[Any]) -> Hashes:
    """Return a hash of each row of a result of `as_table`."""
    keys = _first_column_keys(table.shape[1])
    step = max(1, _BLOCK_CELLS // max(1, table.shape[1]))
    hashes = np.empty(len(table), np.uint64)
    for start in range(0, len(table), step):
        hashes[start : start + step] = _scramble(table[start : start + step]) @ keys
    return hashes


def as_sparse(data: Any) -> Any:
    """Return a sparse matrix, or a frame of sparse columns, by rows; and None for dense data."""
    if sparse.issparse(data):
        return data.tocsr()
    if nw.dependencies.is_pandas_dataframe(data) and data.shape[1]:
        zero_filled = (getattr(dtype, "fill_value", None) == 0 for dtype in data.dtypes)
        return data.sparse.to_coo().tocsr() if all(zero_filled) else None
    return None


def as_table(data: Any) -> NDArray[Any]:
    """Return dense data as a 2-D array of numbers, with a numeric code in place of other values."""
    if nw.dependencies.is_pandas_dataframe(data):
        if all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(data.dtypes)):
            return _as_numbers(data.to_numpy())
        return np.column_stack([_series_as_numbers(column) for _, column in data.items()])
    if nw.dependencies.is_pandas_series(data):
        return _series_as_numbers(data)[:, None]
    if nw.dependencies.is_polars_dataframe(data):
        return np.column_stack([_as_numbers(_values(column)) for column in data.iter_columns()])
    if isinstance(data, list | tuple) and data and not _holds_numbers(data):
        nested = isinstance(data[0], list | tuple) and len({*map(len, data)}) == 1
        array = np.array(data, object) if nested else np.fromiter(data, object, len(data))
    else:
        array = _values(data) if hasattr(data, "to_numpy") else np.asarray(detached(data))
    return _as_numbers(array.reshape(len(array), math.prod(array.shape[1:])))


def detached(data: Any) -> Any:
    """Return a tensor without its gradient, which NumPy refuses, and other data as it is."""
    return data.detach() if getattr(data, "requires_grad", False) is True else data


def pair(first: Hashes, second: Hashes) -> Hashes:
    """Return one hash for each pair of hashes."""
    return (first ^ (first >> np.uint64(31))) * _ODD + second


def digest(array: NDArray[Any]) -> int:
    """Return one hash for a numeric array, in its order."""
    return hash(array.tobytes())


def set_digest(hashes: Hashes) -> int:
    """Return one hash for a collection of rows, in any order."""
    mixed = (hashes ^ (hashes >> np.uint64(29))) * _ODD
    return hash((len(hashes), int((mixed ^ (mixed >> np.uint64(32))).sum())))


def locate(hashes: NDArray[Any], among: NDArray[Any]) -> NDArray[np.intp]:
    """Return a position of each value in ``among``, or -1 where it is absent."""
    if not len(among):
        return np.full(len(hashes), -1)
    order, asked = np.argsort(among), np.argsort(hashes)
    # Searching in sorted order is several times faster on large inputs.
    nearest = np.empty(len(hashes), np.intp)
    nearest[asked] = np.searchsorted(among[order], hashes[asked])
    found = order[nearest.clip(max=len(among) - 1)]
    return np.where(among[found] == hashes, found, -1)


def is_among(hashes: NDArray[Any], among: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether each value is found among the others. Most often none is."""
    ordered, asked = np.sort(among), np.sort(hashes)
    if (
        not len(among)
        or not (ordered.take(ordered.searchsorted(asked), mode="clip") == asked).any()
    ):
        return np.zeros(len(hashes), bool)
    return locate(hashes, among) >= 0


def share_among(hashes: Hashes, among: Hashes) -> float:
    """Return the share of the hashes that are found among the others."""
    return float(np.mean(is_among(hashes, among)))


def collision_chance(table: NDArray[Any]) -> float:
    """Return the chance that two rows are equal, were the columns independent."""
    probe = table[:: max(1, len(table) // _PROBE_ROWS), :_PROBE_COLUMNS]
    ordered = np.sort(_scramble(probe), axis=0)
    rows = np.arange(len(probe))[:, None]
    starts_run = np.concatenate([np.ones_like(ordered[:1], bool), ordered[1:] != ordered[:-1]])
    equal_pairs = (rows - np.maximum.accumulate(rows * starts_run, axis=0)).sum(axis=0)
    return float(np.prod(equal_pairs / max(1, math.comb(len(probe), 2))))


def looks_shuffled(labels: Hashes) -> bool:
    """Whether other rows would hardly have these labels in this order, as sorted ones would."""
    if np.count_nonzero(labels[1:] != labels[:-1]) < _FEWEST_CHANGES:
        return False
    periods = np.flatnonzero(labels[1 : min(_LONGEST_PERIOD, len(labels) // 2)] == labels[0]) + 1
    return not any(np.array_equal(labels[period:], labels[:-period]) for period in periods)


def _chunks(data: Any, cells: int) -> Iterator[Any]:
    n, rows = data.shape[0], getattr(data, "iloc", data)
    step = max(1, n * _CHUNK_CELLS // max(cells, 1))
    return iter([data]) if step >= n else (rows[i : i + step] for i in range(0, n, step))


def _values(column: Any) -> NDArray[Any]:
    """Return a series' values. Dates with a time zone become instants, not objects."""
    zoned = getattr(column.dtype, "tz", None) is not None
    return np.asarray(column, "datetime64[us]") if zoned else np.asarray(column.to_numpy())


def _series_as_numbers(column: Any) -> NDArray[Any]:
    # Columns of objects are left out: pandas would call their own `__hash__`.
    if len(column) >= _FACTORIZED_ROWS and column.dtype.name in ("str", "string", "category"):
        places, distinct = column.array.factorize(use_na_sentinel=False)
        return np.asarray(_as_numbers(_values(distinct))[places])
    return _as_numbers(_values(column))


def _holds_numbers(items: Any) -> bool:
    """Whether NumPy makes a table of numbers of a list, going by its first and last rows."""
    ends = items[0], items[-1]
    if all(isinstance(end, list | tuple) for end in ends):
        return len({*map(len, items)}) == 1 and all(map(_holds_numbers, filter(None, ends)))
    if all(hasattr(end, "shape") for end in ends):
        return len({getattr(item, "shape", None) for item in items}) == 1
    return all(isinstance(item, numbers.Real | np.bool_) for item in items[:_PROBE_COLUMNS])


def _as_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        return array.astype(np.int64)
    values = array.ravel().tolist()
    # Each pass over scattered strings is slow, so text takes only one.
    with suppress(TypeError):
        codes = np.fromiter(map(str.__hash__, values), np.int64, array.size) >> 11
        return codes.astype(float).reshape(array.shape)
    if {*map(type, values)} <= {str, int, float, bool, type(None)}:
        known = {value: _code(value) for value in set(values)}
        return np.fromiter(map(known.__getitem__, values), float, len(values)).reshape(array.shape)
    return np.fromiter(map(_code, values), float, len(values)).reshape(array.shape)


def _code(value: Any) -> float:
    """Return a number for any cell, without calling a method that the user wrote."""
    if type(value) is int and abs(value) >= 2**64:  # No array holds it, and a float would round it.
        return float(hash(hex(value)) >> 11)
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    if value is None:
        return math.nan
    if type(value) is np.ndarray and value.dtype != object:
        value = value.size, value.flat[:_ITEMS_IN_CELL].tobytes()
    elif type(value) in (list, tuple):
        value = len(value), *(str(_code(item)) for item in value[:_ITEMS_IN_CELL])
    elif type(value) is dict:
        value = tuple(str(_code(item)) for item in value.items())
    elif not isinstance(value, _HASHED_BY_VALUE):
        value = ("object", id(value))
    return float(hash(value) >> 11)


def _scramble(values: NDArray[Any]) -> Hashes:
    """Spread each number's bits. Zero stays zero, so sparse and dense rows hash alike."""
    floats = np.add(values, 0.0, dtype=np.float64, order="C")  # Also turns -0.0 into 0.0.
    if values.dtype.kind == "f":
        floats[np.isnan(floats)] = np.nan
    long_ids = values.dtype.kind in "iu" and values.itemsize == 8
    rounded = np.abs(floats) >= _EXACT_IN_FLOATS if long_ids else None
    bits: Hashes = floats.view(np.uint64)
    if rounded is not None and rounded.any():
        bits[rounded] = values[rounded].view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= _ODD
    bits ^= bits >> np.uint64(29)
    return bits


def _column_keys(columns: NDArray[Any]) -> Hashes:
    return _scramble(columns + math.pi) * _ODD | np.uint64(1)


@functools.lru_cache(maxsize=16)
def _first_column_keys(count: int) -> Hashes:
    return _column_keys(np.arange(count))


def _hash_sparse(matrix: Any) -> Hashes:
    terms = _scramble(matrix.data) * _column_keys(matrix.indices)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return np.asarray(np.diff(running[matrix.indptr]))
