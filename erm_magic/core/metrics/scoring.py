"""Score rows in any metric."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics import losses as per_row
from erm_magic.core.metrics.arrays import (
    DURATIONS,
    EXACT_INTEGERS,
    Array,
    as_numbers,
    as_targets,
    as_weights,
    fractions,
)
from erm_magic.core.metrics.classes import check_shapes, code_rows
from erm_magic.core.metrics.functions import apply_function
from erm_magic.core.metrics.metric import Metric, Scored
from erm_magic.core.metrics.table import METRICS

# Beyond this, the powers of a loss that an interval needs overflow.
_LARGEST_VALUE = 1e100
# A relative error below any digit that a card shows.
_UNPRINTED = 1e-6


def guess_metric(*arrays: Array) -> Metric:
    """Return accuracy when the arrays hold only labels, and RMSE otherwise."""
    return METRICS["rmse" if any(len(fractions(array)) for array in arrays) else "accuracy"]


def score_rows(
    metric: Metric, y_true: Any, y_pred: Any, *, weights: Any = None, classes: Any = None
) -> Scored:
    """Return the metric on the rows; ``classes`` are the model's, in the order of its columns.

    >>> score_rows(METRICS["f1"], [1, 1, 0, 0], [1, 0, 1, 0]).value
    0.5
    """
    y_true, y_pred = as_targets(y_true, "y_true"), as_targets(y_pred, "y_pred")
    if metric.output is not None and y_true.ndim > 1:
        check_shapes(metric, y_true, y_pred)
        y_true, y_pred = y_true[:, metric.output], y_pred[:, metric.output]
    rows = _rows(metric, y_true, y_pred, weights)
    if metric.family != "function":
        return _measured(_prepared(rows, classes))
    rows, losses = apply_function(rows, classes)
    return rows if losses is None else _with_losses(rows, losses)


def score_if_possible(
    metric: Metric, y_true: Any, y_pred: Any, *, weights: Any = None, classes: Any = None
) -> Scored | None:
    """Return a score that nobody asked for, if it has a value. The user's code is not called."""
    if metric.own:
        return None
    with suppress(InputError):
        scored = score_rows(metric, y_true, y_pred, weights=weights, classes=classes)
        return scored if math.isfinite(scored.value) else None
    return None


def score_losses(metric: Metric, losses: Any, *, weights: Any = None) -> Scored:
    """Return the mean of ready-made per-row losses."""
    values = as_numbers(losses, "losses")
    if values.ndim > 1:
        raise InputError(f"losses has shape {values.shape}. Pass one loss per row.")
    return _with_losses(_rows(metric, values, values, weights), values)


def score_part(scored: Scored, positions: Array) -> Scored:
    """Return the same metric, with the same classes, on some of the rows."""
    metric, coded = scored.metric, scored.coded
    weights = None if scored.weights is None else scored.weights[positions]
    rows = _rows(metric, scored.y_true[positions], scored.y_pred[positions], weights)
    if coded is not None:
        coded = replace(coded, truth=coded.truth[positions], guess=coded.guess[positions])
    rows = replace(rows, coded=coded, weighted=scored.weighted)
    ready_made = metric.family == "function" or (coded is None and metric.needs != "numbers")
    if ready_made and scored.losses is not None:
        return _with_losses(rows, scored.losses[positions])
    if metric.family == "function":
        return replace(apply_function(rows, None)[0], metric=metric)
    return _measured(rows)


def score_codes(scored: Scored, guess: Array) -> Scored:
    """Return the same metric on other predictions, given in the form of ``Coded.guess``."""
    return _measured(replace(scored, coded=replace(scored.codes, guess=guess)))


def _rows(metric: Metric, y_true: Array, y_pred: Array, weights: Any) -> Scored:
    if (n := len(y_true)) != len(y_pred):
        raise InputError(
            f"There are {n:,} true values and {len(y_pred):,} predictions. Pass the same rows."
        )
    for name, values in (("y_true", y_true), ("y_pred", y_pred)):
        if values.dtype.kind == "m":
            raise InputError(f"{name} {DURATIONS}")
    weighted = weights is not None
    return Scored(
        metric, np.nan, n, y_true, y_pred, as_weights(weights, n), None, weighted=weighted
    )


def _prepared(rows: Scored, classes: Any) -> Scored:
    """Return the rows as floats or coded labels, whichever the metric takes."""
    metric = rows.metric
    if metric.needs != "numbers":
        coded, order = code_rows(metric, rows.y_true, rows.y_pred, classes)
        rows = replace(rows, coded=coded)
        return metric.settle(rows, order) if metric.settle else rows
    check_shapes(metric, rows.y_true, rows.y_pred)
    y_true, y_pred = as_numbers(rows.y_true, "y_true"), as_numbers(rows.y_pred, "y_pred")
    if (largest := max(np.abs(y_true).max(), np.abs(y_pred).max())) > _LARGEST_VALUE:
        raise InputError(f"A value of {largest:.3g} is too large to score. Rescale, or refit.")
    if largest >= EXACT_INTEGERS and {rows.y_true.dtype.kind, rows.y_pred.dtype.kind} <= set("iuO"):
        exact = np.abs(rows.y_true.astype(object) - rows.y_pred.astype(object)).sum()
        if not math.isclose(exact, np.abs(y_true - y_pred).sum(), rel_tol=_UNPRINTED):
            raise InputError(
                f"Integers as large as {largest:.3g} lose their differences as floats. "
                "Subtract a common offset from y_true and y_pred."
            )
    return replace(rows, y_true=y_true, y_pred=y_pred)


def _measured(rows: Scored) -> Scored:
    metric = rows.metric
    if metric.loss is not None:
        return _with_losses(rows, metric.loss(rows), metric.miss(rows) if metric.miss else 0.0)
    assert metric.statistic is not None
    linear = metric.statistic(rows)
    return replace(rows, value=linear.value, linear=linear)


def _with_losses(rows: Scored, losses: Array, miss: float = 0.0) -> Scored:
    columns = losses.reshape(rows.n, -1)
    losses = per_row.within_range(rows.metric, losses if losses.ndim == 1 else losses.mean(axis=1))
    columns = columns if rows.metric.loss_range is None else losses[:, None]
    linear = per_row.mean(rows.metric, columns, rows.mass, miss=miss)
    return replace(rows, value=linear.value, losses=losses, linear=linear)


def _constant(rows: Scored) -> tuple[str, Array] | None:
    """Return the baseline's name and its prediction for each row, with labels as positions."""
    ready_made = rows.coded is None and rows.metric.needs != "numbers"
    if ready_made or rows.metric.baseline is None or not (found := rows.metric.baseline(rows)):
        return None
    return found[0], np.broadcast_to(found[1], (rows.n, *np.shape(found[1])))


def score_constant(scored: Scored) -> tuple[str, Scored] | None:
    """Return the name and the score of a good constant prediction for the same rows.

    There is none for a function, nor for recall and specificity, where one is perfect.
    """
    if (found := _constant(scored)) is None:
        return None
    name, guess = found
    with suppress(InputError):  # Its losses may leave a range that was declared for the model.
        if scored.coded is None:
            return name, _measured(replace(scored, y_pred=guess))
        return name, score_codes(scored, guess)
    return None


def baseline_predictions(
    metric: Metric, y_true: Any, weights: Any = None
) -> tuple[str, Array] | None:
    """Return the name and the read-only predictions of the constant that `score_constant` scores.

    Scores and probabilities have a column for each of ``np.unique(y_true)``. There is none for a
    metric that has no baseline, or that does not apply to these values.

    >>> baseline_predictions(METRICS["accuracy"], ["a", "b", "b"])[1].tolist()
    ['b', 'b', 'b']
    """
    if metric.family == "function":
        return None
    y_true = as_targets(y_true, "y_true")
    rows, columns = (
        _rows(metric, y_true, y_true, weights),
        metric.needs not in ("labels", "numbers"),
    )
    if columns and y_true.ndim == 1:
        rows = replace(rows, metric=replace(metric, needs="labels"))
    try:
        rows = _prepared(rows, None)
    except InputError:
        return None
    if (found := _constant(rows)) is None or (coded := rows.coded) is None:
        return found
    name, guess = found
    if not columns:
        return name, guess if guess.dtype == bool else coded.classes[guess]
    if y_true.ndim > 1:
        return found
    seen = np.unique(coded.truth)
    return (name, np.broadcast_to(guess[0, seen], (rows.n, len(seen)))) if len(seen) > 1 else None
