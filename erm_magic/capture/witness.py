"""Add what was seen to the record of a model or of predictions that the user asks about by name."""

import math
from dataclasses import replace
from typing import Any

from erm_magic.capture.arrays import rows_in
from erm_magic.capture.attribution import Derivation, Origin, unchanged
from erm_magic.capture.facts import Predicted
from erm_magic.capture.hindsight import reviewed
from erm_magic.capture.inputs import Input
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.session import Session
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CallSite, Holdout


def recognize(
    session: Session, record: Holdout, subject: Any, X: Any, y: Any, *, cell: int
) -> Holdout:
    """Return the record that scoring ``subject`` in a watched cell would leave.

    With no ``X``, the subject is an array of predictions. Rows of any number are checked, against
    the fit that was seen and against any training rows that the user gave.
    """
    models, scored, site = session.models, record.scored, CallSite(cell)
    if scored is None or not rows_in(y) or (X is not None and not rows_in(X)):
        return record
    if X is None:
        derivation = session.pairer.trace(scored.y_pred, subject, Origin(), scored.y_true)
    else:
        # Scores are asked for in a form of our own, and so have no training score to match.
        plain = scored.metric.needs in ("labels", "numbers")
        source = Input(models.lineage.read(X, most=math.inf))
        fact = Predicted(subject, "predict" if plain else "scores", source, scored.y_pred)
        made = models.predicted(
            fact, site, again=plain and record.train is None and not scored.metric.own
        )
        derivation = Derivation(made, unchanged) if made else None
    labels = models.lineage.read(y, most=math.inf, labels=True)
    pair = LabelsAndPredictions(
        scored.y_true,
        scored.y_pred,
        labels,
        derivation,
        site,
        scored.mass if scored.weighted else None,
    )
    seen = reviewed(pair.record(scored, session.groups), pair, models)
    if not isinstance(seen, Holdout):
        return replace(record, evidence="inferred", site=site, out_of_fold=seen)
    fit = seen.fit
    if fit and not fit.sample.rows.is_complete and (data := models.training_data(subject)):
        rows = models.lineage.read(data[0], most=math.inf)
        fit = replace(
            fit, sample=Sample(rows, models.lineage.read(data[1], most=math.inf, labels=True))
        )
    if fit and record.fit and record.fit.sample.rows.as_set != fit.sample.rows.as_set:
        fit = replace(fit, earlier=(*fit.earlier, record.fit.sample))
    elif fit and record.fit and not fit.sample.rows.is_complete:
        fit = replace(fit, sample=record.fit.sample)
    train, note = (record.train, None) if record.train else (seen.train, seen.train_note)
    learner = seen.learner if X is None else record.learner
    return replace(
        seen,
        learner=learner,
        fit=fit or record.fit,
        train=train,
        train_note=note,
        on_training_rows=False,
    )
