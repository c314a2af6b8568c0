"""Add to a record what was seen of its labels and predictions before they met."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from erm_magic.capture.arrays import cost_of, key_of
from erm_magic.capture.models import Models
from erm_magic.capture.predictions import Prediction, unchanged
from erm_magic.capture.purity import holds_plain_values, is_pure
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.training_score import Copy, TrainingOutputs
from erm_magic.core.metrics import factorize
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import is_coded, some
from erm_magic.core.records.fingerprints import hash_rows, locate, set_digest
from erm_magic.core.records.hindsight import Hindsight, reordering
from erm_magic.core.records.rows import Rows, named
from erm_magic.core.records.scores import CrossValidation, Holdout

# Reordered predictions are looked for among this many of the latest.
_MOST_TRIED = 6
# Two models may predict each class equally often, but never so many values.
_FEWEST_VALUES = 20
# Labels that agree with a split's on this many rows are in its order.
_PROBED_ROWS = 64
_SCORING = ("predict_proba", "decision_function")
# Predicting again takes a copy of the rows: up to 16 MB.
_MOST_COST = 2_000_000


def reviewed(
    record: Holdout | CrossValidation,
    pair: LabelsAndPredictions,
    models: Models,
    guess: Any = None,
    *,
    unbroadcast: float | None = None,
) -> Holdout | CrossValidation:
    """Return the record with its hindsight. ``guess`` is the user's own array of predictions."""
    if isinstance(record, Holdout) and (
        record.on_training_rows or record.scored is None or record.unswapped is not None
    ):
        return record
    if unbroadcast is not None:
        record = replace(record, hindsight=Hindsight(unbroadcast=unbroadcast))
        return (
            replace(record, train=None, train_note=None) if isinstance(record, Holdout) else record
        )
    known = _order(pair, models) if isinstance(record, Holdout) else _unstacked(pair)
    if pair.prediction is None and hasattr(guess, "iloc"):
        known = replace(known, named=named(pair.labels, guess))
    with np.errstate(all="ignore"):
        if record.metric.needs == "numbers":
            known = _units(known, pair, models)
        elif record.metric.needs != "labels":
            known = _scores(known, pair, models)
    return replace(record, hindsight=known)


def _order(pair: LabelsAndPredictions, models: Models) -> Hindsight:
    """Set each label beside its own row's prediction."""
    if (made := pair.prediction) is not None:
        return _labels_of(made.rows, pair, pair.guess, models)
    for made, outputs in _reordered(pair.guess, models):
        found = _labels_of(made.rows, pair, outputs, models)
        in_place = made.rows.part is not None and made.rows.part is pair.labels.part
        sure = in_place and len(factorize(outputs.ravel())[0]) >= _FEWEST_VALUES
        return Hindsight(matched=found.matched or (pair.truth, outputs), surely_matched=sure)
    return Hindsight()


def _unstacked(pair: LabelsAndPredictions) -> Hindsight:
    """Put the labels in the order of the folds, in case that only the predictions are."""
    places = pair.prediction.places if pair.prediction else None
    if places is None or places.max() >= len(pair.truth):
        return Hindsight()
    return Hindsight(matched=(pair.truth[places], pair.guess))


def _labels_of(rows: Rows, pair: LabelsAndPredictions, guess: Array, models: Models) -> Hindsight:
    labels = pair.labels
    if rows.part is not None and rows.part is labels.part:
        return Hindsight()
    if (order := reordering(rows, labels)) is not None:
        sure = not (rows.counts_up or labels.counts_up)
        return Hindsight(matched=(pair.truth[order], guess), surely_matched=sure)
    if (found := models.lineage.sides.holding(rows)) is None or not labels.hashed:
        return Hindsight()
    side, places = found
    # Rows that were put together by class start with one label, as a column of zeros does too.
    probe = some(len(places), _PROBED_ROWS)
    alike = [c for c in side.labels if np.array_equal(c[places[probe]], labels.values[probe])]
    if alike:
        same = (column for column in alike if (column[places] == labels.values).all())
        return Hindsight(drawn_from=next(same, None))
    for column in side.labels:
        if set_digest(column[places]) == labels.as_set:
            truth = pair.truth[locate(column[places], labels.values)]
            sure = len(side.labels) == 1 and side.part in (rows.part, labels.part)
            return Hindsight(matched=(truth, guess), surely_matched=sure)
    return Hindsight()


def _reordered(guess: Array, models: Models) -> Iterator[tuple[Prediction, Array]]:
    """Yield the latest predictions that hold the same values as ``guess``."""
    fitting = (p for p in models.predictions if len(p.outputs) == len(guess) and not p.folds)
    for made in islice(fitting, _MOST_TRIED):
        outputs = made.outputs[:, -1] if made.outputs.ndim > guess.ndim else made.outputs
        if outputs.shape != guess.shape or (outputs == guess[0]).sum() != (guess == guess[0]).sum():
            continue
        if set_digest(hash_rows(outputs)) == set_digest(hash_rows(guess)):
            yield made, outputs


def _units(known: Hindsight, pair: LabelsAndPredictions, models: Models) -> Hindsight:
    """Add the training labels, if the predictions are still in their units."""
    made = pair.prediction
    if made is None or pair.derivation is None or pair.derivation.replay is not unchanged:
        return known
    trained = made.training_labels
    if trained is None or any(
        y.ndim > 1 or y.dtype.kind not in "iuf" for y in (trained, pair.truth)
    ):
        return known
    return replace(known, trained=trained, undo=models.lineage.sides.undo(trained, pair.truth))


def _scores(known: Hindsight, pair: LabelsAndPredictions, models: Models) -> Hindsight:
    """Add whether the predictions are classes or scores, and of which class."""
    made, guess = pair.prediction, pair.guess
    if made is None or pair.derivation is None or guess.ndim > 1:
        return known
    outputs = made.outputs
    # A tree's probabilities may be 0 and 1 alone, and clipping those makes no classes of them.
    clipped = guess.dtype.kind == "f" and 0 < guess.min() < guess.max() < 1
    if pair.derivation.decision and not clipped and len(factorize(guess)[0]) == 2:
        return replace(known, hard=True, scores=outputs)
    if made.method == "predict":
        # Boosters' predict gives margins or probabilities on request.
        decided = made.classes is not None and len(factorize(guess)[0]) <= len(made.classes)
        return replace(known, hard=True, scores=_scores_behind(made, models)) if decided else known
    if outputs.shape[1:] == (2,) and made.classes is not None and len(made.classes) == 2:
        for j in (j for j in (0, 1) if np.array_equal(outputs[:, j], guess)):
            known = replace(known, column=made.classes[j], scores=outputs[:, 1 - j])
    return replace(known, hard=False)


def _scores_behind(made: Prediction, models: Models) -> Array | None:
    """Return the same fit's scores on the same rows: those seen, or else predicted unnoticed."""
    if made.fit is None:
        return None
    for other in models.predictions:
        same = other.fit is made.fit and other.rows.in_order == made.rows.in_order
        if same and other.method in _SCORING:
            return other.outputs
    model, X = (reference and reference() for reference in made.called_on)
    if model is None or models.fit_of(model) is not made.fit or not is_pure(model):
        return None
    method = next((method for method in _SCORING if hasattr(model, method)), None)
    if X is None or key_of(X) != made.rows.key:
        X = _rebuilt(made.rows, model)
    if method is None or X is None or cost_of(X) > _MOST_COST or not holds_plain_values(X):
        return None
    n = len(made.rows)
    # The allowance charges a lazy model by its number of training labels.
    stored = np.zeros(max(n, len(made.fit.sample)), bool)
    again = models.allowance.predict(model, method, Copy(X, np.arange(n)), stored, None)
    return again.outputs if isinstance(again, TrainingOutputs) and len(again.outputs) == n else None


def _rebuilt(rows: Rows, model: Any) -> Any:
    """Return rows of numbers that the user no longer holds, in the form that the model knows."""
    columns = rows.columns
    if not (columns and columns.whole) or columns.values is None or is_coded(columns.values).any():
        return None
    if not hasattr(model, "feature_names_in_"):
        return columns.values
    pandas = sys.modules.get("pandas")
    return pandas and pandas.DataFrame(columns.values, columns=list(columns.names))
