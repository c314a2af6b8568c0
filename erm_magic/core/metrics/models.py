"""What is asked of a fitted model: its predictions, and whether it is a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.metrics.arrays import Array, as_targets
from erm_magic.core.metrics.metric import Metric
from erm_magic.core.metrics.outputs import Outputs
from erm_magic.core.naming import describe
from erm_magic.core.tensors import on_host

RESPONSES = {
    "scores": ("decision_function", "predict_proba"),
    "probabilities": ("predict_proba",),
}


def is_search(model: Any) -> bool:
    """Whether the model is a parameter search, fitted or not."""
    traits = ("estimator", "scoring", "refit", "error_score")
    return isinstance(model, BaseEstimator) and all(hasattr(model, name) for name in traits)


@contextmanager
def predicting(model: Any, method: str) -> Iterator[None]:
    """Turn whatever a model's method raises into a refusal."""
    try:
        yield
    except NotFittedError as error:
        raise InputError(f"{describe(model)} is not fitted. Call its fit first.") from error
    except Exception as error:
        raise InputError(
            f"{describe(model)} could not predict ({type(error).__name__}). Pass rows like those "
            f"that it was fitted on; its own {method} says what is wrong with these."
        ) from error


def predict_for(model: Any, X: Any, metric: Metric) -> Array:
    """Return the predictions that the metric needs; a classifier's scores get a column a class."""
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class, not a fitted model. Create and fit one.")
    # Keras, statsmodels and boosters give their probabilities through predict.
    plain = metric.needs not in RESPONSES or not isinstance(model, BaseEstimator)
    methods = RESPONSES.get(metric.needs, ()) + ("predict",) * plain
    method = next((method for method in methods if hasattr(model, method)), None)
    if method is None:
        raise InputError(
            f"{type(model).__name__} has no {' or '.join(methods)}, which {metric.name} needs. "
            "Pass a fitted model that has it, or pass labels and predictions instead."
        )
    rows = on_host(X, "X") if isinstance(model, BaseEstimator) else X
    with predicting(model, method), kept_random_state():
        predictions = getattr(model, method)(rows)
    if method == "predict_proba" and isinstance(predictions, list):
        shapes = {np.shape(output)[1:] for output in predictions}
        if shapes == {(2,)}:  # Several labels: a pair of columns for each.
            predictions = np.column_stack([output[:, 1] for output in map(np.asarray, predictions)])
    clean = as_targets(predictions, "The model's output")
    return np.c_[-clean, clean] if method == "decision_function" and clean.ndim == 1 else clean


def outputs_for(model: Any, X: Any, y: Array, metric: Metric) -> Outputs:
    """Return those predictions with the model's own classes, to be scored against ``y``."""
    classes = getattr(model, "classes_", None) if y.ndim == 1 else None
    return Outputs(predict_for(model, X, metric), "final", classes=classes)
