"""The user's data as rows: which can be read without side effects, and at what cost."""

import math
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from erm_magic.capture.calls import packages_of
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows
from erm_magic.core.metrics import as_targets, factorize
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import detached, digest, hash_rows

# Arrays of these packages are in memory. Any other may load, compute or use up something.
_EAGER = {"numpy", "pandas", "polars", "torch", "tensorflow", "jax", "jaxlib"}
# Hashing a cell that holds a Python object takes as long as this many numbers do.
_OBJECT_COST, _LIST_COST, _SPARSE_COST = 40, 10, 6
# Sparse labels are scored as an array, at about ten bytes a cell.
_MOST_SPARSE_LABELS = 5_000_000
_KEY_CELLS, _FEWEST_KEY_ROWS = 2**14, 8


def rows_in(data: Any) -> int:
    """Return the number of rows in data that can be read without side effects, or else 0."""
    kind = type(data)
    if kind is np.ndarray:
        return len(data) if data.ndim else 0
    eager = not _EAGER.isdisjoint(packages_of(kind)) and hasattr(kind, "__array__")
    if not (eager or kind in (list, tuple) or sparse.issparse(data)):
        return 0
    if not getattr(data, "is_cpu", True) or (np.ma.isMA(data) and np.ma.is_masked(data)):
        return 0
    with suppress(InputError):
        return count_rows(data)
    return 0


def snapshot(values: Any) -> Array | None:
    """Return a clean copy of labels or predictions, or None for what is not such an array."""
    if sparse.issparse(values) and math.prod(values.shape) > _MOST_SPARSE_LABELS:
        return None
    with suppress(InputError):
        return np.array(as_targets(detached(values), "values")) if rows_in(values) else None
    return None


def distinct(values: Array) -> set[Any]:
    """Return the values that occur."""
    return set((values if values.dtype.kind in "OU" else factorize(values)[0]).ravel().tolist())


def cost_of(data: Any) -> int:
    """Return the work of hashing the data, in numbers hashed: about 5 ns each."""
    if sparse.issparse(data):
        return int(data.nnz) * _SPARSE_COST
    if isinstance(data, list | tuple):
        return _cells(data) * (_OBJECT_COST if isinstance(data[0], str) else _LIST_COST)
    if nw.dependencies.is_pandas_dataframe(data):
        dtypes = data.dtypes.tolist()
        if dtypes and all(hasattr(dtype, "fill_value") for dtype in dtypes):
            return len(data) * _SPARSE_COST * math.isqrt(len(dtypes))  # Counting is slow.
        return len(data) * sum(map(_weight, dtypes))
    if nw.dependencies.is_polars_dataframe(data):
        return len(data) * sum(map(_weight, data.dtypes))
    return _cells(data) * _weight(data.dtype)


def key_step(data: Any) -> int:
    """Return which every-so-many-th rows stand for the data. It depends on the shape alone."""
    return max(1, min(math.ceil(_cells(data) / _KEY_CELLS), rows_in(data) // _FEWEST_KEY_ROWS))


def key_of(data: Any, hashes: Any = None) -> int:
    """Return a hash by which the data is known again; ``hashes`` are its rows', if at hand."""
    step = key_step(data)
    if hashes is not None:
        return hash((len(hashes), digest(hashes[::step])))
    rows = data.tocsr() if sparse.issparse(data) else getattr(data, "iloc", data)
    return hash((rows_in(data), digest(hash_rows(data if step == 1 else rows[::step]))))


def _cells(data: Any) -> int:
    if not isinstance(data, list | tuple):
        return int(math.prod(data.shape))
    first = data[0]
    shape = (
        (len(first),) if type(first) in (list, tuple) else np.shape(first) if rows_in(first) else ()
    )
    return len(data) * math.prod(shape)


def _weight(dtype: Any) -> int:
    told = getattr(dtype, "is_numeric", True)  # A method in Polars, and a property in TensorFlow.
    numeric = getattr(dtype, "kind", "f") in "biufmM" and (told() if callable(told) else told)
    return 1 if numeric else _OBJECT_COST
