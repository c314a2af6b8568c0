"""Whether predicting once more can do nothing but compute. What is not known to be pure is not."""

import inspect
import sys
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from erm_magic.capture.adapters import adapter_of
from erm_magic.capture.calls import is_users, packages_of

# The compiled classes of CatBoost and scikit-learn name these as their packages.
_COMPILED = ("_catboost", "_loss")
_FUNCTIONS = {"sklearn", "numpy", "scipy"}
_PLAIN = (str, bytes, int, float, complex, type(None), slice, range, np.generic, np.dtype)
# These are copied with the model, so the user's own do not advance.
_GENERATORS = (np.random.RandomState, np.random.Generator)
# A fit reads these, and a prediction does not.
_ONLY_FOR_FITTING = {"scoring", "scorer_", "score_func", "cv", "refit", "cv_results_", "callbacks"}
_ONLY_FOR_FITTING |= {"param_grid", "param_distributions", "eval_metric", "objective", "memory"}
_PREDICTING = ("predict", "predict_proba", "decision_function", "transform")
# Longer collections are alike throughout, as a forest's trees and a vocabulary are.
_MOST_ITEMS = 50
_DEEPEST = 12


def is_pure(value: Any, depth: int = 0) -> bool:
    """Whether a model, or any part or parameter of one, is plain data or a known library's code."""
    if isinstance(value, _PLAIN + _GENERATORS) or sparse.issparse(value):
        return True
    if depth > _DEEPEST:
        return False
    if isinstance(value, np.ndarray):
        return value.dtype != object or is_pure(value.flat[:2].tolist(), depth + 1)
    if isinstance(value, list | tuple | set | frozenset | dict):
        items = list(value.values() if isinstance(value, dict) else value)
        alike = len(items) > _MOST_ITEMS and len({*map(type, items)}) == 1
        return all(is_pure(item, depth + 1) for item in (items[:2] if alike else items))
    package = packages_of(type(value))[0]
    known = package in _COMPILED or adapter_of(package).pure
    if callable(value) and (isinstance(value, type) or not known):
        return _is_library_function(value)
    if package in ("pandas", "ctypes", "numpy"):
        return True
    if not known or _acts(held := getattr(value, "__dict__", {})):
        return False
    methods = (getattr(type(value), name, None) for name in _PREDICTING)
    if any(inspect.isfunction(f) and is_users(f.__code__.co_filename) for f in methods):
        return False  # The user has patched the library's class.
    return all(is_pure(part, depth + 1) for k, part in held.items() if k not in _ONLY_FOR_FITTING)


def _is_library_function(value: Any) -> bool:
    """Whether a function or class is a library's. A wrapper can borrow its name, not its place."""
    if not (inspect.isroutine(value) or isinstance(value, type | np.ufunc | type(np.clip))):
        return False
    name = value.__name__
    homes = [str(getattr(value, "__module__", None)), "numpy", "scipy.special"]
    known = (h for h in homes if h.partition(".")[0] in _FUNCTIONS and "random" not in h)
    found = any(getattr(sys.modules.get(home), name, None) is value for home in known)
    return found or value in (int, float, str, bool, object)


def _acts(settings: dict[str, Any]) -> bool:
    """Whether an estimator is set to read files, draw at random, or report progress."""
    words = {value for value in settings.values() if type(value) is str}
    draws = not words.isdisjoint({"stratified", "uniform"}) and "constant" in settings
    draws = draws or settings.get("sample_posterior") is True
    unseeded = draws and settings.get("random_state") is None
    reports = "estimators_" in settings and "n_jobs" in settings and bool(settings.get("verbose"))
    return unseeded or reports or settings.get("input") in ("file", "filename")


def holds_plain_values(data: Any) -> bool:
    """Whether data holds only numbers, text and dates, so that a copy shares no row's object."""
    if nw.dependencies.is_pandas_dataframe(data):
        return all(
            holds_plain_values(data.iloc[:, i]) for i, t in enumerate(data.dtypes) if t.kind == "O"
        )
    if isinstance(data, list | tuple):
        cells = [cell for row in data for cell in (row if type(row) in (list, tuple) else [row])]
    else:
        cells = (
            np.asarray(data).ravel().tolist()
            if getattr(getattr(data, "dtype", None), "kind", "") == "O"
            else []
        )
    return all(
        issubclass(kind, _PLAIN) or packages_of(kind)[0] in ("pandas", "datetime")
        for kind in {*map(type, cells)}
    )
