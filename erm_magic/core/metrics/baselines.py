"""Good constant predictions. Each gives its name and one prediction, with labels as positions."""

from typing import Any

import numpy as np

from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.metric import Scored

Constant = tuple[str, Any]


def none(_: Scored) -> None:
    """Give none, where the true values are not known, or no constant stands for chance."""


def mean(rows: Scored) -> Constant:
    """Predict the mean."""
    return "predicting the mean", np.average(rows.y_true, axis=0, weights=rows.mass)


def median(rows: Scored) -> Constant:
    """Predict the median."""
    centre = np.quantile(rows.y_true, 0.5, 0, weights=rows.mass, method="inverted_cdf")
    return "predicting the median", centre


def _support(rows: Scored) -> Array:
    coded = rows.codes
    if coded.multilabel:
        return np.asarray(np.einsum("i,ij->j", rows.mass, coded.truth))
    return np.bincount(coded.truth, rows.mass, len(coded.classes))


def frequencies(rows: Scored) -> Constant:
    """Give each class its share of the rows."""
    return "class frequencies", _support(rows) / rows.mass.sum()


def chance(rows: Scored) -> Constant:
    """Rank all rows alike."""
    return "chance", frequencies(rows)[1]


def majority(rows: Scored) -> Constant:
    """Predict the commonest class, or the commonest labels."""
    truth = rows.codes.truth
    if truth.ndim == 1:
        return "majority class", _support(rows).argmax()
    if rows.metric.zero_one:
        whole = np.ascontiguousarray(truth).view(f"V{truth[0].nbytes}").ravel()
        _, first, which = np.unique(whole, return_index=True, return_inverse=True)
        return "commonest labels", truth[first[np.bincount(which, rows.mass).argmax()]]
    return "commonest labels", [np.bincount(column, rows.mass).argmax() for column in truth.T]


def cheapest(rows: Scored) -> Constant:
    """Predict the class whose mistakes cost least."""
    assert rows.metric.table is not None
    return "cheapest class", (_support(rows) @ rows.metric.table).argmin()


def positive(rows: Scored) -> Constant:
    """Predict the positive class or every label. An average over classes gets the majority."""
    if rows.codes.multilabel:
        return "every label", np.ones(len(rows.codes.classes), bool)
    return majority(rows) if rows.metric.average else ("always positive", rows.codes.focus[0])


def majority_if_averaged(rows: Scored) -> Constant | None:
    """Give none where a constant is perfect, as for one class's recall."""
    return majority(rows) if rows.metric.average and not rows.codes.multilabel else None


def negative(rows: Scored) -> Constant:
    """Predict any class but the positive one."""
    return "always negative", int(rows.codes.focus[0] == 0)


def log_mean(rows: Scored) -> Constant:
    """Predict the mean on the scale of ln(1 + y)."""
    with np.errstate(all="ignore"):
        centre = np.average(np.log1p(rows.y_true), axis=0, weights=rows.mass)
    return "predicting the geometric mean", np.expm1(centre)


def quantile(rows: Scored) -> Constant:
    """Predict the quantile that the metric asks for."""
    level = rows.metric.level
    centre = np.quantile(rows.y_true, level, 0, weights=rows.mass, method="inverted_cdf")
    return f"predicting the {level:g} quantile", centre
