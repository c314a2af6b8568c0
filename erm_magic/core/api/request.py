"""Build the records of what the user hands over: models on rows, or predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from erm_magic.core.api.answers import read_answers
from erm_magic.core.api.beside import read_by, score_baseline
from erm_magic.core.api.native import Labelled, holds_labels, labelled
from erm_magic.core.api.native.batches import is_shuffled, repeats_rows
from erm_magic.core.bounds.limits import check_count
from erm_magic.core.errors import InputError
from erm_magic.core.faults import contained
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
    score_losses,
    score_rows,
)
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.models import outputs_for
from erm_magic.core.metrics.outputs import Outputs, decode, usual_metric
from erm_magic.core.naming import describe
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.context import indexed
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import Learner, learner_of, trained_rows
from erm_magic.core.records.passes import NetworkPass
from erm_magic.core.records.rows import Sample, named, sample_of
from erm_magic.core.records.scores import UNKNOWN, Holdout, Usage, Witness
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.tensors import holds_tensors, joined, joined_alike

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
    by: Any = None
    baseline: Any = None
    findings: tuple[Finding, ...] = ()
    watched: Witness | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Request":
        """Return the options that are among a function's arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def labelled(self, models: Sequence[Any], X: Any, y: Any) -> tuple[Labelled, Labelled | None]:
        """Return the held-out rows and any training rows, with networks' and boosters' outputs."""
        asked = None if self.metric is None and self.costs is None else self._resolved(self.metric)
        narrow = asked is None or (asked.needs == "labels" and not asked.own)
        if not holds_labels(self.train):
            check_train(self.train)
        if repeats_rows(X):
            raise InputError(
                "The loader draws rows with replacement, so they are not independent. "
                "Pass one that goes through the held-out rows once."
            )
        per_row = self.groups, self.weights, self.by, self.baseline
        if is_shuffled(X) and (self.ordered or any(given is not None for given in per_row)):
            raise InputError(
                "The loader has an order of its own, so groups, weights, time or a baseline cannot "
                "be matched with its rows. Make one with shuffle=False and no sampler."
            )
        test = labelled(models, X, y, only_labels=narrow)
        if self.train is None:
            return test, None
        X_train, y_train = (self.train, None) if holds_labels(self.train) else self.train
        return test, labelled(models, X_train, y_train, only_labels=narrow)

    def of_models(
        self, models: Sequence[Any], test: Labelled, train: Labelled | None
    ) -> list[Holdout]:
        """Score fitted models in the metric asked for, or else in the first one's own."""
        metric = self.metric
        if metric is None and self.costs is None:
            metric = _own_metric(models[0], test)
        metric = self._resolved(metric)
        weights = test.weights if self.weights is None else self.weights
        records, context = [], indexed(train and train.y, test.y)
        for place, model in enumerate(models):
            scored, note = _score_model(model, test, place, metric, weights)
            trained = _score_model(model, train, place, metric, train.weights)[0] if train else None
            record = Holdout(
                replace(learner_of(model), name=describe(model)),
                test.sample,
                scored,
                _fit_on(model, train) if train else None,
                train=trained,
                decoding=note,
                context=context,
            )
            if test.outputs[place] is None:
                again = partial(_predict_again, model, test.sample, metric)
                record = replace(record, predict_again=again)
            records.append(self._finished(record, model, test.X, test.y, test.passes[place]))
        return self._beside(records, test.X, test.y)

    def of_predictions(self, y_true: Any, predictions: Sequence[Any]) -> list[Holdout]:
        """Score arrays of predictions in one metric, guessed from the arrays if none is given."""
        names = ["y_pred"] if len(predictions) == 1 else ["y_pred_a", "y_pred_b"]
        y_true, *arrays = joined_alike(
            {"y_true": y_true, **dict(zip(names, predictions, strict=True))}
        )
        truth, metric = as_targets(y_true, "y_true"), self.metric
        outputs = [
            Outputs(as_targets(array, "y_pred"), "tensor" if holds_tensors(given) else "array")
            for array, given in zip(arrays, predictions, strict=True)
        ]
        if metric is None and self.costs is None:
            metric = usual_metric(truth, *outputs)
        metric = self._resolved(metric)
        scores = [_score_outputs(metric, truth, one, self.weights) for one in outputs]
        as_given = hasattr(y_true, "iloc") or sparse.issparse(y_true)
        sample = sample_of(None, y_true if as_given else scores[0][0].y_true)
        records = [
            self._finished(Holdout(UNKNOWN, sample, scored, decoding=note), array, None, y_true)
            for (scored, note), array in zip(scores, arrays, strict=True)
        ]
        return self._beside(records, None, y_true)

    def of_answers(self, lists: Sequence[Any]) -> list[Holdout]:
        """Score lists of right and wrong answers to the same questions.

        Nothing tells such rows from others, so the request must be one without ``watched``.
        """
        metric = self._resolved("accuracy" if self.metric is None else self.metric)
        if not metric.zero_one or self.train is not None:
            raise InputError(
                "Right and wrong answers give only an accuracy or an error rate, with no training "
                "rows. Leave the other options out, or pass labels and predictions."
            )
        wrong, questions = read_answers(lists)
        if questions is not None and self.groups is not None:
            raise InputError("groups has no use here: each row of answers is one. Leave it out.")
        request = self if questions is None else replace(self, groups=questions)
        scores = (score_losses(metric, losses, weights=self.weights) for losses in wrong)
        return [replace(request.of_losses(one, None), learner=Learner("Answers")) for one in scores]

    def of_losses(self, scored: Scored, losses: Any) -> Holdout:
        """Return the record of per-row losses. A pandas column of them may have dated rows."""
        sample = sample_of(None, losses if hasattr(losses, "iloc") else scored.y_true)
        record = self._finished(Holdout(Learner("Losses"), sample, scored), None, None, None)
        return self._beside([record], None, losses, answers=losses is None)[0]

    def usages(self, records: Sequence[Holdout], *, least: int = 1) -> list[Usage]:
        """Return what each record's rows were used for, by at ``least`` so many models."""
        count = max(check_count(self.n_models, "n_models"), least)
        said = Usage(count, self.adaptive)
        seen = self.watched.usages(records, said) if self.watched else [Usage()] * len(records)
        most = max(usage.candidates for usage in seen)
        adaptive = self.adaptive or (most > max(count, len(records)) and seen[-1].adaptive)
        return [replace(usage, candidates=max(count, most), adaptive=adaptive) for usage in seen]

    def per_output(self, y: Any) -> list["Request"]:
        """Return a request for each output that the metric gives a number for."""
        if not callable(self.metric):
            return [self]
        return [replace(self, metric=one) for one in per_output(resolve_metric(self.metric), y)]

    def _beside(
        self, records: list[Holdout], X: Any, y: Any, *, answers: bool = False
    ) -> list[Holdout]:
        """Add the subgroups, and the score of the user's baseline."""
        scored = records[0].scored
        assert scored is not None
        by = None if self.by is None else read_by(self.by, X, y, scored.n)
        rival = None
        if self.baseline is not None:
            rival = score_baseline(self.baseline, scored, X, y, answers=answers)
        return [replace(r, by=by, rival=rival) for r in records] if by or rival else records

    def _resolved(self, metric: Any) -> Metric:
        return resolve_metric(metric, **{name: getattr(self, name) for name in _METRIC_OPTIONS})

    def _finished(
        self, record: Holdout, subject: Any, X: Any, y: Any, done: NetworkPass | None = None
    ) -> Holdout:
        """Add what watching has seen, and then what the user declares."""
        if self.watched and done:
            record = self.watched.recognize_pass(record, subject, done)
        elif self.watched:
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
        names = as_targets(joined(groups, "groups", rows=len(sample)), "groups")
        if names.shape != (len(sample),):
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


def _own_metric(model: Any, rows: Labelled) -> Metric:
    if (outputs := rows.outputs[0]) is not None:
        return usual_metric(as_targets(rows.y, "y"), outputs)
    if hasattr(model, "score"):
        return default_metric(model)
    return guess_metric(as_targets(rows.y, "y"), predict_for(model, rows.X, METRICS["rmse"]))


def _fit_on(model: Any, rows: Labelled) -> Fit | None:
    if rows.sample.inputs is None:
        return None
    # Rows that the model cannot have been fitted on show nothing about what it has seen.
    return Fit(rows.sample, complete=rows.whole and trained_rows(model) in (None, len(rows.sample)))


def _score_outputs(
    metric: Metric, y: Array, outputs: Outputs, weights: Any
) -> tuple[Scored, str | None]:
    read = decode(metric, y, outputs)
    scored = score_rows(metric, read.y_true, read.y_pred, weights=weights, classes=read.classes)
    return scored, read.note


def _score_model(
    model: Any, rows: Labelled, place: int, metric: Metric, weights: Any
) -> tuple[Scored, str | None]:
    y = as_targets(rows.y, "y")
    outputs = rows.outputs[place] or outputs_for(model, rows.X, y, metric)
    return _score_outputs(metric, y, outputs, weights)
