"""Score rows in any metric."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.metrics import losses as per_row
from erm_magic.core.metrics.arrays import (
    Array,
    as_numbers,
    as_targets,
    as_weights,
    check_labels,
    encode,
    fractions,
)
from erm_magic.core.metrics.classes import code_rows
from erm_magic.core.metrics.counts import mcc, ratio
from erm_magic.core.metrics.ranking import ranking
from erm_magic.core.metrics.table import METRICS, POSITIVE, UNIT, Coded, Metric, Scored

_STATISTICS = {"ratio": ratio, "mcc": mcc, "ranking": ranking}
_LARGEST_LOSS = 1e100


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
    if (n := len(y_true)) != len(y_pred):
        raise InputError(
            f"There are {n:,} true values and {len(y_pred):,} predictions. Pass the same rows."
        )
    rows = Scored(metric, np.nan, n, y_true, y_pred, as_weights(weights, n), None)
    if metric.family == "function":
        return _score_function(rows)
    if metric.needs == "numbers":
        return _score_numbers(rows)
    if y_true.ndim == 2 and metric.base in ("accuracy", "error_rate"):
        check_labels(y_true, y_pred, metric.name)
        _check_shapes(rows)
        true, predicted = encode({"y_true": y_true, "y_pred": y_pred})[1].values()
        return _with_losses(rows, (true != predicted).any(axis=1).astype(float))
    coded, order = code_rows(metric, y_true, y_pred, classes)
    return _score_classes(replace(rows, metric=_settled(metric, coded, order)), coded)


def score_losses(metric: Metric, losses: Any, *, weights: Any = None) -> Scored:
    """Return the mean of ready-made per-row losses."""
    values = as_numbers(losses, "losses")
    if values.ndim > 1:
        raise InputError(f"losses has shape {values.shape}. Pass one loss per row.")
    n = len(values)
    return _with_losses(Scored(metric, 0, n, values, values, as_weights(weights, n), None), values)


def _settled(metric: Metric, coded: Coded, order: Array) -> Metric:
    """Return the metric with what depends on the classes filled in."""
    labels = coded.classes.tolist()
    if metric.base == "cost":
        ends = per_row.cost_range(metric.costs)
        table = per_row.cost_table(metric.costs, coded.classes, order)
        return replace(metric, table=table, limits=ends, loss_range=ends)
    if metric.base == "brier" and len(labels) <= 2 and metric.loss_range == (0, 2):
        return replace(metric, limits=UNIT, loss_range=UNIT)
    if metric.name == "recall" and labels in ([0, 1], [-1, 1]) and coded.focus[0] == 0:
        return replace(metric, name="specificity")
    return metric


def _weights(rows: Scored) -> Array:
    return np.ones(rows.n) if rows.weights is None else rows.weights


def _score_classes(rows: Scored, coded: Coded) -> Scored:
    metric, rows = rows.metric, replace(rows, coded=coded)
    if metric.family != "mean":
        linear = _STATISTICS[metric.family](metric, coded, _weights(rows))
        return replace(rows, value=linear.value, linear=linear)
    if metric.needs == "probabilities":
        return _with_losses(rows, *per_row.probability_losses(metric.base, coded))
    if metric.table is not None:
        return _with_losses(rows, metric.table[coded.truth, coded.guess])
    return _with_losses(rows, (coded.truth != coded.guess).astype(float))


def _check_shapes(rows: Scored) -> None:
    if rows.y_true.shape != rows.y_pred.shape:
        raise InputError(
            f"y_true has shape {rows.y_true.shape} and y_pred {rows.y_pred.shape}, which "
            f"{rows.metric.name} cannot compare. Pass one prediction per true value, or for "
            "probabilities choose log_loss, brier or roc_auc."
        )


def _score_numbers(rows: Scored) -> Scored:
    _check_shapes(rows)
    y_true, y_pred = as_numbers(rows.y_true, "y_true"), as_numbers(rows.y_pred, "y_pred")
    if (largest := max(np.abs(y_true).max(), np.abs(y_pred).max())) > _LARGEST_LOSS:
        raise InputError(f"A value of {largest:.3g} is too large to score. Rescale, or refit.")
    rows = replace(rows, y_true=y_true, y_pred=y_pred)
    if rows.metric.family == "r2":
        linear = per_row.r2(y_true, y_pred, _weights(rows))
        return replace(rows, value=linear.value, linear=linear)
    losses = per_row.error_losses(rows.metric.base, y_true, y_pred)
    if losses.any():
        return _with_losses(rows, losses)
    # After a perfect fit, allow for one row that is predicted no better than by the mean.
    miss = per_row.error_losses(rows.metric.base, y_true, y_true.mean(axis=0)).mean()
    return _with_losses(rows, losses, float(miss))


def _with_losses(rows: Scored, losses: Array, miss: float = 0.0) -> Scored:
    columns = losses.reshape(rows.n, -1)
    losses = per_row.within_range(rows.metric, columns.mean(axis=1))
    columns = columns if rows.metric.loss_range is None else losses[:, None]
    linear = per_row.mean(rows.metric, columns, _weights(rows), miss=miss)
    return replace(rows, value=linear.value, losses=losses, linear=linear)


def call(metric: Metric, y_true: Array, y_pred: Array, weights: Array | None) -> Array:
    """Return what the user's function gives on copies of the rows: a number, or per-row losses."""
    assert metric.function is not None
    if metric.base != "scorer" and metric.needs != "numbers" and y_pred.shape[1:] == (2,):
        y_pred = y_pred[:, 1]
    options = {} if weights is None else {"sample_weight": weights}
    return np.asarray(metric.function(y_true.copy(), y_pred.copy(), **options), dtype=float)


def _score_function(rows: Scored) -> Scored:
    metric = rows.metric
    try:
        with kept_random_state():
            result = call(metric, rows.y_true, rows.y_pred, None)
            metric = _directed(rows, result)
            if not result.ndim and rows.weights is not None:
                result = call(metric, rows.y_true, rows.y_pred, rows.weights)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{metric.name} failed ({type(error).__name__}: {cause}). Pass a function of "
            "(y_true, y_pred) that returns one loss per row, or else a number"
            + (" and takes sample_weight." if rows.weights is not None else ".")
        ) from error
    if result.ndim and len(result) == rows.n:
        losses = as_numbers(result, f"The result of {metric.name}")
        return _with_losses(replace(rows, metric=metric), losses)
    if result.ndim or not np.isfinite(result) or metric.loss_range:
        wanted = "one loss per row" if metric.loss_range else "a finite number, or one loss per row"
        got = f"shape {result.shape}" if result.ndim else f"{result:g}"
        raise InputError(f"{metric.name} returned {got}. Make it return {wanted}.")
    return replace(rows, metric=metric, value=float(result))


def _directed(rows: Scored, result: Array) -> Metric:
    """Tell a score from a loss by what it gives for perfect predictions; else trust its name."""
    metric, higher = rows.metric, rows.metric.higher_is_better and not result.ndim
    with suppress(Exception), np.errstate(all="ignore"):
        perfect = call(metric, rows.y_true, rows.y_true, None).mean()
        other = result.mean()
        if perfect == other:
            other = call(metric, rows.y_true, np.sort(rows.y_true, axis=0)[::-1], None).mean()
        higher = bool(perfect > other) if abs(perfect - other) > 0 else higher
        if not result.ndim and perfect == higher:  # A perfect score of 1, or a perfect loss of 0.
            metric = replace(metric, limits=(-np.inf, 1.0) if higher else POSITIVE)
    return metric if metric.base == "scorer" else replace(metric, higher_is_better=higher)


def score_constant(scored: Scored) -> tuple[str, Scored] | None:
    """Return the name and the score of a good constant prediction for the same rows.

    There is none for a user's function, nor for recall and specificity, where one is perfect.
    """
    metric, coded, weights = scored.metric, scored.coded, _weights(scored)
    if metric.base in ("mse", "rmse", "r2", "mae", "mape"):
        name, centre = "mean", np.average(scored.y_true, axis=0, weights=weights)
        if metric.base in ("mae", "mape"):
            name = "median"
            centre = np.quantile(scored.y_true, 0.5, 0, weights=weights, method="inverted_cdf")
        constant = np.broadcast_to(centre, scored.y_true.shape)
        with suppress(InputError):  # Its losses may leave a range that was declared for the model.
            return f"predicting the {name}", _score_numbers(replace(scored, y_pred=constant))
    if coded is None or (metric.base in ("recall", "specificity") and not metric.average):
        return None
    support = np.bincount(coded.truth, weights, len(coded.classes))
    guess: Array
    if metric.needs != "labels":
        name = "chance" if metric.needs == "scores" else "class frequencies"
        guess = np.broadcast_to(support / support.sum(), (scored.n, len(support)))
    else:
        name, choice = "majority class", support.argmax()
        if metric.table is not None:
            name, choice = "cheapest class", (support @ metric.table).argmin()
        elif metric.family == "ratio" and not metric.average:
            name, choice = "always positive", coded.focus[0]
        guess = np.full(scored.n, choice)
    with suppress(InputError):
        return name, _score_classes(scored, replace(coded, guess=guess))
    return None
