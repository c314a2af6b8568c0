"""Find the one obvious model and test set among the user's variables."""

import re
from collections.abc import Mapping
from typing import Any

from IPython.core.error import UsageError
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

_HELD_OUT = re.compile(r"test|val|hold|dev|(?:\b|_|[xX])te?(?:\b|_)", re.IGNORECASE)
_FEATURES = re.compile(r"^[xX]|(?<=_)[xX](?=_|$)|(?<=[a-z])X")
_MOST_LISTED = 6


def guess_arguments(namespace: Mapping[str, Any]) -> list[str]:
    """Return the names of the model, its test rows and their labels, or list the candidates."""
    public = {name: value for name, value in namespace.items() if not name.startswith("_")}
    # Reversed, so that a model known by several names goes by its first.
    models = {id(value): name for name, value in reversed(public.items()) if _is_model(value)}
    pairs = [
        (name, labels)
        for name in public
        if _HELD_OUT.search(name)
        for labels in dict.fromkeys(_FEATURES.sub(letter, name, 1) for letter in "yY")
        if labels != name and _length(public.get(labels)) == _length(public[name]) > 0
    ]
    names = list(reversed(models.values()))
    # A variant such as X_test_scaled has no labels of its own, yet may be what the model takes.
    tests = [
        (other, labels)
        for name, labels in pairs
        for other in public
        if other.lower().startswith(name.lower())
        and _length(public[other]) == _length(public[name])
    ]
    if len(names) == len(tests) == 1:
        return [*names, *tests[0]]
    example = " ".join([*(names or ["model"])[:1], *(tests or [("X_test", "y_test")])[0]])
    raise UsageError(
        f"No score was seen, and there is no one obvious choice. Fitted models: {_listed(names)}. "
        f"Test sets: {_listed([' '.join(test) for test in tests])}. Name them: %erm_bound {example}"
    )


def _is_model(value: Any) -> bool:
    if not (isinstance(value, BaseEstimator) and hasattr(value, "predict")):
        return False
    try:
        check_is_fitted(value)
    except (NotFittedError, TypeError):
        return False
    return True


def _length(value: Any) -> int:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", None)
    return shape[0] if isinstance(shape, tuple) and shape else 0


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED] + ["…"] * (len(names) > _MOST_LISTED)) or "none"
