"""Metrics built on per-row losses: their means, and R²."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array, as_numbers
from erm_magic.core.metrics.table import Coded, Linear, Metric, heavy_weight

_EPSILON = float(np.finfo(float).eps)
_SINGLE_ROUNDING = float(np.finfo(np.float32).eps) / 2


def cost_table(costs: Any, classes: Array, order: Array) -> Array:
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


def cost_range(costs: Any) -> tuple[float, float]:
    """Return the least and the greatest cost, of pairs that were seen or not."""
    values = as_numbers([0, *costs.values()] if isinstance(costs, Mapping) else costs, "costs")
    if values.min() == values.max():
        raise InputError(f"Every entry of costs is {values.min():g}. Pass costs that differ.")
    return float(values.min()), float(values.max())


def probability_losses(base: str, coded: Coded) -> tuple[Array, float]:
    """Return the Brier or log losses, and the loss of an error made with the usual confidence."""
    given = coded.guess[np.arange(len(coded.truth)), coded.truth]
    if base == "brier":
        if coded.guess.shape[1] == 2:
            return (1 - given.astype(float)) ** 2, 1.0
        squares = np.einsum("ij,ij->i", coded.guess, coded.guess, dtype=float)
        return np.clip(squares - 2.0 * given + 1, 0, 2), 2.0
    epsilon = np.finfo(given.dtype).eps
    doubt = max(1 - float(coded.guess.max(axis=1).mean(dtype=float)), float(epsilon))
    return -np.log(np.clip(given, epsilon, 1 - epsilon), dtype=float), -float(np.log(doubt))


def error_losses(base: str, y_true: Array, y_pred: Array) -> Array:
    """Return the loss of each row and output."""
    errors = np.abs(y_true - y_pred).reshape(len(y_true), -1)
    if base == "mape":
        return np.asarray(errors / np.maximum(np.abs(y_true), _EPSILON).reshape(errors.shape))
    return np.asarray(errors if base == "mae" else errors**2)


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


def mean(metric: Metric, losses: Array, weights: Array, *, miss: float = 0.0) -> Linear:
    """Return the metric for a column of losses per output.

    ``miss`` is a loss that an unbounded metric must allow for, though no row may show it.
    """
    total, heavy = weights.sum(), heavy_weight(weights)
    means = np.clip(weights @ losses / total, losses.min(axis=0), losses.max(axis=0))
    slopes = np.full(len(means), -1.0 if metric.base == "accuracy" else 1.0)
    if metric.base == "rmse":
        slopes = 0.5 / np.sqrt(np.where(means > 0, means, np.inf))
    influence = weights / total * ((losses - means) @ slopes) / len(means)
    value = float(np.mean([metric.from_loss(loss) for loss in means]))
    loss = float(means.mean())
    if heavy > 1 + 1e-9 and np.ptp(losses):  # A heavy weight may yet meet a large loss.
        miss = max(miss, losses.min() + heavy_weight(losses - losses.min()))
    ends = metric.loss_range or (loss, max(loss, miss) if miss else loss)
    moved = [metric.from_loss(loss + (end - loss) * heavy / (total + heavy)) for end in ends]
    centre = metric.from_loss(loss)
    return Linear(value, influence, (centre - min(moved), max(moved) - centre))


def r2(y_true: Array, y_pred: Array, weights: Array) -> Linear:
    """Return R², averaged over the outputs."""
    errors = error_losses("mse", y_true, y_pred)
    spreads = error_losses("mse", y_true, np.average(y_true, axis=0, weights=weights))
    error, spread = weights @ errors, weights @ spreads
    varies = np.ptp(y_true[weights > 0], axis=0).reshape(-1) > 0
    spread = np.where(varies, spread, np.inf)
    unexplained = np.where(varies, error / spread, error > 0)
    influence = -weights * ((errors - unexplained * spreads) / spread).mean(axis=1)
    # After a perfect fit, allow for one row that is predicted no better than by the mean.
    heavy, value = heavy_weight(weights), 1 - float(unexplained.mean())
    down, up = 0.0 if error.any() else heavy / weights.sum(), 0.0
    if heavy > 1 + 1e-9 and (errors / spread).any():  # A heavy weight may meet a far-out row.
        down = heavy * heavy_weight(errors / spread)
        up = (1 - value) * (1 - 1 / (1 + heavy * heavy_weight(spreads / spread)))
    unseen = (0.0 if varies.all() else 1.0, 0.0)
    return Linear(value, influence, (down, up), unseen)
