"""Turn a metric on labels and predictions into a record: whose predictions, on which rows."""

import math
import numbers
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from erm_magic.capture.arrays import distinct
from erm_magic.capture.groups import Groups
from erm_magic.capture.predictions import Derivation, Prediction, unchanged
from erm_magic.capture.training_score import TrainingOutputs, left_out
from erm_magic.capture.unseen_series import is_series
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric, Scored, factorize, resolve_metric, score_rows
from erm_magic.core.metrics.arrays import Array, is_binary
from erm_magic.core.metrics.metric import Approximation
from erm_magic.core.records.fingerprints import digest, hash_rows
from erm_magic.core.records.rows import Rows, Sample
from erm_magic.core.records.scores import (
    UNKNOWN,
    CallSite,
    Counts,
    CrossValidation,
    Holdout,
    ModelIdentity,
    Tally,
)

# Single precision leaves a library's own sums this far off.
PRECISION = 1e-5
# More folds, as in leave-one-out, are too small for most metrics, and are pooled into this many.
_MOST_FOLDS = 10
_MOST_SOURCES = 12
# A share in single precision is this far from a whole number of rows, per row and at least.
_ROUNDING, _LEAST_ROUNDING = 1e-6, 0.01
# A metric is resampled up to 200 times, and each call costs as much as this many more rows.
_ROWS_PER_CALL, _MOST_RESAMPLED = 20_000, 70_000


@dataclass(frozen=True, eq=False)
class LabelsAndPredictions:
    """Two arrays that met, ready to be scored in any metric.

    ``on_training_labels`` says that a model was trained on these labels, for when it is not known
    whose predictions these are. Labels that are ``named_test`` are no validation rows, though they
    came from a second split. ``called`` is the user's name for predictions of no one model, and
    ``cut`` the threshold that made them.
    """

    truth: Array
    guess: Array
    labels: Rows
    derivation: Derivation | None
    site: CallSite
    weights: Array | None = None
    on_training_labels: bool = False
    for_validation: bool = False
    named_test: bool = False
    called: str | None = None
    cut: float | None = None

    @property
    def prediction(self) -> Prediction | None:
        """The prediction that ``guess`` follows from."""
        return self.derivation.prediction if self.derivation else None

    @property
    def is_nameless(self) -> bool:
        """Whether the predictions are no one known model's."""
        return self.prediction is None or self.prediction.learner is UNKNOWN

    def score(self, metric: Any) -> Scored | None:
        """Return the metric on these rows, or None where it does not apply to them."""
        return try_score(metric, self.truth, self.guess, self.weights, self._classes(self.guess))

    def confirm(self, metrics: Iterable[Any], values: Sequence[Any]) -> Iterator[Scored]:
        """Yield the first of the metrics to give each value, up to its sign."""
        left = [float(v) for v in values if isinstance(v, numbers.Real) and math.isfinite(v)]
        for scored in filter(None, (self.score(metric) for metric in metrics if left)):
            # Only a loss is ever negated.
            signs = (1,) if scored.metric.higher_is_better else (1, -1)
            same = [
                s * v
                for v in left
                for s in signs
                if math.isclose(scored.value, s * v, rel_tol=PRECISION, abs_tol=1e-9)
            ]
            if same:
                left = [value for value in left if abs(value) != abs(same[0])]
                yield replace(scored, value=same[0] + 0.0)

    def record(self, outcome: Scored | Counts | Tally, groups: Groups) -> Holdout | CrossValidation:
        """Return the record of one metric."""
        made, scored = self.prediction, outcome if isinstance(outcome, Scored) else None
        sample = Sample(made.rows if made else None, self.labels).declare(weights=self.weights)
        if made and made.folds and scored:
            return self._out_of_fold(made, scored, groups.on(sample)[0])
        fit, part = made.fit if made else None, sample.rows.part
        if fit is None and sample.rows.times is None and is_series(self.truth):
            sample = sample.declare(times=np.arange(len(sample)))
        training = self.on_training_labels or bool(part and not part.held_out)
        training = fit.is_training_score(sample) if fit else training
        sample, trained = groups.on(sample, fit.sample if fit else None)
        train, note = self._on_training_rows(scored) if scored and not training else (None, None)
        return Holdout(
            made.learner if made else UNKNOWN,
            sample,
            outcome,
            replace(fit, sample=trained) if fit and trained and trained is not fit.sample else fit,
            self.derivation.evidence if self.derivation else "observed",
            label=self.called or (made.label if made else None),
            train=train,
            train_note=note,
            identity=self.identity,
            site=self.site,
            on_training_rows=training,
            for_validation=self.for_validation
            or bool(part and part.nested and not self.named_test),
            tuned_threshold=bool(self.derivation and self.derivation.tuned_on_rows),
            threshold=self._threshold,
            only_output=self._is_only_output,
            predict_again=made.again if made else None,
            training_mode=made.mode if made else None,
            groups_lost=bool(made and made.grouped),
        )

    @property
    def identity(self) -> ModelIdentity:
        """What tells this model from others."""
        if (made := self.prediction) is None:
            return ModelIdentity(None, _kind(self.guess), _outputs_key(self.guess))
        rows = made.rows if made.folds else made.fit.sample.rows if made.fit else None
        fit = hash((made.learner.key, rows and rows.as_set))
        if self.derivation and self.derivation.decision:
            # A native booster's predict gives probabilities, and a decision is no second model.
            cut = made.method == "predict" and _kind(made.outputs) != "predict"
            return ModelIdentity(fit, "decide" if cut else "predict", _outputs_key(self.guess))
        # A network's passes are known by their digest.
        key = digest if made.method == "forward" else _outputs_key
        return ModelIdentity(fit, made.method, key(made.outputs))

    @property
    def _is_only_output(self) -> bool:
        made = self.prediction
        # A model that codes its labels itself, as statsmodels does, may give either class's chance.
        if made is None or made.fit is None or made.fit.sample.inputs is None:
            return False
        return made.outputs.size == len(made.outputs)

    @property
    def _threshold(self) -> float | None:
        return self.cut if self.is_nameless or not self.derivation else self.derivation.threshold

    def _classes(self, guess: Array) -> Array | None:
        """Return the model's classes, if the predictions are in its own terms."""
        if (made := self.prediction) is None or made.classes is None or self.truth.ndim > 1:
            return None
        if guess.ndim == 2:
            return made.classes if guess.shape[1] == len(made.classes) else None
        own = self.derivation is not None and self.derivation.replay is unchanged
        return (
            made.classes
            if own and made.method == "predict" and _within(self.truth, made.classes)
            else None
        )

    def _on_training_rows(self, scored: Scored) -> tuple[Scored | None, str | None]:
        """Return the same metric on the training rows and a note on it, or the reason for none."""
        trained = self.prediction.trained if self.prediction else None
        if self.derivation is None or not isinstance(trained, TrainingOutputs):
            return None, trained if isinstance(trained, str) else None
        if self.weights is not None and trained.weights is None:
            return None, left_out("the training rows have no weights to match")
        replayed = self.derivation.replay and self.derivation.replay(trained.y, trained.outputs)
        coded = (
            scored.coded is not None and scored.metric.needs != "labels" and self.truth.ndim == 1
        )
        if replayed is None or (coded and not _within(self.truth, replayed[0])):
            return None, left_out("it is unclear how to put it in the same units")
        weights = None if self.weights is None else trained.weights
        return try_score(
            scored.metric, *replayed, weights, self._classes(replayed[1])
        ), trained.note

    def _out_of_fold(self, made: Prediction, scored: Scored, sample: Sample) -> CrossValidation:
        assert made.folds is not None
        tests, folds = made.folds.tests, replace(made.folds, sample=sample, y=self.truth)
        if len(tests) > _MOST_FOLDS:
            tests = [np.concatenate(tests[i::_MOST_FOLDS]) for i in range(_MOST_FOLDS)]
            folds = replace(folds, ratio=1 / (_MOST_FOLDS - 1))
        classes = scored.coded.classes if scored.coded and self.truth.ndim == 1 else None
        parts = (
            try_score(
                scored.metric,
                self.truth[i],
                self.guess[i],
                None if self.weights is None else self.weights[i],
                classes,
            )
            for i in tests
        )
        scores = np.array([math.nan if part is None else part.value for part in parts])
        record = CrossValidation(
            made.learner,
            folds,
            scored.metric,
            scores,
            pooled=scored.value,
            predictions=scored,
            label=self.called or made.label,
            identity=self.identity,
            site=self.site,
            threshold=self._threshold,
        )
        lines: dict[Hashable, list[CrossValidation]] = defaultdict(list)
        for member in made.mixed[:_MOST_SOURCES] if made.mixed else [made] * bool(made.last):
            lines[member.clues].append(self._source(member, record))
        return replace(record, sources=tuple(lines.values()))

    def _source(self, member: Prediction, whole: CrossValidation) -> CrossValidation:
        """Return the score as one on a member's rows, with the last fit of its loop."""
        assert member.folds is not None
        folds = replace(member.folds, sample=Sample(member.rows, self.labels), y=self.truth)
        record, test = replace(whole, learner=member.learner, folds=folds), folds.tests[-1:]
        if (last := member.last) is None or not test:
            return record
        sides = self.truth[test[0]], self.guess[test[0]]
        if (scored := try_score(whole.metric, *sides, None, None)) is None:
            return record
        rows = Sample(last.rows, self.labels.take(test[0]))
        return replace(record, turns=[Holdout(last.learner, rows, scored, last.fit)])


def try_score(metric: Any, truth: Array, guess: Array, weights: Any, classes: Any) -> Scored | None:
    """Return a metric on rows, or None where it does not apply to them."""
    with suppress(InputError):
        resolved = (
            metric
            if isinstance(metric, Metric) and not metric.takes_costs
            else resolve_metric(metric)
        )
        return score_rows(resolved, truth, guess, weights=weights, classes=classes)
    return None


def merit(value: float, metric: Metric) -> float:
    """Return a score with its sign set so that higher is better."""
    return metric.sign * value


def as_counts(metric: Metric, share: float, n: int) -> Counts | None:
    """Return a share of ``n`` rows as a count. A mean over labels or weights is no whole number."""
    rows = share * n
    if not (metric.zero_one and n) or abs(rows - round(rows)) > _LEAST_ROUNDING + _ROUNDING * n:
        return None
    return Counts(metric, round(rows) if metric.higher_is_better else n - round(rows), n)


def unless_slow(scored: Scored) -> Scored:
    """Return the score, with no interval if that would take long to resample."""
    metric, columns = scored.metric, scored.y_pred.size // scored.n
    pairs = "ovo" in metric.options
    cost = (scored.n + _ROWS_PER_CALL) * columns * (columns - 1 if pairs else 1)
    if metric.family != "function" or cost <= _MOST_RESAMPLED or metric.approximation.refusal:
        return scored
    refusal = "resampling this metric would slow the cell. Ask for it with %erm_bound."
    return replace(scored, metric=replace(metric, approximation=Approximation(refusal=refusal)))


def _within(labels: Array, among: Array) -> bool:
    return distinct(labels) <= distinct(among)


def _kind(outputs: Array) -> str:
    whole = outputs.dtype.kind != "f" or (outputs == outputs.round()).all()
    return "predict" if whole else "predict_proba"


def _outputs_key(outputs: Array) -> int:
    if _kind(outputs) == "predict" and (coded := factorize(outputs))[0].size > 1:
        return digest(coded[1])  # Renamed labels are the same predictions.
    # Threads sum in any order, so the last digits differ from run to run.
    with np.errstate(over="ignore"):
        return digest(hash_rows(outputs.astype("f4") if outputs.dtype.kind == "f" else outputs))


def is_corner(pair: LabelsAndPredictions, scored: Scored) -> bool:
    """Whether a curve is of scores that are all 0 or 1, so that its one corner is a recall."""
    return scored.metric.needs != "labels" and is_binary(pair.guess)
