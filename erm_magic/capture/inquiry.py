"""Look up what was recorded about a model or predictions that the user asks about by name."""

from contextlib import suppress
from typing import Any

from erm_magic.capture.fitting import Models, rows_in, snapshot
from erm_magic.capture.metric_calls import Asked
from erm_magic.capture.predictions import Link, trace
from erm_magic.capture.scoring import Look, score_record
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import METRICS, guess_metric, predict_for
from erm_magic.core.records.events import Place, Score


def inquire(models: Models, place: Place, subject: Any, X: Any, y: Any) -> Score | None:
    """Return the record that scoring a model on ``X``, or predictions without one, would leave.

    Bad input gives None: the function that was asked for says what is wrong with it.
    """
    truth, link, outputs = snapshot(y), None, None
    if X is None:
        outputs = snapshot(subject)
        if outputs is not None:
            link = trace(outputs, subject, models.predictions, truth=truth)
    elif rows_in(X):
        with suppress(InputError):
            outputs = predict_for(subject, X, METRICS["accuracy"])
            rows = models.lineage.read(X).rows
            prediction = models.predicted(subject, "predict", rows, outputs, place, None)
            link = Link(prediction, None) if prediction else None
    if truth is None or outputs is None:
        return None
    metric = METRICS["log_loss"] if outputs.ndim > truth.ndim else guess_metric(truth, outputs)
    scored = Asked(truth, outputs).score(metric)
    if scored is None:
        return None
    look = Look(place, models.lineage.labels(y), link, outputs)
    record = score_record(look, scored, models.lineage)
    return record if isinstance(record, Score) else None
