"""Add what was seen to the record of a model or of predictions that the user asks about by name."""

import math
from dataclasses import replace
from typing import Any

from erm_magic.capture.arrays import rows_in
from erm_magic.capture.calls import packages_of
from erm_magic.capture.facts import Predicted
from erm_magic.capture.hindsight import reviewed
from erm_magic.capture.inputs import Input
from erm_magic.capture.networks.finishing import named_by
from erm_magic.capture.networks.places import network_learner
from erm_magic.capture.networks.tensors import is_in_order, last_weights
from erm_magic.capture.predictions import Derivation, Origin, unchanged
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.session import Session
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.passes import NetworkPass
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CallSite, Holdout, ModelIdentity
from erm_magic.core.tensors import on_host


def recognize(
    session: Session, record: Holdout, subject: Any, X: Any, y: Any, *, cell: int
) -> Holdout:
    """Return the record that scoring ``subject`` in a watched cell would leave.

    With no ``X``, the subject is an array of predictions. Rows of any number are checked, against
    the fit that was seen and against any training rows that the user gave.
    """
    models, scored, site = session.models, record.scored, CallSite(cell)
    source = None if X is None else _input(session, on_host(X, "X"))
    if scored is None or not rows_in(y):
        return record
    if X is not None and (source is None or len(source.rows) != scored.n):
        return record
    if source is None:
        derivation = session.pairer.trace(scored.y_pred, subject, Origin(), scored.y_true)
    else:
        # Scores are asked for in a form of our own, and so have no training score to match.
        plain = scored.metric.needs in ("labels", "numbers")
        fact = Predicted(subject, "predict" if plain else "scores", source, scored.y_pred)
        again = plain and record.train is None and not (scored.metric.own or record.decoding)
        made = models.predicted(fact, site, again=again)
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
    train, note = (record.train, None) if record.train else (seen.train, seen.train_note)
    learner = seen.learner if X is None else record.learner
    return replace(
        seen,
        learner=learner,
        fit=_with_given(fit, record.fit),
        decoding=record.decoding,
        predict_again=None if record.decoding else seen.predict_again,
        train=train,
        train_note=note,
        on_training_rows=False,
    )


def recognize_pass(
    session: Session, record: Holdout, network: Any, done: NetworkPass, *, cell: int
) -> Holdout:
    """Return the record of a network's pass, as the same look as the user's own loop would be."""
    batched = hasattr(done.loader, "sampler") and hasattr(done.loader, "dataset")
    rows = named_by(done.loader, done.rows) if batched else done.rows
    method, outputs = "forward", digest(done.outputs.values)
    if "keras" in packages_of(type(network)):
        learner, fit, method = record.learner, session.models.fit_of(network), "batches"
    else:
        learner, fit = network_learner(network), session.networks.fit_of(network, cell)
        if not (batched and is_in_order(done.loader)):
            # Other batches give other last digits, so only the weights tell that it is the same.
            method, outputs = "weights", hash(last_weights(network) or outputs)
    trained = hash((learner.key, fit.sample.rows.as_set if fit else None))
    return replace(
        record,
        learner=learner,
        sample=Sample(rows, record.sample.labels),
        fit=_with_given(fit, record.fit),
        identity=ModelIdentity(trained, method, outputs),
        site=CallSite(cell),
    )


def _input(session: Session, X: Any) -> Input | None:
    """Return all the rows of an array, or those that were seen to go into a container."""
    if rows_in(X):
        return Input(session.models.lineage.read(X, most=math.inf))
    return session.models.inputs.read(X)


def _with_given(fit: Fit | None, given: Fit | None) -> Fit | None:
    """Return the fit that was seen, with the training rows that the user gave."""
    if fit is None or given is None:
        return fit or given
    if given.sample.rows.as_set != fit.sample.rows.as_set:
        return replace(fit, earlier=(*fit.earlier, given.sample))
    return fit if fit.sample.rows.is_complete else replace(fit, sample=given.sample)
