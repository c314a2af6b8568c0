"""Make records of the metrics that calls computed, within what one cell may hold."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture.arrays import distinct, snapshot
from erm_magic.capture.attribution import attribute
from erm_magic.capture.blends import blended
from erm_magic.capture.facts import Counted, Measured
from erm_magic.capture.loops import out_of_fold
from erm_magic.capture.models import Models
from erm_magic.capture.predictions import Derivation, Origin, Prediction, made_by, unchanged
from erm_magic.capture.scoring import PRECISION, LabelsAndPredictions, as_counts
from erm_magic.capture.subsets import from_subset
from erm_magic.capture.surroundings import Surroundings
from erm_magic.capture.words import words_for
from erm_magic.core.metrics import METRICS, Scored
from erm_magic.core.metrics.arrays import Array, is_one_hot
from erm_magic.core.records.rows import Rows
from erm_magic.core.records.scores import UNKNOWN, CallSite, Counts
from erm_magic.core.records.searches import FoldLog

# Shorter arrays are a demonstration of the metric, unless something shows where they came from.
_FEWEST_UNTRACED_ROWS = 20
# Nobody types a prediction with more decimals than this.
_MOST_TYPED_DECIMALS = 4


class Pairer:
    """Works out which of two arrays are the labels, and whose predictions the others are."""

    def __init__(self, models: Models, logs: Mapping[int, FoldLog]) -> None:
        self._models, self._lineage, self._logs = models, models.lineage, logs

    def are_labels(self, labels: Rows) -> bool:
        """Whether an array came out of a split, or a model was trained on it."""
        return labels.part is not None or labels.in_order in self._models.training_labels

    def trace(
        self,
        values: Array,
        original: Any,
        origin: Origin,
        truth: Array | None,
        recent: Any = None,
        named: Rows | None = None,
    ) -> Derivation | None:
        """Return how the values follow from a prediction, a part of one, or those of a fold loop.

        ``named`` are the same rows, with their index.
        """
        recent = self._models.predictions if recent is None else recent
        direct = attribute(values, original, recent, origin, truth)
        if direct is None or direct.loose:
            direct = blended(values, recent, origin, truth) or direct
        if direct and (direct.replay is unchanged or origin.leads_to(direct.prediction)):
            return direct
        pooled = list(out_of_fold(recent, values, self._logs))
        if found := attribute(values, None, pooled, origin, truth) or direct:
            return found
        if found := from_subset(values, named, recent, origin, truth):
            return found
        # Any mix of out-of-fold predictions is out of fold too, though it is no one model's.
        mixed = [p for p in (*pooled, *recent) if p.folds and len(p.outputs) == len(values)]
        source = next((p for p in mixed if origin.leads_to(p)), None)
        if source is None:
            return None
        members = {id(p.last or p): p for p in reversed(mixed) if p.clues <= {*origin.uses()}}
        mix = replace(source, learner=UNKNOWN, outputs=values, label=None)
        return Derivation(replace(mix, mixed=tuple(members.values())), None)

    def pair(
        self,
        truth: Array,
        labels: Rows,
        guess: Array,
        derivation: Derivation | None,
        site: CallSite,
    ) -> LabelsAndPredictions | None:
        """Return the pair, unless it is only a demonstration, or may have been made in training."""
        if derivation is None and labels.in_order in self._models.met_in_training:
            return None
        known = (
            derivation or labels.part or site.splitting or labels.in_time or not labels.counts_up
        )
        known = bool(known or site.subgroup)
        computed = (
            guess.dtype.kind == "f" and (guess != guess.round(_MOST_TYPED_DECIMALS)).mean() > 0.5
        )
        if len(truth) < _FEWEST_UNTRACED_ROWS and not (known or computed):
            return None
        training = labels.in_order in self._models.training_labels
        training = training or (derivation is None and self._lineage.is_training_part(labels))
        return LabelsAndPredictions(
            truth, guess, labels, derivation, site, on_training_labels=training
        )

    def measured(
        self, fact: Measured, own: Prediction | None, origin: Origin, site: CallSite
    ) -> Iterator[tuple[LabelsAndPredictions, Scored, dict[str, Any]]]:
        """Yield each metric of a call, with its pair and what else its record must say.

        ``own`` is the prediction that the call made for itself.
        """
        first, second = (
            snapshot(fact.truth),
            own.outputs if own and fact.guess is None else snapshot(fact.guess),
        )
        if first is None or second is None or len(first) != len(second):
            return
        labels, predictions = self._lineage.labels(fact.truth), self._models.predictions
        first_made, swapped = made_by(fact.truth, predictions), None
        if own:
            found = attribute(second, None, [own], Origin(), first)
            derivation: Derivation | None = found or Derivation(
                own, None, decision=True, loose=True
            )
        elif first_made and made_by(fact.guess, predictions):
            return  # How far two models agree is no score.
        else:
            derivation = self.trace(second, fact.guess, origin, first, named=labels)
            # Labels that a model was trained on are labels, even if it predicts them perfectly.
            doubtful = not self.are_labels(labels) or self._lineage.is_named_only(labels)
            if first_made or (derivation is None and doubtful):
                swapped = self.trace(first, fact.truth, origin, second)
        arrays = (first, labels, second, derivation)
        if swapped:
            arrays = (second, self._lineage.labels(fact.guess), first, swapped)
        pair = self.pair(*arrays, site)
        if pair is None or (fact.unordered and not self._is_table_of_labels(pair)):
            return
        pair = replace(pair, weights=snapshot(fact.weights))
        if swapped and fact.reversed:
            fact, swapped = replace(fact, metrics=fact.reversed), None
        given = replace(pair, truth=first, guess=second, derivation=None) if swapped else pair
        scores = (
            given.confirm(fact.metrics, fact.values)
            if fact.values
            else map(given.score, fact.metrics)
        )
        itself = own and first_made and first_made.fit is own.fit and np.array_equal(first, second)
        for scored in filter(None, scores):
            changes: dict[str, Any] = {"against_itself": True} if itself else {}
            right = pair.score(scored.metric) if swapped else scored
            if right is None:
                continue
            if not math.isclose(right.value, scored.value, rel_tol=PRECISION):
                right, changes = (
                    scored,
                    changes | {"unswapped": right.value, "train": None, "train_note": None},
                )
            yield (
                pair,
                replace(right, value=scored.value),
                changes,
            )

    def named(
        self, pair: LabelsAndPredictions, around: Surroundings, given: Any
    ) -> LabelsAndPredictions:
        """Return predictions of no known model by the user's name, or as a cut of a blend."""
        called, cut = words_for(around, given, pair.guess)
        if cut and pair.derivation is None:
            origin = around.origin
            blend = blended(cut.scores, self._models.predictions, origin, pair.truth)
            members = [blend.prediction] if blend and not blend.loose else []
            if found := attribute(pair.guess, None, members, origin, pair.truth):
                return replace(pair, derivation=found)
        return replace(pair, called=called, cut=cut.threshold if cut else None)

    def counted(self, fact: Counted, site: CallSite) -> tuple[LabelsAndPredictions, Counts] | None:
        """Return an accuracy as a count of rows, if it is one."""
        truth = snapshot(fact.y)
        if fact.source is None or truth is None or len(truth) != len(fact.source.rows):
            return None
        counts, one_hot = (
            as_counts(METRICS["accuracy"], fact.accuracy, len(truth)),
            is_one_hot(truth),
        )
        if counts is None or truth.ndim > 1 + one_hot:
            return None
        # One-hot labels are the same test set as their classes.
        labels = self._lineage.labels(truth.argmax(axis=1) if one_hot else fact.y)
        made = self._models.unseen_prediction(fact.model, fact.source, site, counts.correct)
        pair = LabelsAndPredictions(truth, made.outputs, labels, Derivation(made, None), site)
        return pair, counts

    def _is_table_of_labels(self, pair: LabelsAndPredictions) -> bool:
        """Whether a model's predictions meet labels of their own kind, and not some feature."""
        made = pair.prediction
        if (
            made is None
            or made.fit is None
            or pair.truth.ndim > 1
            or not self.are_labels(pair.labels)
        ):
            return False
        return distinct(pair.guess) <= distinct(pair.truth)
