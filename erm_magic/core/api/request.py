"""Build the records of what the user hands over: models on rows, or predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from erm_magic.core.bounds.limits import check_count
from erm_magic.core.errors import InputError
from erm_magic.core.faults import contained
from erm_magic.core.inputs import count_rows
from erm_magic.core.metrics import (
    METRICS,
    Metric,
    Scored,
    as_targets,
    default_metric,
    guess_metric,
    per_output,
    predict_for,
    resolve_metric,
    score_rows,
)
from erm_magic.core.naming import describe
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.context import indexed
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import Learner, learner_of, trained_rows
from erm_magic.core.records.rows import Sample, named, sample_of
from erm_magic.core.records.scores import UNKNOWN, Holdout, Usage, Witness
from erm_magic.core.results.evaluation import Finding

_METRIC_OPTIONS = ("pos_label", "average", "labels", "costs", "clip", "loss_range")


@dataclass(frozen=True)
class Request:
    """The options that the functions on held-out rows share, as `bound` describes them."""

    train: Any = None
    metric: Any = None
    n_models: int = 1
    adaptive: bool = False
    weights: Any = None
    groups: Any = None
    ordered: bool = False
    costs: Any = None
    clip: float | None = None
    loss_range: tuple[float, float] | None = None
    pos_label: Any = None
    average: str | None = None
    labels: Any = None
    findings: tuple[Finding, ...] = ()
    watched: Witness | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Request":
        """Return the options that are among a function's arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def of_models(self, models: Sequence[Any], X: Any, y: Any) -> list[Holdout]:
        """Score fitted models in the metric asked for, or else in the first one's own."""
        check_train(self.train)
        metric = self.metric
        if metric is None and self.costs is None:
            metric = default_metric(models[0])
            if not hasattr(models[0], "score"):
                outputs = predict_for(models[0], X, METRICS["rmse"])
                metric = guess_metric(as_targets(y, "y"), outputs)
        metric = self._resolved(metric)
        tests = [_score_model(model, X, y, metric, self.weights) for model in models]
        X_train, y_train = self.train or (None, None)
        trains = [
            self.train and _score_model(model, X_train, y_train, metric, None) for model in models
        ]
        sample, trained = sample_of(X, y), sample_of(X_train, y_train) if self.train else None
        records, context = [], indexed(y_train, y)
        for model, test, train in zip(models, tests, trains, strict=True):
            # Rows that the model cannot have been fitted on show nothing about what it has seen.
            fit = (
                Fit(trained, complete=trained_rows(model) in (None, len(trained)))
                if trained
                else None
            )
            learner = replace(learner_of(model), name=describe(model))
            again = partial(_predict_again, model, sample, metric)
            record = Holdout(
                learner, sample, test, fit, train=train, context=context, predict_again=again
            )
            records.append(self._finished(record, model, X, y))
        return records

    def of_predictions(self, y_true: Any, predictions: Sequence[Any]) -> list[Holdout]:
        """Score arrays of predictions in one metric, guessed from the arrays if none is given."""
        metric = self.metric
        if metric is None and self.costs is None:
            arrays = [as_targets(y_pred, "y_pred").ravel() for y_pred in predictions]
            metric = guess_metric(as_targets(y_true, "y_true"), *arrays)
        metric = self._resolved(metric)
        scores = [
            score_rows(metric, y_true, y_pred, weights=self.weights) for y_pred in predictions
        ]
        as_given = hasattr(y_true, "iloc") or sparse.issparse(y_true)
        sample = sample_of(None, y_true if as_given else scores[0].y_true)
        return [
            self._finished(Holdout(UNKNOWN, sample, scored), y_pred, None, y_true)
            for scored, y_pred in zip(scores, predictions, strict=True)
        ]

    def of_losses(self, scored: Scored, losses: Any) -> Holdout:
        """Return the record of per-row losses. A pandas column of them may have dated rows."""
        sample = sample_of(None, losses if hasattr(losses, "iloc") else scored.y_true)
        return self._finished(Holdout(Learner("Losses"), sample, scored), None, None, None)

    def usages(self, records: Sequence[Holdout], *, least: int = 1) -> list[Usage]:
        """Return what each record's rows were used for, by at ``least`` so many models."""
        count = max(check_count(self.n_models, "n_models"), least)
        seen = self.watched.usages(records) if self.watched else [Usage()] * len(records)
        most = max(usage.candidates for usage in seen)
        adaptive = self.adaptive or (most > max(count, len(records)) and seen[-1].adaptive)
        return [replace(usage, candidates=max(count, most), adaptive=adaptive) for usage in seen]

    def per_output(self, y: Any) -> list["Request"]:
        """Return a request for each output that the metric gives a number for."""
        if not callable(self.metric):
            return [self]
        return [replace(self, metric=one) for one in per_output(resolve_metric(self.metric), y)]

    def _resolved(self, metric: Any) -> Metric:
        return resolve_metric(metric, **{name: getattr(self, name) for name in _METRIC_OPTIONS})

    def _finished(self, record: Holdout, subject: Any, X: Any, y: Any) -> Holdout:
        """Add what watching has seen, and then what the user declares."""
        if self.watched:
            record = self.watched.recognize(record, subject, X, y)
        assert record.scored is not None
        sample = declared(record.sample, self.groups, ordered=self.ordered)
        fit, seen, given = record.fit, record.sample.rows.groups, sample.rows.groups
        if fit and seen is not None and given is not None and not np.array_equal(seen, given):
            # These are groups of another kind than the training rows are known to have.
            fit = replace(
                fit, sample=Sample(fit.sample.inputs, replace(fit.sample.labels, groups=None))
            )
        sample = sample.declare(weights=record.scored.mass if record.scored.weighted else None)
        if X is None and record.sample.inputs is None and hasattr(subject, "iloc"):
            hindsight = replace(record.hindsight, named=named(sample.labels, subject))
            record = replace(record, hindsight=hindsight)
        return replace(record, sample=sample, fit=fit, known=self.findings)


def declared(sample: Sample, groups: Any, *, ordered: bool = False) -> Sample:
    """Return the sample with the groups and the order that the user declares."""
    if groups is not None:
        if (names := as_targets(groups, "groups")).shape != (len(sample),):
            raise InputError(
                f"groups has shape {names.shape} for {len(sample):,} rows. Pass one per row."
            )
        sample = sample.declare(groups=hash_rows(names))
    if ordered and not sample.rows.in_time:
        sample = sample.declare(times=np.arange(len(sample)), dated=False)
    return sample


def check_train(train: Any) -> None:
    """Refuse training rows that are not a pair."""
    if train is not None and not (isinstance(train, tuple | list) and len(train) == 2):
        raise InputError("train must be a pair. Pass train=(X_train, y_train).")


def _predict_again(model: Any, sample: Sample, metric: Metric, values: Floats) -> Any:
    """Return a model's outputs on other values of the sample's columns, unless it refuses them."""
    with contained():
        if sample.inputs and sample.inputs.columns:
            return np.asarray(predict_for(model, sample.inputs.columns.rebuilt(values), metric))
    return None


def _score_model(model: Any, X: Any, y: Any, metric: Metric, weights: Any) -> Scored:
    if (rows := count_rows(X, "X")) != (labels := count_rows(y, "y")):
        raise InputError(f"X has {rows:,} rows and y has {labels:,}. Pass the same rows.")
    predictions = predict_for(model, X, metric)
    classes = getattr(model, "classes_", None) if as_targets(y, "y").ndim == 1 else None
    return score_rows(metric, y, predictions, weights=weights, classes=classes)
