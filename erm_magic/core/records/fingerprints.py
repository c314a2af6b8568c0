"""One 64-bit hash per row, equal for equal values in whichever container they are held.

Hashes of text last only as long as the process, and none is ever saved.
"""

import hashlib
import math
import numbers
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Hashes = NDArray[np.uint64]

# Blocks of this many cells stay in the processor's cache.
_BLOCK_CELLS = 2**15
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LONGEST_PERIOD = 32
_PROBE_ROWS, _PROBE_COLUMNS = 128, 256


def hash_rows(data: Any) -> Hashes:
    """Return a hash of each row of an array, data frame, sparse matrix or list."""
    if sparse.issparse(data):
        return _hash_sparse(data.tocsr())
    table = as_table(data)
    keys = _column_keys(np.arange(table.shape[1]))
    step = max(1, _BLOCK_CELLS // max(1, table.shape[1]))
    hashes = np.empty(len(table), np.uint64)
    for start in range(0, len(table), step):
        hashes[start : start + step] = _scramble(table[start : start + step]) @ keys
    return hashes


def as_table(data: Any) -> NDArray[Any]:
    """Return dense data as a 2-D array of numbers, with a numeric code in place of other values."""
    frame = nw.from_native(data, eager_only=True, pass_through=True) if _is_frame(data) else None
    if isinstance(frame, nw.DataFrame):
        return _frame_table(frame)
    array = np.asarray(detached(data), dtype=object if _is_text_list(data) else None)
    array = array.reshape(len(array), math.prod(array.shape[1:]))
    return _as_numbers(array)


def detached(data: Any) -> Any:
    """Return a tensor without its gradient, which NumPy refuses, and other data as it is."""
    return data.detach() if getattr(data, "requires_grad", False) is True else data


def pair(first: Hashes, second: Hashes) -> Hashes:
    """Return one hash for each pair of hashes."""
    return (first ^ (first >> np.uint64(31))) * _ODD + second


def digest(array: NDArray[Any]) -> int:
    """Return one hash for a numeric array, in its order."""
    content = np.ascontiguousarray(array).data
    return int.from_bytes(hashlib.sha1(content, usedforsecurity=False).digest()[:8])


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
    if np.count_nonzero(labels[1:] != labels[:-1]) < 12:
        return False
    periods = np.flatnonzero(labels[1 : min(_LONGEST_PERIOD, len(labels) // 2)] == labels[0]) + 1
    return not any(np.array_equal(labels[period:], labels[:-period]) for period in periods)


def _is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and len(set(data.columns)) == len(data.columns)


def _is_text_list(data: Any) -> bool:
    """Whether NumPy would pad every item to the length of the longest, or turn numbers to text."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0] if isinstance(data[0], list | tuple) else data[:1]
    return any(isinstance(item, str) for item in first)


def _frame_table(frame: nw.DataFrame[Any]) -> NDArray[Any]:
    if all(dtype.is_numeric() for dtype in frame.schema.values()):
        return _as_numbers(frame.to_numpy())
    return np.column_stack([_as_numbers(column.to_numpy()) for column in frame.iter_columns()])


def _as_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        return array.astype(np.int64)
    values = array.ravel().tolist()
    try:
        codes = {value: _code(value) for value in set(values)}
        coded = map(codes.__getitem__, values)
    except TypeError:  # Cells that hold lists or dicts cannot be hashed.
        coded = map(_code, map(repr, values))
    return np.fromiter(coded, float, len(values)).reshape(array.shape)


def _code(value: object) -> float:
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    return math.nan if value is None else float(hash(value) >> 11)


def _scramble(values: NDArray[Any]) -> Hashes:
    """Spread each number's bits. Zero stays zero, so sparse and dense rows hash alike."""
    floats = np.add(values, 0.0, dtype=np.float64, order="C")  # Also turns -0.0 into 0.0.
    floats[np.isnan(floats)] = np.nan
    bits: Hashes = floats.view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= _ODD
    bits ^= bits >> np.uint64(29)
    return bits


def _column_keys(columns: NDArray[Any]) -> Hashes:
    return _scramble(columns + math.pi) * _ODD | np.uint64(1)


def _hash_sparse(matrix: Any) -> Hashes:
    terms = _scramble(matrix.data) * _column_keys(matrix.indices)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return np.asarray(np.diff(running[matrix.indptr]))
