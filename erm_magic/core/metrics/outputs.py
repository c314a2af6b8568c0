"""Turn logits and probabilities into what a metric takes: labels, probabilities or scores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import (
    Array,
    as_labels,
    as_targets,
    factorize,
    fractions,
    is_binary,
    is_one_hot,
)
from erm_magic.core.metrics.metric import Metric
from erm_magic.core.metrics.scoring import guess_metric
from erm_magic.core.metrics.table import METRICS

# Least squares on labels of 0 and 1 overshoots them, but hardly ever by their whole distance.
_REGRESSED = (-1.0, 2.0)
# PyTorch's and Transformers' label for a row that is not to be scored.
_IGNORED = -100


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a model gave for each row.

    Attributes
    ----------
    kind
        ``final`` values are scored as they are. An ``array`` is too wherever a metric takes it.
        A ``tensor`` comes from a network, and so holds logits unless it holds probabilities.
    columns
        The number of columns, if ``values`` only says which was the largest.
    classes
        The model's own names for its columns.
    """

    values: Array
    kind: Literal["final", "array", "tensor", "logits", "probabilities"]
    columns: int | None = None
    classes: Array | None = None


@dataclass(frozen=True, eq=False)
class Decoded:
    """The arrays to score, the classes of the columns, and a note on what was done."""

    y_true: Array
    y_pred: Array
    classes: Array | None = None
    note: str | None = None


def usual_metric(y_true: Array, *outputs: Outputs) -> Metric:
    """Return accuracy for labels and for scores of classes, and RMSE otherwise."""
    others = [one.values for one in outputs if not _classifies(y_true, one)]
    return guess_metric(y_true, *others) if others else METRICS["accuracy"]


def decode(metric: Metric, y_true: Array, outputs: Outputs) -> Decoded:
    """Return the outputs in the form that the metric takes. A function of the user's gets all.

    >>> logits = Outputs(np.array([[2.0, -1.0], [0.5, 3.0]]), "array")
    >>> decode(METRICS["f1"], np.array([0, 1]), logits).y_pred.tolist()
    [0, 1]
    """
    values, kind = outputs.values, outputs.kind
    as_given = kind == "final" or (kind == "array" and metric.needs == "scores")
    if as_given or metric.own or metric.needs == "numbers" or len(values) != len(y_true):
        return Decoded(y_true, values, outputs.classes)
    if _has_a_column_per_class(y_true, outputs):
        return _by_column(metric, y_true, outputs)
    two = outputs.classes is not None or is_binary(y_true)
    if two and values.shape == y_true.shape and _may_be_scores(outputs):
        return _one_by_one(metric, y_true, outputs)
    return Decoded(y_true, values)


def _classifies(y_true: Array, outputs: Outputs) -> bool:
    if outputs.kind in ("logits", "probabilities"):
        return not len(fractions(y_true))
    if outputs.kind == "array":  # A column of numbers, or one for each of y's, gets RMSE.
        return y_true.ndim == 1 and _has_a_column_per_class(y_true, outputs)
    binary = is_binary(y_true) and _may_be_scores(outputs)
    return outputs.kind == "tensor" and (binary or _has_a_column_per_class(y_true, outputs))


def _may_be_scores(outputs: Outputs) -> bool:
    if outputs.kind in ("logits", "probabilities"):
        return True
    return len(fractions(outputs.values)) > 0


def _has_a_column_per_class(y_true: Array, outputs: Outputs) -> bool:
    values = outputs.values
    if not outputs.columns and (values.ndim == 1 or values.dtype.kind != "f"):
        return False
    if y_true.ndim == 1:
        return not len(fractions(y_true))
    return is_one_hot(y_true) and y_true.shape == values.shape and _may_be_scores(outputs)


def _by_column(metric: Metric, y_true: Array, outputs: Outputs) -> Decoded:
    values, kind = outputs.values, outputs.kind
    if metric.needs == "labels":
        if y_true.ndim > 1 and (kind == "array" or metric.average == "samples"):
            return Decoded(y_true, values)  # Each label may have a threshold of its own.
        y_true = y_true if y_true.ndim == 1 else y_true.argmax(axis=1)
        classes = _classes(metric, y_true, outputs)
        largest = values if outputs.columns else values.argmax(axis=1)
        note = "The predicted class is the column with the largest output."
        return Decoded(y_true, classes[largest], classes, note)
    # An array that lies above 0 may hold percentages or votes.
    logits = values.min() < 0 or (kind == "tensor" and values.max() > 1)
    logits = kind == "logits" or (logits and kind != "probabilities")
    known = y_true.ndim == 1 and (logits or kind != "array")
    named = _classes(metric, y_true, outputs) if known else None
    if not logits:
        return Decoded(y_true, values, named)
    note = "The outputs were read as logits, through a softmax."
    return Decoded(y_true, softmax(values.astype(float), axis=1), named, note)


def _classes(metric: Metric, y_true: Array, outputs: Outputs) -> Array:
    """Return the class that each column stands for."""
    if outputs.classes is not None:
        return outputs.classes
    count, seen = outputs.columns or outputs.values.shape[1], factorize(y_true)[0]
    if metric.labels is not None and len(metric.labels) == count:
        return as_targets(as_labels(metric.labels), "labels")
    numbered = seen.dtype.kind in "biuf"
    if numbered and seen[0] == _IGNORED:
        raise InputError(
            f"Some labels are {_IGNORED}, which marks rows to ignore. Drop those rows."
        )
    # Where class 0 is missing from a bare array's rows, the classes may count from 1.
    from_zero = numbered and (seen[0] == 0 or (seen[0] > 0 and outputs.kind != "array"))
    if from_zero and seen[-1] < count:
        return np.arange(count)
    if len(seen) == count and (numbered or outputs.kind == "array"):
        return seen
    raise InputError(
        f"The outputs have {count:,} columns, and it is unclear which of the {len(seen):,} true "
        f"classes each is for. Number the classes from 0 to {count - 1:,}, or name the columns "
        "with labels=[...]."
    )


def _one_by_one(metric: Metric, y_true: Array, outputs: Outputs) -> Decoded:
    """Read each number alone, as the logit or the probability of a label of 1."""
    values, kind, classes = outputs.values, outputs.kind, outputs.classes
    if metric.needs == "scores":
        return Decoded(y_true, values, classes)  # A sigmoid changes no ranking.
    low, high = float(values.min()), float(values.max())
    chances = kind != "logits" and 0 <= low <= high <= 1
    logits = kind == "logits" or (low < 0 and (low < _REGRESSED[0] or high > _REGRESSED[1]))
    if kind == "array" and not logits:
        return Decoded(y_true, values)
    if not (chances or logits):
        raise InputError(
            f"The outputs run from {low:.3g} to {high:.3g}, so they are no probabilities, and not "
            "clearly logits. Pass labels with the outputs' sigmoid, or with the outputs "
            "thresholded, or choose metric=roc_auc or rmse."
        )
    if metric.needs == "labels":
        note = "logits, with class 1 above 0" if logits else "probabilities, with class 1 above 0.5"
        above = (values > (0 if logits else 0.5)).astype(int)
        labels = above if classes is None else classes[above]
        return Decoded(y_true, labels, classes, f"The outputs were read as {note}.")
    if not logits:
        return Decoded(y_true, values, classes)
    note = "The outputs were read as logits, through a sigmoid."
    return Decoded(y_true, expit(values.astype(float)), classes, note)
