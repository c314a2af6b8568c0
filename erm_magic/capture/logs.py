"""Turn the scores that a library logged into records, with rows where those can be had again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from erm_magic.capture import log_facts
from erm_magic.capture.arrays import rows_in, snapshot
from erm_magic.capture.boosting import labels_in
from erm_magic.capture.groups import Groups
from erm_magic.capture.logged_folds import logged_validations
from erm_magic.capture.models import Models
from erm_magic.capture.predictions import Derivation, Prediction, unchanged
from erm_magic.capture.scoring import LabelsAndPredictions, as_counts, try_score
from erm_magic.capture.surroundings import Surroundings
from erm_magic.core.faults import contained
from erm_magic.core.metrics import METRICS, UNNAMED, Metric, Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest, hash_rows, looks_shuffled, set_digest
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import learner_of
from erm_magic.core.records.rows import Rows, Sample
from erm_magic.core.records.runs import Run, merits, worth_keeping
from erm_magic.core.records.scores import (
    CallSite,
    Counts,
    Holdout,
    ModelIdentity,
    Record,
    Tally,
)

# Beyond the best look, a run may spend about 50 ms on predicting again: this many rows times trees,
# with a charge for each call.
_MOST_WORK, _WORK_PER_CALL = 1_500_000, 150_000


@dataclass(frozen=True)
class _Set:
    """The rows of one log. ``X`` and ``truth`` are None where they are not at hand.

    ``stops`` is as on `log_facts.Used`, and None if the model is not known to have used them.
    """

    sample: Sample
    X: Any = None
    truth: Array | None = None
    for_validation: bool = False
    stops: bool | None = None
    named_test: bool = False


class Logs:
    """Reads the log of one call."""

    def __init__(
        self, models: Models, groups: Groups, site: CallSite, around: Surroundings
    ) -> None:
        self._models, self._groups, self._site, self._around = models, groups, site, around
        self._outputs: dict[int, Array | None] = {}

    def records(
        self, fact: log_facts.Logged | log_facts.LoggedFolds, earlier: Sequence[Record]
    ) -> list[Record]:
        """Return a record for each metric. ``earlier`` are the cell's records so far."""
        if isinstance(fact, log_facts.LoggedFolds):
            label, lineage = self._around.label_of(fact.settings), self._models.lineage
            return list(logged_validations(fact, lineage, self._groups, self._site, label))
        before = {r.run.key for r in earlier if r.run and r.site.frames == self._site.frames}
        fit = self._models.fit_of(fact.model)
        own = (r.fit.run for r in earlier if isinstance(r, Holdout) and r.fit and not r.run)
        if fact.steps and not (before - {fit and fit.run}).isdisjoint(own):
            return []  # A loop scores these models itself.
        sets = [(rows, curves) for given, curves in fact.sets if (rows := self._set(fact, given))]
        trained = [s for s in sets if fact.steps and _is_training(fit, s[0])]
        tested = [s for s in sets if all(s is not other for other in trained)]
        if not tested:
            return []
        rows, curves = tested[-1]
        train = {(c.metric, c.name): c.values for _, others in trained for c in others}
        if before and self._site.splitting:
            fact = replace(fact, outputs=None)  # A fold needs only its score.
        elif before:
            fact = replace(fact, cost=_MOST_WORK * bool(fact.cost))
        curves = [replace(c, train=c.train or train.get((c.metric, c.name))) for c in curves]
        found = [r for c in curves[: log_facts.MOST_CURVES] if (r := self._holdout(fact, rows, c))]
        found = list({r.metric if r.metric.base else r: r for r in found[::-1]}.values())[::-1]
        return [_carried_on(record, earlier) for record in _without_plain_loss(found)]

    def _set(self, fact: log_facts.Logged, given: Any) -> _Set | None:
        if isinstance(given, log_facts.Unread):
            return self._unread(fact, given)
        if isinstance(given, log_facts.HeldBack):
            held = self._models.held_back(fact.model)
            return _Set(held, (given.X, given.X), snapshot(given.y), True) if held else None
        (X, y), named = given, self._around.names_validation
        source, sample = self._models.inputs.read(X), self._models.inputs.sample(X, y)
        if source is None and fact.cost and (y := labels_in(X)) is not None:
            return self._unread(fact, log_facts.Unread(len(y), id(X), X, y))
        if source is None or sample is None:
            return None
        if fact.output is not None:  # The fit had other labels too, so its rows were not kept.
            sample = Sample(None, sample.labels)
        data = source.original() if source.original else source.data
        truth = source.y if y is None else snapshot(y)
        meant = (part for part in (X, data, y) if part is not None)
        found = _Set(sample, (X, data), truth, any(map(named, meant)), self._use(fact, y, y))
        return replace(found, named_test=y is not None and self._around.names_test(y))

    def _unread(self, fact: log_facts.Logged, given: log_facts.Unread) -> _Set:
        y = given.y if rows_in(given.y) == given.n else None
        stops = self._use(fact, given.data, y)
        if y is not None and fact.cost:  # A booster predicts on its container's rows in order.
            sample, named = (
                Sample(None, self._models.lineage.labels(y)),
                self._around.names_validation,
            )
            return _Set(sample, (given.data, None), snapshot(y), named(given.data), stops)
        numbers = hash_rows(np.arange(given.n)) + np.uint64(given.key % 2**63)
        rows = Rows(numbers, numbers, hashed=False)
        return _Set(Sample(None, rows), for_validation=bool(fact.steps or stops), stops=stops)

    def _use(self, fact: log_facts.Logged, data: Any, y: Any) -> bool | None:
        """Return how the model used some rows. Those of a loader are known by their labels too."""
        model, stops = self._models.unread.get(data) or (None, None)
        if model == id(fact.model):
            return stops
        labels = self._models.lineage.labels(y) if rows_in(y) else None
        trained = labels and labels.in_order in self._models.training_labels
        return False if labels and trained and looks_shuffled(labels.values) else None

    def _holdout(
        self, fact: log_facts.Logged, rows: _Set, curve: log_facts.LoggedCurve
    ) -> Holdout | None:
        values = np.array(curve.values, float)
        if len(values) != max(1, len(fact.steps)) or not np.isfinite(values).any():
            return None
        held = None if fact.held is None else fact.held % len(values)
        if (metric := self._metric(fact, rows, curve, held or 0)) is None:
            return None
        best = int(merits(values, metric).argmax())
        whole = {
            at: scored
            for at in (_affordable(fact, best, len(rows.sample)) if metric.base else ())
            if (scored := self._confirmed(fact, rows, curve, at, [metric]))
        }
        tried = any(outputs is not None for outputs in self._outputs.values())
        wide = rows.truth is not None and rows.truth.ndim > 1
        plain = bool(whole) or not (fact.weighted or tried or wide)
        value = float(values[best])
        counts = as_counts(metric, value, len(rows.sample)) if plain else None
        outcome = whole.get(best) or counts or Tally(metric, value)
        record = self._record(fact, rows, outcome)
        if not fact.steps:
            return None if isinstance(outcome, Tally) else record
        train = np.full(len(values), math.nan)
        if curve.train is not None and len(curve.train) == len(values):
            train = np.array(curve.train, float)
        fit = self._models.fit_of(fact.model)
        key = fit.run if fit and fit.run else id(fact.model)
        arrays = np.array(fact.steps, float), values, train
        run = Run(key, record.identity.fit, fact.unit, *arrays, best, held, whole, logged=True)
        return replace(record, run=replace(run, aside=not metric.base))

    def _metric(
        self, fact: log_facts.Logged, rows: _Set, curve: log_facts.LoggedCurve, at: int
    ) -> Metric | None:
        """Return the library's stock metric, or one that reproduces the user's, or a bare name."""
        if curve.metric is not None:
            return METRICS[curve.metric]
        tried = (metric for metric in METRICS.values() if not (metric.takes_costs or metric.words))
        telling = curve.values[at] not in (0, 1)
        if telling and (scored := self._confirmed(fact, rows, curve, at, list(tried))):
            return scored.metric
        if curve.rises is None:
            return None
        name = "score" if curve.rises else "loss"
        return replace(UNNAMED, name=name, higher_is_better=curve.rises)

    def _confirmed(
        self,
        fact: log_facts.Logged,
        rows: _Set,
        curve: log_facts.LoggedCurve,
        at: int,
        metrics: Sequence[Metric],
    ) -> Scored | None:
        """Return a look row by row, if predicting again gives the number that was logged."""
        if fact.outputs is None or rows.truth is None:
            return None
        if at not in self._outputs:
            self._outputs[at] = None
            with contained():
                self._outputs[at] = snapshot(fact.outputs(rows.X, at))
        if (outputs := self._outputs[at]) is None or len(outputs) != len(rows.truth):
            return None
        value = float(curve.values[at])
        for metric in metrics:
            for truth, guess, classes in _readings(metric, rows.truth, outputs):
                scored = try_score(metric, truth, guess, None, classes)
                slack = 1e-6 if metric.needs == "labels" else curve.slack
                if scored and math.isclose(scored.value, value, rel_tol=slack, abs_tol=1e-7):
                    return replace(scored, value=value)
        return None

    def _record(
        self, fact: log_facts.Logged, rows: _Set, outcome: Scored | Counts | Tally
    ) -> Holdout:
        learner, sample, fit = learner_of(fact.model), rows.sample, self._models.fit_of(fact.model)
        label, value = self._around.label_of(fact.model), np.array([outcome.value])
        if fact.output is not None:
            label = f"{label or learner.name}, output {fact.output}"
        if sample.inputs is None:
            identity = ModelIdentity(id(fact.model), f"logged {outcome.metric}", digest(value))
            record = Holdout(learner, sample, outcome, label=label, identity=identity)
            record = replace(record, stopped=bool(rows.stops), on_training_rows=rows.stops is False)
            return replace(record, site=self._site, for_validation=rows.for_validation)
        outputs = next((o for o in self._outputs.values() if o is not None), value)
        made = Prediction(
            self._site, learner, "logged", sample.inputs, outputs, label=label, fit=fit
        )
        derivation = Derivation(made, unchanged)
        pair = LabelsAndPredictions(value, value, sample.labels, derivation, self._site)
        pair = replace(pair, for_validation=rows.for_validation, named_test=rows.named_test)
        found = pair.record(outcome, self._groups)
        assert isinstance(found, Holdout)
        # Two networks often get as many rows right, so their weights tell them apart.
        key = hash((digest(value), self._models.learnt(fact.model)))
        identity = replace(found.identity, method=f"logged {outcome.metric}", outputs=key)
        if fit is None and rows.stops is not None:
            found = replace(found, stopped=rows.stops, on_training_rows=not rows.stops)
        return replace(found, identity=identity)


def _is_training(fit: Fit | None, rows: _Set) -> bool:
    """A pipeline's last step is given the training rows as they come out of the other steps."""
    if fit is None:
        return rows.stops is False
    sample = rows.sample
    same = set_digest(sample.rows.origin) == set_digest(fit.sample.rows.origin)
    return same or fit.is_training_score(sample)


def _affordable(fact: log_facts.Logged, best: int, n: int) -> list[int]:
    """Return the places at which to predict again. A network has only the weights that it holds."""
    count = max(1, len(fact.steps))
    if not fact.cost:
        return [] if fact.held is None else [fact.held % count]
    places = worth_keeping(count, best, n)
    work = np.cumsum([_WORK_PER_CALL + n * fact.cost * (fact.steps[at] + 1) for at in places[1:]])
    return places[: 1 + int(np.searchsorted(work, _MOST_WORK))]


def _readings(metric: Metric, truth: Array, outputs: Array) -> Iterator[tuple[Array, Array, Any]]:
    """Yield the labels, predictions and classes that a library may have made of its outputs."""
    if metric.needs == "numbers":
        yield truth, outputs, None
        return
    if truth.ndim > 1 or outputs.ndim > 2 or outputs.dtype.kind != "f":
        return
    width = outputs.shape[1] if outputs.ndim == 2 else 2
    numbered = truth.dtype.kind in "biuf" and np.isin(truth, np.arange(width)).all()
    classes = np.arange(width).astype(truth.dtype) if numbered else np.unique(truth)
    if len(classes) != width:
        return
    chances = special.softmax(outputs, axis=1) if outputs.ndim == 2 else special.expit(outputs)
    for scores in (outputs.astype(float), chances.astype(float)):
        if metric.needs == "labels":
            decided = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0.5).astype(int)
            yield truth, classes[decided], classes
        else:
            yield truth, scores, classes


def _without_plain_loss(records: Sequence[Holdout]) -> Iterator[Holdout]:
    """Yield the records. A network's log loss is only a curve beside the metrics asked for."""
    others = any(r.metric.base and r.metric.name != "log_loss" for r in records)
    for record in records:
        if (
            record.metric.name != "log_loss"
            or not others
            or (record.run and record.run.unit == "round")
        ):
            yield record
        elif record.run:
            yield replace(record, run=replace(record.run, aside=True))


def _carried_on(record: Holdout, earlier: Sequence[Record]) -> Holdout:
    """Number a run's steps on from the cell's last part of it, if the library starts afresh."""
    if (run := record.run) is None:
        return record
    parts = (r.run for r in reversed(earlier) if r.run and r.run.logged and r.run.key == run.key)
    if (before := next(parts, None)) is None or before.steps[-1] < run.steps[0]:
        return record
    return replace(record, run=replace(run, steps=run.steps - run.steps[0] + 1 + before.steps[-1]))
