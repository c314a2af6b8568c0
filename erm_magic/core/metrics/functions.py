"""Score rows with a function that the table does not compute: scikit-learn's or the user's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.faults import contained, from_signal
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.metrics.arrays import Array, as_numbers, check_exact, check_labels, factorize
from erm_magic.core.metrics.metric import POSITIVE, Metric, Scored


@contextmanager
def without_side_effects(metric: Metric) -> Iterator[None]:
    """Keep the user's own function from warning, and from advancing the global generators.

    That swaps global state, which other threads share. So scikit-learn's functions go without:
    they draw no random numbers, and `Metric.defined` spares them the rows that they warn about.
    """
    with np.errstate(all="ignore"):
        if metric.own:
            with kept_random_state(), warnings.catch_warnings(action="ignore"):
                yield
        else:
            yield


def call(metric: Metric, y_true: Array, y_pred: Array, weights: Array | None) -> Array:
    """Return what the function gives on copies of the rows: a number, or per-row losses."""
    assert metric.function is not None
    options = {} if weights is None else {"sample_weight": weights.copy()}
    return np.asarray(metric.function(y_true.copy(), y_pred.copy(), **options), dtype=float)


def apply_function(rows: Scored, classes: Any) -> tuple[Scored, Array | None]:
    """Return the rows with the function's value, or else with the per-row losses that it gives."""
    metric = rows.metric
    if metric.function is None:
        raise InputError(f"{metric.name} cannot be computed from rows. Name a metric instead.")
    if metric.needs == "labels" and not metric.own:
        check_labels(rows.y_true, rows.y_pred, metric.name)
        check_exact(rows.y_true, rows.y_pred, "y_true and y_pred")
    if metric.needs == "numbers" and not metric.own and rows.y_pred.dtype.kind in "iu":
        # Differences of small or unsigned integers wrap around.
        rows = replace(rows, y_pred=rows.y_pred.astype(float))
    rows = replace(rows, y_pred=_positive_column(rows, classes))
    try:
        with without_side_effects(metric):
            result = call(metric, rows.y_true, rows.y_pred, None if metric.own else rows.weights)
            if metric.own:
                metric = _directed(rows, result)
                if not result.ndim and rows.weights is not None:
                    result = call(metric, rows.y_true, rows.y_pred, rows.weights)
    except Exception as error:
        if from_signal(error):
            raise
        cause = error if isinstance(error, InputError) else type(error).__name__
        raise InputError(
            f"{metric.name} failed ({cause}). Pass a function of "
            "(y_true, y_pred) that returns one loss per row, or else a number"
            + (" and takes sample_weight." if rows.weights is not None else ".")
        ) from error
    if metric.own and result.ndim and len(result) == rows.n:
        return replace(rows, metric=metric), as_numbers(result, f"The result of {metric.name}")
    if result.ndim or not np.isfinite(result) or metric.loss_range:
        wanted = "one loss per row" if metric.loss_range else "a finite number, or one loss per row"
        got = f"shape {result.shape}" if result.ndim else f"{result:g}"
        raise InputError(f"{metric.name} returned {got}. Make it return {wanted}.")
    # Rounding can put a perfect score a hair outside its range.
    inside = float(np.clip(result, *metric.limits))
    value = inside if np.isclose(inside, result, rtol=0, atol=1e-12) else float(result)
    return replace(rows, metric=metric, value=value), None


def _positive_column(rows: Scored, classes: Any) -> Array:
    """Return two classes' scores as the positive one's, as scikit-learn's scorers hand them on."""
    by_column = rows.metric.needs in ("scores", "probabilities")
    if not by_column or rows.y_true.ndim > 1 or rows.y_pred.shape[1:] != (2,):
        return rows.y_pred
    labels = factorize(rows.y_true)[0] if classes is None else np.asarray(classes)
    first = len(labels) == 2 and labels.tolist()[0] == rows.metric.pos_label
    return rows.y_pred[:, 0 if first else 1]


def _directed(rows: Scored, result: Array) -> Metric:
    """Tell a score from a loss by what it gives for perfect predictions; else trust its name."""
    metric, higher = rows.metric, rows.metric.higher_is_better and not result.ndim
    with contained():
        perfect = call(metric, rows.y_true, rows.y_true, None).mean()
        other = result.mean()
        if perfect == other:
            other = call(metric, rows.y_true, np.sort(rows.y_true, axis=0)[::-1], None).mean()
        higher = bool(perfect > other) if abs(perfect - other) > 0 else higher
        if not result.ndim and perfect == higher:  # A perfect score of 1, or a perfect loss of 0.
            limits = (-np.inf, 1.0) if higher else POSITIVE
            metric = replace(metric, limits=limits) if _stays_within(rows, *limits) else metric
    return metric if metric.base == "scorer" else replace(metric, higher_is_better=higher)


def _stays_within(rows: Scored, low: float, high: float) -> bool:
    """Whether errors of the opposite sign leave the function in range, as a mean error's do not."""
    with contained():
        swapped = call(rows.metric, rows.y_pred, rows.y_true, None)
        return not (swapped < low or swapped > high)
    return True
