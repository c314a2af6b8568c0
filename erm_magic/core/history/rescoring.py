"""A record in another metric, from the predictions that it kept. No model is called."""

from dataclasses import replace

import numpy as np

from erm_magic.core.metrics import Metric, Scored, score_if_possible
from erm_magic.core.records.hindsight import Hindsight
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, Search


def in_metric(record: Record, metric: Metric) -> Holdout | CrossValidation | None:
    """Return the record in the metric, or None if its predictions are gone or of another kind."""
    if metric.family == "function" or metric.own:  # The user's code is not called again.
        return None
    if isinstance(record, Holdout):
        return _of_holdout(record, metric)
    if isinstance(record, Search):
        named = replace(record.winner.learner, name=record.name, defaults=())
        record = replace(record.winner, learner=named)
    if record.turns:
        return _of_loop(record, metric)
    return _of_pooled(record, metric) if record.predictions else _of_folds(record, metric)


def _of_holdout(record: Holdout, metric: Metric) -> Holdout | None:
    chances = record.identity.method == "predict_proba"
    if record.scored is None or (scored := _again(record.scored, metric, chances)) is None:
        return None
    return replace(
        record,
        outcome=scored,
        train=record.train and _again(record.train, metric, chances),
        hindsight=Hindsight(),
        summary_of=None,
        predict_again=None,
        run=None,
        rival=None,
    )


def _takes(metric: Metric, source: Metric) -> bool:
    """Whether the metric scores the kind of prediction that the source metric was given."""
    if source.takes_ends != metric.takes_ends or source.output != metric.output:
        return False
    return metric.needs == source.needs or (metric.needs, source.needs) == (
        "scores",
        "probabilities",
    )


def _again(scored: Scored, metric: Metric, chances: bool) -> Scored | None:
    source, coded, guess = scored.metric, scored.coded, scored.y_pred
    if scored.y_true is guess or (coded is None and source.needs != "numbers"):
        return None  # Only the losses are known.
    chances = source.needs == "probabilities" or (chances and source.needs == "scores")
    plain = coded is not None and not coded.multilabel
    if metric.needs == "labels" and chances and coded and plain:
        if guess.ndim == 1 and len(coded.classes) == 2 and len(coded.focus) == 1:
            guess = coded.classes[np.where(guess > 0.5, coded.focus[0], 1 - coded.focus[0])]
        elif guess.shape[1:] == coded.classes.shape:
            guess = coded.classes[coded.guess.argmax(axis=1)]
        else:
            return None
    elif not (_takes(metric, source) or (chances and metric.needs == "probabilities")):
        return None
    elif metric.needs in ("scores", "probabilities") and metric.pos_label != source.pos_label:
        return None  # One column may be the other class's.
    weights = scored.mass if scored.weighted else None
    return score_if_possible(metric, scored.y_true, guess, weights=weights)


def _of_loop(record: CrossValidation, metric: Metric) -> CrossValidation | None:
    """Score each turn of the user's own fold loop, unless some were only counted."""
    turns = [again for turn in record.turns if (again := _of_holdout(turn, metric))]
    if len(turns) < len(record.scores):
        return None
    trained = [turn.train.value for turn in turns if turn.train]
    return replace(
        _in(record, metric, [turn.outcome.value for turn in turns]),
        train_scores=np.array(trained) if len(trained) == len(turns) else None,
        turns=turns,
    )


def _of_pooled(record: CrossValidation, metric: Metric) -> CrossValidation | None:
    """Score out-of-fold predictions all at once, as the user did, and fold by fold."""
    chances, tests = record.identity.method == "predict_proba", record.folds.tests
    whole = record.predictions and _again(record.predictions, metric, chances)
    if not whole or whole.weighted or len(tests) != len(record.scores):
        return None
    parts = [score_if_possible(metric, whole.y_true[rows], whole.y_pred[rows]) for rows in tests]
    scores = [part.value for part in parts if part]
    if len(scores) < len(tests):
        return None
    return replace(_in(record, metric, scores), pooled=whole.value, predictions=whole)


def _in(record: CrossValidation, metric: Metric, scores: list[float]) -> CrossValidation:
    return replace(
        record,
        metric=metric,
        scores=np.array(scores),
        train_scores=None,
        pooled=None,
        hindsight=Hindsight(),
        summary_of=None,
        run=None,
    )


def _of_folds(record: CrossValidation, metric: Metric) -> CrossValidation | None:
    """Score each fold's kept predictions, once they have given the fold's own score again."""
    y, tests, outputs = record.folds.y, record.folds.tests, record.outputs
    whole = len(tests) == len(outputs) == len(record.scores) and record.pooled is None
    if y is None or not whole or record.metric.family == "function":
        return None
    scores = []
    for rows, guesses, value in zip(tests, outputs, record.scores, strict=True):
        own = (score_if_possible(record.metric, y[rows], guess) for guess in guesses)
        same = next((s for s in own if s and np.isclose(s.value, value, 1e-6, 1e-12)), None)
        if (scored := same and _again(same, metric, False)) is None:
            return None
        scores.append(scored.value)
    return _in(record, metric, scores)
