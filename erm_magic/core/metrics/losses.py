"""Metrics built on per-row losses: their means, and R²."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array, as_numbers
from erm_magic.core.metrics.metric import UNIT, Linearization, Metric, Scored, heavy_weight

_EPSILON = float(np.finfo(float).eps)
_SINGLE_ROUNDING = float(np.finfo(np.float32).eps) / 2


def any_wrong(rows: Scored) -> Array:
    """Return 1 for each row with a wrong label."""
    return np.asarray(share_wrong(rows) > 0, dtype=float)


def share_wrong(rows: Scored) -> Array:
    """Return the share of each row's labels that are wrong."""
    wrong = rows.codes.truth != rows.codes.guess
    return np.asarray(wrong.mean(axis=1) if wrong.ndim > 1 else wrong, dtype=float)


def cost(rows: Scored) -> Array:
    """Return the cost of each row's prediction."""
    assert rows.metric.table is not None
    return np.asarray(rows.metric.table[rows.codes.truth, rows.codes.guess])


def with_cost_table(rows: Scored, order: Array) -> Scored:
    """Return the rows with the costs laid out over their classes."""
    ends = _cost_range(rows.metric.costs)
    table = _cost_table(rows.metric.costs, rows.codes.classes, order)
    return replace(rows, metric=replace(rows.metric, table=table, limits=ends, loss_range=ends))


def _cost_table(costs: Any, classes: Array, order: Array) -> Array:
    """Return the cost of each (true, predicted) pair of ``classes``.

    ``order`` holds the positions of the classes that a plain matrix lists.
    """
    if hasattr(costs, "loc"):
        costs = costs.stack().to_dict()
    if isinstance(costs, Mapping):
        labels = classes.tolist()
        try:
            rows = [
                [costs.get((a, b), 0) if a == b else costs[a, b] for b in labels] for a in labels
            ]
        except KeyError as error:
            raise InputError(f"costs lacks the (true, predicted) pair {error}. Add it.") from error
        return as_numbers(rows, "costs").reshape(len(labels), -1)
    matrix = as_numbers(costs, "costs")
    if matrix.shape != (len(classes),) * 2 or len(order) != len(classes):
        raise InputError(
            f"costs has shape {matrix.shape} for {len(classes)} classes. Pass a row per true "
            "class and a column per predicted class, and name them all in order with labels=."
        )
    position = np.argsort(order)
    return matrix[np.ix_(position, position)]


def _cost_range(costs: Any) -> tuple[float, float]:
    """Return the least and the greatest cost, of pairs that were seen or not."""
    values = as_numbers([0, *costs.values()] if isinstance(costs, Mapping) else costs, "costs")
    if values.min() == values.max():
        raise InputError(f"Every entry of costs is {values.min():g}. Pass costs that differ.")
    return float(values.min()), float(values.max())


def brier(rows: Scored) -> Array:
    """Return the squared distance from the truth, halved for two classes."""
    chances = rows.codes.guess
    given = chances[np.arange(rows.n), rows.codes.truth]
    if chances.shape[1] == 2:
        return np.asarray((1 - given.astype(float)) ** 2)
    squares = np.einsum("ij,ij->i", chances, chances, dtype=float)
    return np.asarray(np.clip(squares - 2.0 * given + 1, 0, 2))


def halved_if_binary(rows: Scored, _: Array) -> Scored:
    """Return the rows with the Brier score's range for their number of classes."""
    if len(rows.codes.classes) > 2 or rows.metric.loss_range != (0, 2):
        return rows
    return replace(rows, metric=replace(rows.metric, limits=UNIT, loss_range=UNIT))


def surprise(rows: Scored) -> Array:
    """Return minus the logarithm of the probability given to the truth."""
    given = rows.codes.guess[np.arange(rows.n), rows.codes.truth]
    epsilon = np.finfo(given.dtype).eps
    return np.asarray(-np.log(np.clip(given, epsilon, 1 - epsilon), dtype=float))


def usual_surprise(rows: Scored) -> float:
    """Return the log loss of an error made with the usual confidence."""
    chances = rows.codes.guess
    doubt = 1 - float(chances.max(axis=1).mean(dtype=float))
    return -float(np.log(max(doubt, float(np.finfo(chances.dtype).eps))))


def absolute_error(rows: Scored) -> Array:
    """Return the absolute error of each row and output."""
    return np.asarray(np.abs(rows.y_true - rows.y_pred))


def squared_error(rows: Scored) -> Array:
    """Return the squared error of each row and output."""
    return np.asarray((rows.y_true - rows.y_pred) ** 2)


def relative_error(rows: Scored) -> Array:
    """Return each absolute error as a share of the true value."""
    return np.asarray(absolute_error(rows) / np.maximum(np.abs(rows.y_true), _EPSILON))


def after_perfect_fit(rows: Scored) -> float:
    """Return the loss of a row predicted no better than by the mean, if no row has any."""
    assert rows.metric.loss is not None
    if (rows.y_true != rows.y_pred).any():
        return 0.0
    return float(rows.metric.loss(replace(rows, y_pred=rows.y_true.mean(axis=0))).mean())


def within_range(metric: Metric, losses: Array) -> Array:
    """Return the losses, capped if that was asked for; refuse any outside the declared range."""
    if metric.loss_range is None:
        return losses
    low, high = metric.loss_range
    losses = losses if metric.clip is None else np.minimum(losses, high)
    inside = np.clip(losses, low, high)
    # In single precision, a loss of 0.1 lies just above 0.1.
    if len(outside := losses[np.abs(losses - inside) > _SINGLE_ROUNDING * np.abs(inside)]):
        raise InputError(
            f"{len(outside):,} losses, such as {outside[0]:g}, lie outside the range {low:g} to "
            f"{high:g}. Declare a loss_range that no row can leave, or cap the loss with clip=."
        )
    return inside


def mean(metric: Metric, losses: Array, weights: Array, *, miss: float = 0.0) -> Linearization:
    """Return the metric for a column of losses per output.

    ``miss`` is a loss that an unbounded metric must allow for, though no row may show it.
    """
    total, heavy = weights.sum(), heavy_weight(weights)
    means = np.clip(weights @ losses / total, losses.min(axis=0), losses.max(axis=0))
    slopes = np.array([metric.transform.slope(loss) for loss in means])
    influence = weights / total * ((losses - means) @ slopes) / len(means)
    value = math.fsum(map(metric.from_loss, means)) / len(means)
    loss = float(means.mean())
    if heavy > 1 + 1e-9 and np.ptp(losses):  # A heavy weight may yet meet a large loss.
        miss = max(miss, losses.min() + heavy_weight(losses - losses.min()))
    ends = metric.loss_range or (loss, max(loss, miss) if miss else loss)
    moved = [metric.from_loss(loss + (end - loss) * heavy / (total + heavy)) for end in ends]
    centre = metric.from_loss(loss)
    return Linearization(value, influence, (centre - min(moved), max(moved) - centre))


def r2(rows: Scored) -> Linearization:
    """Return R², averaged over the outputs."""
    y_true, weights = rows.y_true.reshape(rows.n, -1), rows.mass
    errors = squared_error(rows).reshape(y_true.shape)
    spreads = (y_true - weights @ y_true / weights.sum()) ** 2
    error, spread = weights @ errors, weights @ spreads
    varies = np.ptp(y_true[weights > 0], axis=0).reshape(-1) > 0
    spread = np.where(varies, spread, np.inf)
    unexplained = np.where(varies, error / spread, error > 0)
    influence = -weights * ((errors - unexplained * spreads) @ (1 / spread)) / len(spread)
    # After a perfect fit, allow for one row that is predicted no better than by the mean.
    heavy, value = heavy_weight(weights), 1 - float(unexplained.mean())
    down, up = 0.0 if value < 1 else heavy / weights.sum(), 0.0
    if heavy > 1 + 1e-9 and (errors / spread).any():  # A heavy weight may meet a far-out row.
        down = heavy * heavy_weight(errors / spread)
        up = (1 - value) * (1 - 1 / (1 + heavy * heavy_weight(spreads / spread)))
    unseen = (0.0 if varies.all() else 1.0, 0.0)
    return Linearization(value, influence, (down, up), unseen)
