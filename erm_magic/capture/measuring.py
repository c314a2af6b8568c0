"""Read the calls that measure a model: its ``score``, a metric, a display or a table of counts."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from erm_magic.capture import folding, handwritten, metric_calls, surroundings
from erm_magic.capture.calls import Call
from erm_magic.capture.fitting import rows_in, snapshot
from erm_magic.capture.metric_calls import Asked
from erm_magic.capture.predictions import Array, Link, made_by, trace, unchanged
from erm_magic.capture.recorder import Ending
from erm_magic.capture.scene import Scene
from erm_magic.capture.training import run_network
from erm_magic.core.metrics import METRICS, default_metric, factorize

_ERRORS = [METRICS[name] for name in ("mse", "rmse", "mae")]


def read_score(scene: Scene, call: Call) -> Ending | None:
    """Read a model's ``score``, or a display's ``from_estimator``."""
    first = int(call.role == "display")
    model = call.positional(0) if first else call.owner
    X, y = call.positional(first), call.positional(first + 1)
    truth = snapshot(y)
    if truth is None or rows_in(X) != len(truth):
        return None
    predicted, labels = scene.before_prediction(call, model, X), scene.lineage.labels(y)
    source = made_by(y, scene.models.predictions)

    def end(value: Any) -> None:
        made = [(c.name, result) for c, result in call.inner if c.role == "predict"]
        method, result = made[-1] if made else ("predict", scene.models.predict_again(model, X))
        prediction = predicted(method, result)
        if prediction is None:
            return
        inner = next((c for c, _ in reversed(call.inner) if c.role == "metric"), None)
        outputs = prediction.outputs if inner is None else snapshot(_arrays(inner)[1])
        if outputs is None:
            return
        link = trace(outputs, None, [prediction], truth=truth)
        asked = Asked(truth, outputs, _weights(inner or call), _classes(link, outputs))
        if inner is not None and first:
            scores = list(metric_calls.scores_of(inner, asked, None))
        else:
            readings = metric_calls.readings(inner) if inner else [default_metric(model)]
            scored = asked.confirm([*readings, *metric_calls.usual_metrics(asked)], value)
            scores = [scored] if scored else []
        own = source is not None and source.fit is prediction.fit and np.array_equal(truth, outputs)
        scene.record(scene.look(call, y, labels, link, outputs), scores, y, against_itself=own)

    return end


def read_evaluate(scene: Scene, call: Call) -> Ending | None:
    """Read Keras's ``evaluate``, which shows no predictions."""
    X, y = call.positional(0), call.positional(1)
    truth, partial_run = snapshot(y), call.arguments.get("steps") or _weights(call) is not None
    if truth is None or rows_in(X) != len(truth) or partial_run:
        return None
    predicted = scene.before_prediction(call, call.owner, X)

    def accuracy(share: float) -> None:
        right, one_hot = share * len(truth), truth.ndim == 2 and (truth.sum(axis=1) == 1).all()
        if abs(right - round(right)) > 0.01 + 1e-6 * len(truth) or truth.ndim > 1 + one_hot:
            return
        hits = np.arange(len(truth)) < round(right)
        prediction = predicted("evaluate", hits)
        link = None if prediction is None else Link(prediction, None)
        scored = Asked(np.ones(len(truth), bool), hits).score(METRICS["accuracy"])
        # One-hot labels are the same test set as their classes.
        labels = scene.lineage.labels(truth.argmax(axis=1) if one_hot else y)
        look = scene.look(call, y, labels, link, hits)
        scene.record(look, [scored] if scored else [], y, rows_known=False)

    def errors(shown: Iterable[float]) -> None:
        if prediction := predicted("predict", run_network(call.owner, X)):
            outputs, link = prediction.outputs, Link(prediction, unchanged)
            scores = (Asked(truth, outputs).confirm(_ERRORS, value) for value in shown)
            look = scene.look(call, y, scene.lineage.labels(y), link, outputs)
            scene.record(look, filter(None, scores), y)

    def end(_: Any) -> None:
        shown = call.owner.get_metrics_result().items()
        results = {name: float(v) for name, v in shown if not getattr(v, "ndim", 0)}
        names = [n for n in results if n.endswith(("acc", "accuracy")) and "top" not in n]
        if names and results[names[0]] > 0:
            accuracy(results[names[0]])
        else:
            errors(results.values())

    return end


def read_crosstab(scene: Scene, call: Call) -> Ending | None:
    """Read a pandas table of a classifier's predictions against the labels of a split."""
    given = call.positional(0), call.positional(1)
    for y, guess in (given, given[::-1]) if call.arguments.get("values") is None else ():
        truth, outputs = snapshot(y), snapshot(guess)
        if truth is None or outputs is None or truth.ndim > 1 or truth.shape != outputs.shape:
            return None
        link = _trace(scene, call, outputs, guess, truth)
        fit = link and link.prediction.fit
        if not fit or not scene.lineage.are_labels_of(y, fit.sample.labels):
            continue
        if {*factorize(outputs)[0].tolist()} <= {*factorize(truth)[0].tolist()}:
            scored = Asked(truth, outputs).score(METRICS["accuracy"])
            look = scene.look(call, y, scene.lineage.labels(y), link, outputs)
            scene.record(look, [scored] if scored else [], y)
            break
    return None


def read_metric(scene: Scene, call: Call) -> Ending | None:
    """Read a scikit-learn metric, report or ``from_predictions`` display."""
    given = _arrays(call)
    first, second = map(snapshot, given)
    if first is None or second is None or len(first) != len(second):
        return None
    return partial(_after_metric, scene, call, given, first, second)


def _after_metric(
    scene: Scene, call: Call, given: tuple[Any, Any], first: Array, second: Array, result: Any
) -> None:
    predictions, labels = scene.models.predictions, scene.lineage.labels(given[0])
    first_predicted = made_by(given[0], predictions) is not None
    if first_predicted and made_by(given[1], predictions):
        return  # How far two models agree is no score.
    link = _trace(scene, call, second, given[1], first)
    swapped = None
    # Labels that a model was trained on are labels, even if it predicts them perfectly.
    are_labels = labels.part is not None or labels.in_order in scene.models.training_labels
    if first_predicted or (link is None and not are_labels):
        swapped = _trace(scene, call, first, given[0], second)
    if swapped is not None:
        link, labels = swapped, scene.lineage.labels(given[1])
    elif link is None and _keeps_folds(scene, call, given[0], second):
        link = _trace(scene, call, second, given[1], first)
    outputs, y = (second, given[0]) if swapped is None else (first, given[1])
    asked = Asked(first, second, _weights(call), _classes(link, second))
    scores = [
        shown
        for scored in metric_calls.scores_of(call, asked, result)
        for shown in metric_calls.with_roots(scored, call, scene.cell.source, asked)
    ]
    look = scene.look(call, y, labels, link, outputs)
    if swapped is None:
        scene.record(look, scores, y)
        return
    for scored in scores:
        right = Asked(second, first, asked.weights).score(scored.metric)
        if right is not None and np.isclose(right.value, scored.value, rtol=1e-5):
            scene.record(look, [replace(right, value=scored.value)], y)
        elif right is not None:
            scene.record(look, [scored], y, unswapped=right.value, train=None, train_note=None)


def _keeps_folds(scene: Scene, call: Call, y: Any, outputs: Array) -> bool:
    """Keep as one prediction an array that a fold loop has filled, if the call is given one."""
    loops = folding.fold_loops(scene.models.predictions, len(outputs))
    if not loops:
        return False
    named = handwritten.named_values(scene.cell.source, scene.cell.namespace).values()
    arrays = [outputs, *(snapshot(value) for value in named if rows_in(value) == len(outputs))]
    labels, place = scene.lineage.labels(y), scene.place(call)
    for array in (array for array in arrays if array is not None):
        for loop in loops:
            pooled = folding.pooled(loop, array, labels, place)
            if pooled is not None:
                scene.models.keep(pooled)
    return True


def _trace(scene: Scene, call: Call, values: Array, original: Any, truth: Array) -> Link | None:
    cell = scene.cell
    sources = (*cell.earlier, cell.source)
    cuts = partial(surroundings.thresholds, sources, call.callers, cell.namespace)
    predictions = scene.models.predictions
    return trace(values, original, predictions, truth=truth, thresholds=cuts, cell=cell.number)


def _arrays(call: Call) -> tuple[Any, Any]:
    """Return a metric's truth and prediction, whose names vary but always start with y."""
    given = (v for name, v in call.arguments.items() if name.startswith("y") and rows_in(v))
    return next(given, None), next(given, None)


def _weights(call: Call) -> Array | None:
    return snapshot(call.arguments.get("sample_weight"))


def _classes(link: Link | None, outputs: Array) -> Array | None:
    return link.prediction.classes if link is not None and outputs.ndim == 2 else None
