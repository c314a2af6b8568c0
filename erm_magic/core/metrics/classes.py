"""Which classes there are, which is positive, and which column of scores belongs to which."""

from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array, as_numbers, as_targets, check_labels, encode
from erm_magic.core.metrics.metric import Coded, Metric, Scored

_SUM_TOLERANCE = 1e-2


def code_rows(metric: Metric, y_true: Array, y_pred: Array, known: Any) -> tuple[Coded, Array]:
    """Return the coded rows, and the positions of the classes in the order that the user gave.

    ``known`` holds the model's classes, in the order of its columns.
    """
    if y_true.ndim > 1 and metric.multilabel:
        return _code_several(metric, y_true, y_pred), np.arange(y_true.shape[1])
    if metric.average == "samples":
        raise InputError(
            f"{metric.name} needs a column of 0 and 1 per label. For one label per row, use "
            f"{metric.base}_macro or accuracy."
        )
    arrays = {"y_true": y_true}
    if metric.needs == "labels":
        check_labels(y_true, y_pred, metric.name)
        arrays["y_pred"] = y_pred
    elif y_true.shape == y_pred.shape and y_true.ndim == 2 and (y_true.sum(axis=1) == 1).all():
        arrays["y_true"], known = y_true.argmax(axis=1), np.arange(y_true.shape[1])
    else:
        check_labels(y_true, None, metric.name)
    if any(array.ndim > 1 for array in arrays.values()):
        raise InputError(
            f"{metric.name} needs one label per row; got shape {y_true.shape}. "
            "Score one column at a time, or pass a function as the metric."
        )
    for name, labels in (("labels", metric.labels), ("The model", known)):
        if labels is not None:
            arrays[name] = as_targets(labels, name)
    declared = metric.labels is not None or known is not None
    if metric.pos_label is not None and metric.average is None:
        arrays["pos_label"] = as_targets([metric.pos_label], "pos_label")
    classes, codes = encode(arrays)
    alone = len(classes) == 1 and classes.dtype.kind in "biuf"
    if alone and (classes[0] in (-1, 0, 1) or metric.positive_is_one):
        classes, codes = encode(arrays | {"the other class": np.array([int(classes[0] != 1)])})
    _check_coding(classes, codes)
    everything = np.arange(len(classes))
    focus = _focus(metric, classes, codes)
    order = codes.get("labels", codes.get("The model", everything))
    guess = codes.get("y_pred")
    if guess is None:
        guess = _columns(metric, y_pred, codes.get("The model", order), focus, len(classes))
    return Coded(classes, codes["y_true"], guess, focus, declared), order


def _code_several(metric: Metric, y_true: Array, y_pred: Array) -> Coded:
    """Code rows that have a column per label, or per output."""
    check_labels(y_true, y_pred if metric.needs == "labels" else None, metric.name)
    check_shapes(metric, y_true, y_pred)
    if metric.family == "mean" and metric.average is None:
        if _are_marks(y_true) and _are_marks(y_pred):  # Codes would take eight bytes each.
            marks = y_true.astype(np.int8, copy=False), y_pred.astype(np.int8, copy=False)
            return Coded(np.arange(2), *marks, np.arange(2), True)
        classes, codes = encode({"y_true": y_true, "y_pred": y_pred})
        return Coded(classes, codes["y_true"], codes["y_pred"], np.arange(len(classes)), True)
    truth, columns = _marks(metric, y_true, "y_true"), np.arange(y_true.shape[1])
    if metric.ratio and metric.average is None:
        raise InputError(
            f"{metric.name} is for one label per row; got shape {y_true.shape}. "
            f"Use {metric.name}_micro, {metric.name}_macro or {metric.name}_samples."
        )
    if metric.needs != "labels":
        return Coded(columns, truth, as_numbers(y_pred, "y_pred"), columns, True)
    if not set(metric.labels or ()) <= set(columns.tolist()):
        raise InputError(f"labels must be positions of columns, from 0 to {columns[-1]}.")
    focus = columns if metric.labels is None else np.array(sorted(metric.labels), int)
    return Coded(columns, truth, _marks(metric, y_pred, "y_pred"), focus, True)


def _are_marks(values: Array) -> bool:
    numeric = values.dtype.kind in "biuf"
    return numeric and np.count_nonzero(values) == np.count_nonzero(values == 1)


def _marks(metric: Metric, values: Array, name: str) -> Array:
    if not _are_marks(values):
        raise InputError(
            f"{metric.name} needs one label per row, or a column of 0 and 1 per label, and "
            f"{name} holds other values in {values.shape[1]} columns. Score one column at a time."
        )
    return values.astype(bool, copy=False)


def check_shapes(metric: Metric, y_true: Array, y_pred: Array) -> None:
    """Refuse predictions that are not one per true value."""
    if metric.takes_ends:
        if y_true.ndim > 1 or y_pred.shape[1:] != (2,):
            raise InputError(
                f"y_pred has shape {y_pred.shape}, and {metric.name} needs two ends for each true "
                "value. Pass np.c_[lower, upper]."
            )
        return
    if y_true.ndim > y_pred.ndim and y_true.dtype.kind == "f" and y_pred.dtype.kind in "biu":
        raise InputError(
            f"y_true has shape {y_true.shape} and y_pred {y_pred.shape}, which {metric.name} "
            "cannot compare. Pass the true labels first, one per row, and then the outputs."
        )
    if y_true.shape != y_pred.shape:
        raise InputError(
            f"y_true has shape {y_true.shape} and y_pred {y_pred.shape}, which "
            f"{metric.name} cannot compare. Pass one prediction per true value, or for "
            "probabilities choose log_loss, brier or roc_auc."
        )


def read_from_rows(scored: Scored) -> str:
    """Return what the metric took from these rows that other rows could change, if anything."""
    metric, coded = scored.metric, scored.coded
    if coded is None or coded.declared:
        return ""
    if metric.ratio and metric.ratio.every_class:
        return "set of classes"
    if metric.hit_or_miss or (metric.needs == "labels" and (metric.average or not metric.ratio)):
        return ""  # Each row is judged alone.
    labels = coded.classes.tolist()
    one = metric.positive_is_one and [labels[c] for c in coded.focus] == [1]
    one = one and any((side == coded.focus[0]).any() for side in (coded.truth, coded.guess))
    if metric.pos_label is not None or one or labels in ([0, 1], [-1, 1]):
        return ""
    return "positive class" if len(labels) <= 2 else "set of classes"


def _check_coding(classes: Array, codes: dict[str, Array]) -> None:
    """Refuse two classes that one array calls −1 and 1, and the other 0 and 1."""
    if classes.tolist() == [-1, 0, 1] and "labels" not in codes:
        used = {tuple(np.unique(array).tolist()) for array in codes.values()}
        if used - {(2,)} == {(0, 2), (1, 2)}:
            raise InputError(
                "The labels are −1 and 1 on one side, and 0 and 1 on the other. Use one coding, "
                "or if there are three classes, pass labels=[-1,0,1]."
            )


def _focus(metric: Metric, classes: Array, codes: dict[str, Array]) -> Array:
    everything = np.arange(len(classes))
    if "pos_label" in codes:
        positive = codes["pos_label"]
        others = np.concatenate([codes[name] for name in codes if name != "pos_label"])
        if positive[0] not in others and len(classes) > 2:
            raise InputError(
                f"pos_label={metric.pos_label!r} is not among the labels. "
                f"Use one of {np.delete(classes, positive)[:5].tolist()}."
            )
        return positive
    if metric.family == "ratio" and metric.average is None and len(classes) > 2:
        fix = f"Use {metric.name}_macro or {metric.name}_weighted, or name"
        raise InputError(
            f"{metric.name} is for two classes, and there are {len(classes):,}. "
            f"{fix if metric.averages else 'Name'} a class with pos_label=."
        )
    if metric.ratio and metric.ratio.every_class:
        return everything
    if len(classes) > 2 or (metric.average and metric.family == "ratio"):
        return np.unique(codes.get("labels", everything))
    if metric.positive_is_one and 1 in classes.tolist():
        return np.array([classes.tolist().index(1)])
    return everything[-1:]


def _columns(metric: Metric, y_pred: Array, order: Array, focus: Array, size: int) -> Array:
    """Return a column of scores per class; a class that the model does not know scores 0."""
    scores = y_pred if y_pred.dtype == np.float32 else as_numbers(y_pred, "y_pred")
    # A ranking takes any scores, even where a scorer asks the model for probabilities.
    probable = (
        metric.needs == "probabilities" and metric.family == "mean" and not metric.hit_or_miss
    )
    if probable and not 0 <= scores.min() <= scores.max() <= 1:
        raise InputError(
            f"{metric.name} needs probabilities, but y_pred runs from {scores.min():g} to "
            f"{scores.max():g}. Pass the output of predict_proba."
        )
    if scores.ndim == 1 and size == 1 and metric.pos_label is None:
        raise InputError("y_true holds one class. Say which class y_pred is for with pos_label=.")
    if scores.ndim == 1 and size <= 2:
        pair = [1 - scores if probable else -scores, scores]
        return np.column_stack(pair if focus[0] else pair[::-1])
    if scores.shape[1:] != order.shape:
        raise InputError(
            f"y_pred has shape {scores.shape} for {size:,} classes. Pass a column per class, "
            "and name the columns with labels= if y_true lacks a class."
        )
    if probable and not _sum_to_one(scores):
        raise InputError("The rows of y_pred do not sum to 1. Pass the output of predict_proba.")
    if np.array_equal(order, np.arange(size)):
        return scores
    columns = np.zeros((len(scores), size), scores.dtype)
    columns[:, order] = scores
    return columns


def _sum_to_one(chances: Array) -> bool:
    """Whether each row does, but for what clipping at a floor adds, as people do for a log loss."""
    excess, floor, size = chances.sum(axis=1) - 1, chances.min(), chances.shape[1]
    raised = floor * (chances == floor).sum(axis=1) if floor < 1 / size else 0
    return bool((excess >= -_SUM_TOLERANCE).all() and (excess <= _SUM_TOLERANCE + raised).all())
