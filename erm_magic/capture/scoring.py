"""Turn a metric on two arrays into records: whose predictions, on which rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from erm_magic.capture.lineage import Lineage
from erm_magic.capture.metric_calls import Asked
from erm_magic.capture.predictions import Array, Link, Prediction
from erm_magic.capture.training import Trained
from erm_magic.core.metrics import Scored, factorize
from erm_magic.core.records.events import Candidate, Learner, Place, Record, Score, Validation
from erm_magic.core.records.fingerprints import digest, hash_rows
from erm_magic.core.records.rows import Rows, Sample

UNKNOWN = Learner("Predictions", "")
_MOST_DETAILED = 600
_MOST_DETAILED_ROWS = 8_000_000


@dataclass(frozen=True, eq=False)
class Look:
    """One look at some labels: where it was taken, and whose predictions they met."""

    place: Place
    labels: Rows
    link: Link | None
    outputs: Array
    training_labels: bool = False
    for_validation: bool = False


def score_record(look: Look, scored: Scored, lineage: Lineage) -> Score | Validation:
    """Return the record of one metric."""
    if look.link is None:
        part = look.labels.part
        return Score(
            look.place,
            UNKNOWN,
            Candidate(None, _kind(look.outputs), _outputs_key(look.outputs)),
            Sample(None, look.labels),
            scored.metric,
            scored.value,
            scored,
            on_training_rows=look.training_labels or bool(part and not part.held_out),
            for_validation=look.for_validation or bool(part and part.nested),
        )
    prediction, fit = look.link.prediction, look.link.prediction.fit
    if prediction.folded is not None:
        return _out_of_fold(look, prediction, scored)
    sample = Sample(prediction.rows, look.labels)
    part = sample.rows.part
    on_training_rows = look.training_labels or bool(part and not part.held_out)
    train, note = _on_training_rows(look.link, scored)
    return Score(
        look.place,
        prediction.learner,
        candidate_of(prediction, look.outputs if look.link.decision else None),
        sample,
        scored.metric,
        scored.value,
        scored,
        label=prediction.label,
        fit=fit,
        on_training_rows=on_training_rows if fit is None else fit.is_training_score(sample),
        train=train,
        train_note=note,
        tuned_threshold=look.link.tuned_on_rows,
        groups=lineage.groups(prediction.rows),
        training_groups=lineage.groups(fit.sample.rows) if fit else None,
        for_validation=look.for_validation or bool(part and part.nested),
    )


def candidate_of(prediction: Prediction, decisions: Array | None = None) -> Candidate:
    """Return what tells this model from others, given any ``decisions`` made from its outputs."""
    fit = prediction.fit
    identity = hash((prediction.learner.key, fit and fit.sample.rows.as_set))
    if decisions is not None:
        return Candidate(identity, "predict", _outputs_key(decisions))
    return Candidate(identity, prediction.method, _outputs_key(prediction.outputs))


def _kind(outputs: Array) -> str:
    whole = outputs.dtype.kind != "f" or (outputs == outputs.round()).all()
    return "predict" if whole else "predict_proba"


def _outputs_key(outputs: Array) -> int:
    if _kind(outputs) == "predict" and (distinct := factorize(outputs))[0].size > 1:
        return digest(distinct[1])  # Renamed labels are the same predictions.
    # Threads sum in any order, so the last digits differ from run to run.
    with np.errstate(over="ignore"):
        return digest(hash_rows(outputs.astype("f4") if outputs.dtype.kind == "f" else outputs))


def _on_training_rows(link: Link, scored: Scored) -> tuple[Scored | None, str | None]:
    """Return the same metric on the training rows and a note on it, or the reason for none."""
    trained = link.prediction.trained
    if not isinstance(trained, Trained):
        return None, trained and f"No training score: {trained}."
    if scored.weights is not None and trained.weights is None:
        return None, "No training score: the training rows have no weights to match."
    carried = link.carry and link.carry(trained.y, trained.outputs)
    if carried is None or not _same_labels(scored, carried[0]):
        return None, "No training score: it is unclear how to put it in the same units."
    weights = None if scored.weights is None else trained.weights
    classes = link.prediction.classes if carried[1].ndim == 2 else None
    return Asked(*carried, weights, classes).score(scored.metric), trained.note


def _same_labels(scored: Scored, y_train: Array) -> bool:
    if scored.coded is None or scored.metric.needs == "labels" or scored.y_true.ndim > 1:
        return True
    return {*factorize(scored.y_true)[0].tolist()} <= {*factorize(y_train)[0].tolist()}


def _out_of_fold(look: Look, prediction: Prediction, scored: Scored) -> Validation:
    assert prediction.folded is not None
    classes = None if scored.coded is None else scored.coded.classes
    folds = (
        Asked(scored.y_true[rows], scored.y_pred[rows], classes=classes).score(scored.metric)
        for rows in prediction.folds
    )
    return Validation(
        look.place,
        prediction.learner,
        prediction.folded,
        scored.metric,
        tuple(math.nan if fold is None else fold.value for fold in folds),
        label=prediction.label,
        pooled=scored.value,
    )


class Records:
    """A cell's records. Past an allowance, a score is kept whole only if it is the best so far."""

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._best: dict[str, tuple[float, int | None]] = {}
        self._samples: dict[tuple[int, int], Sample] = {}
        self._rows = 0

    def add(self, record: Record) -> None:
        """Keep a record."""
        self._records.append(record)
        if not isinstance(record, Score) or record.scored is None:
            return
        self._rows += len(record.sample) + (len(record.fit.sample) if record.fit else 0)
        position = len(self._records) - 1
        spare = position >= _MOST_DETAILED or self._rows > _MOST_DETAILED_ROWS
        metric = record.scored.metric
        merit = record.scored.value * (1 if metric.higher_is_better else -1)
        best, best_position = self._best.get(metric.name, (-math.inf, None))
        if merit > best and not record.on_training_rows:
            self._best[metric.name] = merit, position if spare else None
            self._thin(best_position)
        elif spare and position:
            self._thin(position)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    def _thin(self, position: int | None) -> None:
        score = None if position is None else self._records[position]
        if position is not None and isinstance(score, Score):
            key = score.sample.rows.in_order, score.sample.labels.in_order
            sample = self._samples.setdefault(key, score.sample)
            self._records[position] = Score(
                score.place,
                score.learner,
                score.candidate,
                sample,
                score.metric,
                score.value,
                None,
                on_training_rows=score.on_training_rows,
            )
