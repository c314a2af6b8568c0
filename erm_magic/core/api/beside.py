"""What the user sets beside a model's rows: a column of subgroups, and a baseline."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from erm_magic.core.api.answers import read_answers
from erm_magic.core.api.native import labelled
from erm_magic.core.errors import InputError, got
from erm_magic.core.inputs import count_rows
from erm_magic.core.metrics import Metric, Scored, as_targets, score_losses, score_rows
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.models import outputs_for
from erm_magic.core.metrics.outputs import Outputs, decode
from erm_magic.core.naming import describe
from erm_magic.core.records.slices import Slices, name_of, slices_of
from erm_magic.core.tensors import holds_tensors, joined

YOURS = "your baseline"


def read_by(by: Any, X: Any, y: Any, n: int) -> Slices:
    """Return the subgroups. Text is the name of one of X's columns, and a short list of several."""
    names = [by] if isinstance(by, str) else by
    texts = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if (
        texts
        and names
        and (len(names) != n or isinstance(by, str))
        and (len(names) == 1 or names[0] in list(getattr(X, "columns", ())))
    ):
        by = {name: _column(X, name, "by") for name in names}
    for column in by.values() if isinstance(by, dict) else [by]:
        _check_order(column, y, "by")
    return slices_of(by, n)


def score_baseline(
    baseline: Any, scored: Scored, X: Any, y: Any, *, answers: bool
) -> tuple[str, Scored]:
    """Return a baseline's name, and its score on the same rows and classes as the model's.

    It is of the model's own kind: predictions, or losses, or right and wrong answers.
    """
    name, given = _read_baseline(baseline, X, y, scored.n)
    metric, coded = scored.metric, scored.coded
    weights = scored.mass if scored.weighted else None
    try:
        if answers or metric.base == "loss" or (coded is None and metric.zero_one):
            losses = read_answers([given])[0][0] if answers else joined(given, "baseline")
            return name, score_losses(metric, losses, weights=weights)
        truth = scored.y_true if metric.output is None else as_targets(y, "y")
        if hasattr(given, "predict") or callable(given):
            name = describe(given) if name == YOURS else name
            outputs = _outputs(given, metric, X, truth)
        else:
            values = as_targets(joined(given, "baseline", rows=scored.n), "baseline")
            outputs = Outputs(values, "tensor" if holds_tensors(given) else "array")
        read = decode(metric, truth, outputs)
        classes = scored.declared_classes if read.classes is None else read.classes
        rival = score_rows(metric, read.y_true, read.y_pred, weights=weights, classes=classes)
    except InputError as error:
        message = str(error).replace("y_pred", "baseline")
        raise InputError(
            message if "baseline" in message else f"The baseline cannot be scored. {message}"
        ) from error
    # The direction of a user's function is found anew on each call, and must stay the model's.
    return name, replace(rival, metric=metric) if metric.own else rival


def _outputs(model: Any, metric: Metric, X: Any, y: Array) -> Outputs:
    if X is None:
        raise InputError("baseline needs predictions here, since there are no rows X. Pass those.")
    native = labelled([model], X, y, only_labels=False).outputs[0]
    return native or outputs_for(model, X, y, metric)


def _read_baseline(baseline: Any, X: Any, y: Any, n: int) -> tuple[str, Any]:
    """Return a baseline's name, and its predictions or the model that makes them.

    Text is the name of one of X's columns if it has such, and else a constant, as a number is.
    """
    name = getattr(baseline, "name", None) if hasattr(baseline, "to_frame") else None
    if isinstance(baseline, Mapping):
        if len(baseline) != 1:
            raise InputError(
                f"baseline has {len(baseline)} entries. Pass one, as in {{name: values}}."
            )
        ((name, baseline),) = baseline.items()
    if isinstance(baseline, str) and baseline in list(getattr(X, "columns", ())):
        return name_of(baseline), X[baseline]
    if isinstance(baseline, str) and not (np.asarray(y, object) == baseline).any():
        raise InputError(
            f"baseline={got(baseline)} is neither a column of X nor a label. Pass its predictions."
        )
    if isinstance(baseline, str | Number | np.generic):
        return f"always {name_of(baseline)}", np.full(n, baseline)
    if not hasattr(baseline, "predict") and not callable(baseline):
        if (rows := count_rows(baseline, "baseline")) != n:
            raise InputError(f"baseline has {rows:,} values for {n:,} rows. Pass one per row.")
        _check_order(baseline, y, "baseline")
    return name_of(name) if name else YOURS, baseline


def _column(X: Any, name: str, option: str) -> Any:
    if name not in list(getattr(X, "columns", ())):
        raise InputError(
            f"{option}={got(name)} is not a column of the rows. Pass the column itself, "
            "with one value per row."
        )
    return X[name]


def _check_order(column: Any, y: Any, option: str) -> None:
    """Refuse a pandas column that has the labels' rows in another order."""
    if not (hasattr(column, "iloc") and hasattr(y, "iloc")) or len(column) != len(y):
        return
    ours, theirs = y.index, column.index
    if not ours.equals(theirs) and ours.is_unique and theirs.is_unique and ours.isin(theirs).all():
        raise InputError(
            f"{option} has the labels' rows in another order, and rows are matched by position. "
            "Pass column.loc[y.index], or column.to_numpy() if the order is right."
        )
