"""Score what the user hands over: a fitted model on rows, or arrays of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from erm_magic.core.analysis.evaluation import evaluate
from erm_magic.core.errors import InputError
from erm_magic.core.findings.dependence import check_order
from erm_magic.core.findings.overlap import check_overlap
from erm_magic.core.findings.usage import not_converged
from erm_magic.core.inputs import count_rows
from erm_magic.core.metrics import (
    METRICS,
    Metric,
    Scored,
    as_targets,
    default_metric,
    guess_metric,
    predict_for,
    resolve_metric,
    score_rows,
)
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import describe
from erm_magic.core.records.learners import stopped_at
from erm_magic.core.records.rows import Sample, sample_of
from erm_magic.core.records.units import Units, find_units
from erm_magic.core.results.evaluation import Evaluation, Finding

_FEWEST_REPEATED = 20


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's scores on the test rows and the training rows, and what is wrong with the rows."""

    name: str
    test: Scored
    train: Scored | None = None
    findings: tuple[Finding, ...] = ()
    times: Array | None = None
    copies: Array | None = None

    def knowing(self, findings: Sequence[Finding]) -> "Trial":
        """Return the trial with findings from elsewhere, which replace its own of their codes."""
        own = (f for f in self.findings if f.code not in {known.code for known in findings})
        return replace(self, findings=(*findings, *own))

    def units(self, groups: Any, ordered: bool) -> Units:
        """Return what is independent among the test rows."""
        groups = self.copies if groups is None else groups
        return find_units(
            self.test.n, groups, ordered=ordered if self.times is None else self.times
        )

    def evaluate(
        self, *, groups: Any, ordered: bool, **options: Any
    ) -> tuple[Evaluation, tuple[Finding, ...]]:
        """Return the evaluation and all findings."""
        return evaluate(
            self.test,
            model=self.name,
            train=self.train,
            fit_known=self.train is not None,
            findings=self.findings,
            groups=self.copies if groups is None else groups,
            ordered=ordered if self.times is None else self.times,
            **options,
        )


def choose_metric(model: Any, X: Any, y: Any, metric: Any, **options: Any) -> Metric:
    """Return the metric asked for, or else the one that suits the model."""
    if metric is None and options.get("costs") is None:
        metric = default_metric(model)
        if not hasattr(model, "score"):
            metric = guess_metric(as_targets(y, "y"), predict_for(model, X, METRICS["rmse"]))
    return resolve_metric(metric, **options)


def repeated_rows(rows: Sample) -> Array | None:
    """Return a group per distinct row if the whole set was copied, which chance never does."""
    if rows.inputs is None:
        return None
    counts = np.unique(rows.pairs, return_counts=True)[1]
    return rows.pairs if len(counts) >= _FEWEST_REPEATED and np.gcd.reduce(counts) > 1 else None


def check_train(train: Any) -> None:
    """Refuse training rows that are not a pair."""
    if train is not None and not (isinstance(train, tuple | list) and len(train) == 2):
        raise InputError("train must be a pair. Pass train=(X_train, y_train).")


def try_model(model: Any, X: Any, y: Any, metric: Metric, *, train: Any, weights: Any) -> Trial:
    """Score a fitted model, and check its test rows against its training rows."""
    check_train(train)

    def score(X: Any, y: Any, weights: Any) -> Scored:
        if (rows := count_rows(X, "X")) != (labels := count_rows(y, "y")):
            raise InputError(f"X has {rows:,} rows and y has {labels:,}. Pass the same rows.")
        predictions = predict_for(model, X, metric)
        classes = getattr(model, "classes_", None) if as_targets(y, "y").ndim == 1 else None
        return score_rows(metric, y, predictions, weights=weights, classes=classes)

    test, tested = score(X, y, weights), sample_of(X, y)
    fitted = trained = overlap = None
    if train is not None:
        fitted, trained = score(train[0], train[1], None), sample_of(*train)
        overlap = check_overlap(trained, tested, losses=test.losses)
    order, budget = check_order(trained, tested), stopped_at(model)
    findings = filter(None, (overlap, order, not_converged(budget) if budget else None))
    times = tested.rows.times if order else None
    return Trial(describe(model), test, fitted, tuple(findings), times, repeated_rows(tested))


def try_predictions(
    y_true: Any, predictions: list[Any], metric: Any, weights: Any, **options: Any
) -> list[Trial]:
    """Score each array of predictions in one metric, guessed from the arrays if none is given."""
    if metric is None and options.get("costs") is None:
        arrays = [as_targets(y_pred, "y_pred").ravel() for y_pred in predictions]
        metric = guess_metric(as_targets(y_true, "y_true"), *arrays)
    resolved = resolve_metric(metric, **options)
    scored = [score_rows(resolved, y_true, y_pred, weights=weights) for y_pred in predictions]
    return [try_scores("Predictions", one, y_true) for one in scored]


def try_scores(name: str, scored: Scored, column: Any) -> Trial:
    """Return the trial of scores with no model. A pandas ``column`` may have dated rows."""
    rows = sample_of(None, column) if hasattr(column, "iloc") else None
    if rows is None or (order := check_order(None, rows)) is None:
        return Trial(name, scored)
    return Trial(name, scored, findings=(order,), times=rows.rows.times)
