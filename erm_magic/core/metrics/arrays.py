"""Labels, predictions and weights as people hold them, turned into clean arrays."""

from datetime import date
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows

Array = NDArray[Any]
_MOST_FRACTIONAL_LABELS = 20


def as_targets(values: Any, name: str) -> Array:
    """Return numbers or strings, one per row (or a row of them, for several outputs)."""
    if not count_rows(values, name):
        raise InputError(f"{name} has no rows. Pass at least one.")
    try:
        array = values.toarray() if sparse.issparse(values) else np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name} is not an array ({cause}). Pass a NumPy array.") from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)  # NumPy would spell a NaN among strings "nan".
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Pass one entry, or one row, per row.")
    if array.dtype.kind in "OT":
        array = _unboxed(array.astype(object, copy=False), name)
    if array.dtype.kind in "fmM" and (bad := np.count_nonzero(~np.isfinite(array))):
        raise InputError(
            f"{name} holds {bad:,} NaN, missing or infinite values. Fill them, or drop those rows."
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def _unboxed(array: Array, name: str) -> Array:
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    # A missing date (NaT) is unequal to itself.
    dates = all(issubclass(kind, date) for kind in kinds) and (array == array).all()
    if dates or all(issubclass(kind, str) for kind in kinds):
        return array
    if all(issubclass(kind, Number | np.bool_) for kind in kinds):
        unboxed = np.array(items).reshape(array.shape)
        return unboxed.astype(float) if unboxed.dtype == object else unboxed
    usual = str if str in kinds else Number
    odd = next(item for item in items if not isinstance(item, usual))
    raise InputError(
        f"{name} holds {odd!r:.30}, which is missing (NaN) or unlike its other values. "
        "Pass only strings or only numbers: fill such values, or drop their rows."
    )


def as_numbers(values: Any, name: str) -> Array:
    """Return finite floats."""
    array = as_targets(values, name)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold numbers; got {array.ravel()[:1].tolist()[0]!r:.30}. "
            "Pass numbers, or choose a metric of labels, such as accuracy."
        )
    return array.astype(float, copy=False)


def as_labels(labels: Any) -> tuple[Any, ...]:
    """Return the classes that ``labels=`` names, in their order."""
    names = as_targets(list(labels) if isinstance(labels, set) else labels, "labels")
    if names.ndim > 1 or len(np.unique(names)) < len(names):
        raise InputError(f"labels must name each class once; got {names.tolist()!r:.40}.")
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
    if values.dtype.kind not in "OU":
        distinct = np.unique(values)
        return distinct, np.searchsorted(distinct, values)
    # Hashing strings is ten times faster than sorting them.
    items = values.ravel().tolist()
    position = {item: i for i, item in enumerate(sorted(set(items)))}
    codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
    return np.array(list(position), dtype=object), codes.reshape(values.shape)


def encode(arrays: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Return the sorted labels of all the named arrays, and each array as positions among them."""
    texts = [name for name, array in arrays.items() if array.dtype.kind in "OUS"]
    if others := [name for name in arrays if texts and name not in texts]:
        text, number = (arrays[name].ravel()[:1].tolist()[0] for name in (texts[0], others[0]))
        raise InputError(
            f"{texts[0]} holds strings ({text!r:.30}) and {others[0]} holds numbers ({number!r}). "
            "Use the same labels in both."
        )
    parts = {name: factorize(array) for name, array in arrays.items()}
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
    true = np.unique(fractions(y_true))
    predicted = true[:0] if y_pred is None else np.unique(fractions(y_pred))
    shared = y_pred is None or np.isin(predicted, true).any()
    if shared and len(np.union1d(true, predicted)) <= _MOST_FRACTIONAL_LABELS:
        return
    if len(predicted) or (y_pred is not None and y_pred.ndim > y_true.ndim):
        raise InputError(
            f"{metric} needs labels, but y_pred holds probabilities or scores. "
            "Threshold them or take their argmax, or choose roc_auc, brier, log_loss or rmse."
        )
    if len(true):
        raise InputError(
            f"{metric} needs labels, but y_true holds {true[0]:g}. "
            "Pass the true labels first, or choose rmse, mae or r2."
        )
