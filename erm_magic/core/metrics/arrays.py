"""Labels, predictions and weights as people hold them, turned into clean arrays."""

import math
from collections import defaultdict
from datetime import date, datetime, timedelta
from itertools import count
from numbers import Integral, Number
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from erm_magic.core.errors import InputError, got
from erm_magic.core.inputs import count_rows
from erm_magic.core.tensors import on_host

Array = NDArray[Any]
# Half stars from 0 to 10 are labels; more distinct fractions are measurements.
MOST_FRACTIONAL_LABELS = 20
# Beyond this, a float stands for several integers.
EXACT_INTEGERS = 2**53
DURATIONS = "holds durations, which have no unit. Divide by one, such as np.timedelta64(1, 'h')."
# Scoring holds about six arrays of a sparse matrix's dense size.
_MOST_DENSE_BYTES = 100_000_000
_KINDS = {"U": "strings", "S": "bytes", "M": "dates", "m": "durations", "c": "complex numbers"}
# A longer range is a slip, and as an array would take gigabytes.
_LONGEST_RANGE = 100_000_000


def as_targets(values: Any, name: str) -> Array:
    """Return numbers or strings, one per row (or a row of them, for several outputs)."""
    values = on_host(values, name)
    if not count_rows(values, name):
        raise InputError(f"{name} has no rows. Pass at least one.")
    if isinstance(values, range) and len(values) > _LONGEST_RANGE:
        raise InputError(f"{name} is a range of {len(values):,} numbers. Pass the values you have.")
    if isinstance(values, np.ma.MaskedArray) and (masked := np.count_nonzero(values.mask)):
        raise InputError(f"{name} holds {masked:,} masked values. Fill them, or drop those rows.")
    if sparse.issparse(values):
        values = _dense(values, name)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{name} is not an array ({type(error).__name__}). Pass a NumPy array, or rows of one "
            "length."
        ) from error
    if isinstance(values, list | tuple) and (array.dtype.kind in "US" or _beyond_floats(array)):
        # NumPy would spell a NaN among strings "nan", and round integers that fit no one type.
        array = np.asarray(values, dtype=object)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Pass one entry, or one row, per row.")
    if array.dtype.kind in "OT":
        array = _unboxed(array.astype(object, copy=False), name)
    if array.dtype.kind in "fmM" and (bad := np.count_nonzero(~np.isfinite(array))):
        raise InputError(
            f"{name} holds {bad:,} NaN, missing or infinite values. Fill them, or drop those rows."
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def _dense(matrix: Any, name: str) -> Array:
    """Return a sparse matrix as an array, in which a label's mark takes one byte."""
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    if matrix.dtype != bool and is_binary(matrix.data):
        matrix = matrix.astype(np.int8)
    if (size := math.prod(matrix.shape) * matrix.dtype.itemsize) > _MOST_DENSE_BYTES:
        rows = matrix.shape[0] * _MOST_DENSE_BYTES // size
        raise InputError(
            f"{name} would take {size / 1e6:,.0f} MB as an array. Pass a random sample of at most "
            f"{rows:,} rows, or give each row's loss to bound_losses."
        )
    return np.asarray(matrix.toarray())


def _beyond_floats(array: Array) -> bool:
    """Whether it holds numbers so large that floats cannot tell neighbouring integers apart."""
    if array.dtype.kind not in "iuf" or not array.size:
        return False
    return bool(max(array.max().item(), -array.min().item()) >= EXACT_INTEGERS)


def _kind(array: Array) -> str:
    """Return what the array holds, in a word."""
    if array.dtype.kind != "O":
        return _KINDS.get(array.dtype.kind, "numbers")
    return _kind_of(array.flat[0])


def _kind_of(item: Any) -> str:
    if isinstance(item, datetime):
        return "times with a zone" if item.tzinfo else "times without a zone"
    if isinstance(item, date):
        return "date objects"
    return "strings" if isinstance(item, str) else "numbers"


def _unboxed(array: Array, name: str) -> Array:
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    # A missing date (NaT) is unequal to itself.
    dates = all(issubclass(kind, date) for kind in kinds) and (array == array).all()
    if dates and len(mixed := set(map(_kind_of, items))) > 1:
        raise InputError(f"{name} mixes {' and '.join(sorted(mixed))}. Use one kind.")
    if dates or all(issubclass(kind, str) for kind in kinds):
        return array
    for boxed, dtype in ((bytes, "S"), (timedelta, "m8[us]")):
        if all(issubclass(kind, boxed) for kind in kinds):
            return array.astype(dtype)
    if all(issubclass(kind, Number | np.bool_) for kind in kinds):
        unboxed = np.array(items).reshape(array.shape)
        if unboxed.dtype.kind in "fO" and all(issubclass(kind, Integral) for kind in kinds):
            return np.array([int(item) for item in items], dtype=object).reshape(array.shape)
        return unboxed.astype(float) if unboxed.dtype == object else unboxed
    usual = next((kind for kind in (str, bytes) if kind in kinds), Number)
    odd = next(item for item in items if not isinstance(item, usual))
    missing = type(odd).__name__ in ("NoneType", "NAType", "NaTType")
    shown = repr(odd) if missing else f"a {type(odd).__name__}"
    raise InputError(
        f"{name} holds {shown}, which is missing (NaN) or unlike its other values. "
        "Pass only strings or only numbers: fill such values, or drop their rows."
    )


def as_numbers(values: Any, name: str) -> Array:
    """Return finite floats."""
    array = as_targets(values, name)
    if array.dtype.kind == "m":
        raise InputError(f"{name} {DURATIONS}")
    if array.dtype.kind not in "biufO" or _kind(array) != "numbers":
        raise InputError(
            f"{name} must hold numbers; got {_kind(array)}. "
            "Pass numbers, or choose a metric of labels, such as accuracy."
        )
    return array.astype(float, copy=False)


def as_labels(labels: Any) -> tuple[Any, ...]:
    """Return the classes that ``labels=`` names, in their order."""
    names = as_targets(list(labels) if isinstance(labels, set) else labels, "labels")
    if names.ndim > 1 or len(np.unique(names)) < len(names):
        raise InputError(f"labels must name each class once; got {got(names.tolist())}.")
    return tuple(names.tolist())


def as_weights(weights: Any, n: int) -> Array | None:
    """Return weights whose mean is 1, or None when all rows weigh the same."""
    if weights is None:
        return None
    array = as_numbers(weights, "weights")
    if array.shape != (n,):
        raise InputError(f"weights has shape {array.shape} for {n:,} rows. Pass one per row.")
    if array.min() < 0 or not array.any():
        raise InputError(f"weights must be 0 or more, and not all 0; the least is {array.min():g}.")
    return None if array.min() == array.max() else array / array.mean()


def factorize(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each entry's position among them."""
    if (
        values.dtype.kind in "bi"
        and values.size
        and 0 <= values.min() <= values.max() < values.size
    ):
        # Labels that count from 0 need no sort.
        numbers = values.astype(np.intp, copy=False)
        present = np.bincount(numbers.ravel()) > 0
        return np.flatnonzero(present).astype(values.dtype), (present.cumsum() - 1)[numbers]
    if values.dtype.kind not in "OU":
        distinct = np.unique(values)
        return distinct, np.searchsorted(distinct, values)
    # Hashing strings is ten times faster than sorting them.
    met = defaultdict[Any, int](count().__next__)
    codes = np.fromiter(map(met.__getitem__, values.ravel().tolist()), np.intp, values.size)
    names = sorted(met)
    ranks = np.argsort([met[name] for name in names])
    return np.array(names, dtype=object), ranks[codes].reshape(values.shape)


def check_comparable(arrays: dict[str, Array]) -> None:
    """Refuse labels that cannot be told equal or unequal across the named arrays."""
    (name, array), *others = arrays.items()
    for other_name, other in others:
        if _kind(array) != _kind(other):
            one, two = _kind(array), _kind(other)
            raise InputError(
                f"{name} holds {one} and {other_name} holds {two}. Use the same labels in both."
            )
        check_exact(array, other, f"{name} and {other_name}")


def check_exact(first: Array, second: Array, names: str) -> None:
    """Refuse ids of which one side has been rounded to floats."""
    floats = [array for array in (first, second) if array.dtype.kind == "f"]
    if len(floats) == 1 and _beyond_floats(floats[0]):
        raise InputError(
            f"{names} mix integers with floats too large to tell them apart. "
            "Use the same labels in both, as integers or strings."
        )


def encode(arrays: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Return the sorted labels of all the named arrays, and each array as positions among them."""
    check_comparable(arrays)
    parts = {name: factorize(array) for name, array in arrays.items()}
    if any(_beyond_floats(distinct) for distinct, _ in parts.values()):
        # NumPy compares signed with unsigned 64-bit integers as floats, and Python does not.
        parts = {name: (part[0].astype(object), part[1]) for name, part in parts.items()}
    classes = np.unique(np.concatenate([distinct for distinct, _ in parts.values()]))
    return classes, {
        name: np.searchsorted(classes, distinct)[codes] for name, (distinct, codes) in parts.items()
    }


def fractions(values: Array) -> Array:
    """Return the entries that are not whole numbers."""
    return values[values != np.round(values)] if values.dtype.kind == "f" else np.empty(0)


def check_labels(y_true: Array, y_pred: Array | None, metric: str) -> None:
    """Refuse probabilities and measurements where labels are needed.

    A few fractions pass as labels if both arrays use them, or if ``y_pred`` is not given.
    """
    if y_true.dtype.kind != "f" and (y_pred is None or y_pred.dtype.kind != "f"):
        return
    true = np.unique(fractions(y_true))
    predicted = true[:0] if y_pred is None else np.unique(fractions(y_pred))
    shared = y_pred is None or np.isin(predicted, true).any()
    if shared and len(np.union1d(true, predicted)) <= MOST_FRACTIONAL_LABELS:
        return
    if len(predicted) or (y_pred is not None and y_pred.ndim > y_true.ndim):
        raise InputError(
            f"{metric} needs labels, but y_pred holds probabilities or scores. "
            "Threshold them or take their argmax, or choose roc_auc, brier, log_loss or rmse."
        )
    if len(true):
        raise InputError(
            f"{metric} needs labels, but y_true holds fractions. "
            "Pass the true labels first, or choose rmse, mae or r2."
        )


def is_binary(values: Array) -> bool:
    """Whether every value is 0 or 1."""
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def is_one_hot(labels: Array) -> bool:
    """Whether each row marks exactly one of several classes with a 1."""
    if labels.ndim != 2 or labels.shape[1] < 2 or labels.dtype.kind not in "biuf":
        return False
    return bool(((labels == 1).sum(axis=1) == 1).all() and np.count_nonzero(labels) == len(labels))
