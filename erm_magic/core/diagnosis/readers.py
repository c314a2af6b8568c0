"""How a refit is read: as a score, as per-row losses, or as its predictions."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from erm_magic.core.errors import InputError
from erm_magic.core.metrics import (
    METRICS,
    Metric,
    Scored,
    default_metric,
    resolve_metric,
    score_rows,
)
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.models import RESPONSES
from erm_magic.core.metrics.scorers import is_made, read_scorer
from erm_magic.core.metrics.table import UNNAMED
from erm_magic.core.naming import describe
from erm_magic.core.refit import Reader
from erm_magic.core.refit.boosters import library_of
from erm_magic.core.results.diagnosis import Units

_STOCK_SCORES = (ClassifierMixin.score, RegressorMixin.score, KNeighborsClassifier.score)
_NAMES = frozenset(get_scorer_names())


def method_for(model: Any, metric: Metric) -> str:
    """Return the name of the model's method whose output the metric needs."""
    methods = RESPONSES.get(metric.needs, ("predict",))
    method = next((method for method in methods if hasattr(model, method)), None)
    if method is None:
        raise InputError(
            f"{describe(model)} has no {' or '.join(methods)}, which {metric.name} needs. "
            "Choose another metric, or a model that has it."
        )
    return method


def score_reader(model: Any, scoring: Any) -> tuple[Reader, Metric, int]:
    """Return a reader of scores, their metric, and the sign that scikit-learn gives them."""
    last = model[-1] if isinstance(model, Pipeline) else model
    stock = getattr(type(last), "score", _STOCK_SCORES[0]) in _STOCK_SCORES or library_of(last)
    if scoring is None and not stock:
        return Reader(None, _own_score), UNNAMED, 1
    scoring = _as_scorer(scoring)
    metric = default_metric(model) if scoring is None else resolve_metric(scoring)
    if is_made(scoring):
        sign = read_scorer(scoring)[1]
    elif metric.base == "scorer" and callable(scoring):
        return Reader(None, scoring), metric, 1
    else:
        sign = -1 if isinstance(scoring, str) and scoring.startswith("neg_") else 1
    squares = partial(_from_squares, metric) if _is_squared(metric) else None
    return Reader(method_for(model, metric), partial(_scores, metric), squares), metric, sign


def asked_metric(model: Any, metric: Any) -> Metric:
    """Return the metric that was given, or else the model's own."""
    return default_metric(model) if metric is None else resolve_metric(_as_scorer(metric))


def units_of(asked: Metric, loss: Metric, y: Any) -> Units | None:
    """Return how the metric that was asked for follows from `row_losses`, if it is another."""
    if loss.higher_is_better:
        return Units(loss.name, 1.0, -1.0)
    if asked.family == "r2":
        # Of several outputs it is a mean of ratios, which no one MSE gives.
        spread = float(np.var(y, dtype=float)) if y.size == len(y) else 0.0
        return Units(asked.name, 1.0, -1 / spread) if spread else None
    if asked.zero_one and asked.higher_is_better:
        return Units(asked.name, 1.0, -1.0)
    return Units(asked.name, root=True) if asked.as_loss and y.size == len(y) else None


def loss_metric(model: Any, metric: Any) -> Metric:
    """Return the metric as a loss whose terms add up: error rate for accuracy, MSE for R²."""
    found = asked_metric(model, metric)
    return METRICS[found.as_loss] if found.as_loss else found


def _as_scorer(scoring: Any) -> Any:
    """Return the scorer for one of scikit-learn's names, since it also says what to predict."""
    return get_scorer(scoring) if isinstance(scoring, str) and scoring in _NAMES else scoring


def loss_name(metric: Metric) -> str:
    """Return what `row_losses` measures."""
    return f"1 − {metric.name}" if metric.higher_is_better else metric.name


def row_losses(metric: Metric, y: Array, output: Array, classes: Any) -> Array:
    """Return a loss per row whose mean is the risk.

    For a metric that is no mean, a row's loss is the risk plus the row's influence on it.
    """
    scored = _scored(metric, y, output, classes)
    values = np.full(scored.n, scored.value)
    if scored.linear is not None:
        values += scored.n * (scored.linear.influence - scored.linear.influence.mean())
    return 1 - values if metric.higher_is_better else values


def loss_reader(model: Any, metric: Metric) -> Reader:
    """Return a reader of each row's loss."""
    return Reader(method_for(model, metric), partial(_losses, metric))


def outputs(_: Any, stack: Array, classes: Any) -> Array:
    """Keep the outputs as they are."""
    if stack.dtype.kind == "f" and not np.isfinite(stack).all():
        raise ValueError("The model predicted NaN or infinity.")
    return stack


def class_columns(wanted: Array, _: Any, stack: Array, classes: Any) -> Array:
    """Return probabilities with a column for each wanted class, seen in training or not."""
    columns = np.zeros((*stack.shape[:2], len(wanted)))
    columns[..., np.searchsorted(wanted, wanted if classes is None else classes)] = outputs(
        _, stack, None
    )
    return columns


def _own_score(fitted: Any, X: Any, y: Any) -> float:
    return float(fitted.score(X) if y is None else fitted.score(X, y))


def _losses(metric: Metric, y: Array, stack: Array, classes: Any) -> list[Any]:
    return [row_losses(metric, y, output, classes) for output in stack]


def _scores(metric: Metric, y: Array, stack: Array, classes: Any) -> Any:
    """Return the score of each refit. The commonest metrics score a whole stack at once."""
    plain = metric == METRICS.get(metric.base) and stack.shape[1:] == y.shape[:1] == y.shape
    if plain and metric.zero_one and classes is not None:
        right = (stack == y).mean(axis=1)
        return (right if metric.higher_is_better else 1 - right).tolist()
    if plain and _is_squared(metric) and y.dtype.kind in "fiu":
        errors, centred = np.subtract(stack, y, dtype=float), y - y.sum(dtype=float) / len(y)
        # A dot product would wake NumPy's BLAS threads, which then fight SciPy's in the next fit.
        squares = np.einsum("ij,ij->i", errors, errors).tolist()
        spread = float(np.einsum("i,i", centred, centred))
        if math.isfinite(sum(squares)) and spread > 1e-20 * len(y) * float(y[0]) ** 2:
            return [_from_squares(metric, total, spread, len(y)) for total in squares]
    return [_scored(metric, y, output, classes).value for output in stack]


def _is_squared(metric: Metric) -> bool:
    plain = metric == METRICS.get(metric.base)
    return plain and METRICS.get(metric.as_loss, metric) == METRICS["mse"]


def _from_squares(metric: Metric, errors: float, spread: float, rows: float) -> float:
    return 1 - errors / spread if metric.family == "r2" else metric.from_loss(errors / rows)


def _scored(metric: Metric, y: Array, output: Array, classes: Any) -> Scored:
    if metric.needs == "scores" and output.ndim == 1:
        output = np.c_[-output, output]
    return score_rows(metric, y, output, classes=classes if y.ndim == 1 else None)


def directed(metric: Metric, y: Array | None) -> Metric:
    """Return a user's function with its direction, which only calling it can tell."""
    if metric.function is not None and y is not None:
        with suppress(InputError):
            return score_rows(metric, y, np.roll(y, 1, axis=0)).metric
    return metric
