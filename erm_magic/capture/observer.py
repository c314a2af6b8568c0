"""What to do about each kind of call: read its arguments as it starts, its result as it ends."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from erm_magic.capture import folding, handwritten, measuring
from erm_magic.capture.calls import Call, Role, is_estimator
from erm_magic.capture.fitting import rows_in
from erm_magic.capture.metric_calls import ROOT
from erm_magic.capture.recorder import Ending, Subject
from erm_magic.capture.scene import Scene
from erm_magic.capture.steps import step_on
from erm_magic.core.records.rows import Step


def observe(scene: Scene, call: Call) -> Ending | None:
    """Read a call that has just started, and return what to do with its result."""
    return _READERS[call.role](scene, call)


def _fit(scene: Scene, call: Call) -> Ending | None:
    models, lineage = scene.models, scene.lineage
    model, X, y = call.owner, call.positional(0), call.positional(1)
    models.forget(model)
    estimator = is_estimator(type(model))
    if not rows_in(X):
        # statsmodels takes its labels in the constructor.
        if rows_in(labels := getattr(model, "__dict__", {}).get("endog")):
            models.training_labels.add(lineage.labels(labels).in_order, 0)
        return (lambda _: None) if estimator else None
    source, cell = lineage.read(X), scene.cell.number
    if call.name == "fit_resample":
        step = partial(Step, type(model).__name__, "rows", cell=cell)
        return lambda out: lineage.add_resampled(source, out[0], step(rows_in(out[0])))
    # A pipeline's class has predict whatever its last step; a stack has it only once fitted.
    predicts = hasattr(model if isinstance(model, Pipeline) else type(model), "predict")
    fitted = models.before_fit(call, source, y, cell) if predicts else None
    searched = fitted and folding.before_search(call, scene.place(call), lineage)

    def end(result: Any) -> None:
        if fitted:
            fitted()
            if scene.cell.keep_subject:
                scene.subject = scene.trained[id(model)] = Subject(model, X, y)
        for record in searched() if searched else ():
            scene.records.add(record)
        if estimator and hasattr(model, "transform"):
            models.after_step_fit(call, source, given_labels=y is not None, cell=cell)
            if call.name == "fit_transform":
                models.after_transform(model, source, result)

    return end


def _transform(scene: Scene, call: Call) -> Ending | None:
    X = call.positional(0)
    if rows_in(X) < 2:
        return None
    return partial(scene.models.after_transform, call.owner, scene.lineage.read(X))


def _rescale(scene: Scene, call: Call) -> Ending | None:
    X = call.positional(0)
    if rows_in(X) < 2 or call.arguments["axis"] != 0:
        return None
    source = scene.lineage.read(X)
    step = step_on(source.rows, f"{call.name}()", "inputs", scene.cell.number)
    return lambda output: scene.lineage.add_output(source, output, (step, source.rows.values))


def _split(scene: Scene, call: Call) -> Ending | None:
    arrays = [value for name, value in call.arguments.items() if name.isdigit()]
    return partial(scene.lineage.add_split, arrays) if all(map(rows_in, arrays)) else None


def _fold(scene: Scene, call: Call) -> None:
    X, groups = call.positional(0), call.arguments.get("groups")
    scene.splitting = (scene.splitting[0] + 1 if scene.splitting else 0), rows_in(X)
    if rows_in(X) and rows_in(groups) == rows_in(X):
        scene.lineage.add_groups(scene.lineage.read(X).rows, groups)


def _cv(scene: Scene, call: Call) -> Ending | None:
    model, X, y = map(call.positional, range(3))
    if not rows_in(X) or rows_in(y) != rows_in(X):
        return None
    run = folding.Run.start(call, model, X, y, scene.place(call), scene.lineage)

    def end(result: Any) -> None:
        if call.name == "cross_val_predict":
            if prediction := run.predicted(result):
                scene.models.keep(prediction)
            return
        for record in run.scored(result, rooted=bool(ROOT.search(scene.cell.source))):
            scene.records.add(record)
            if scene.cell.keep_subject:
                scene.subject = Subject(model, X, y, metric=record.metric)

    return end


def _predict(scene: Scene, call: Call) -> Ending | None:
    X = call.positional(0)
    if rows_in(X) < (1 if scene.splitting else 2):
        return None
    predicted = scene.before_prediction(call, call.owner, X)

    def end(result: Any) -> None:
        if (prediction := predicted(call.name, result)) and call.name == "predict":
            handwritten.read_ahead(scene, call, prediction, result)

    return end


_READERS: dict[Role, Callable[[Scene, Call], Ending | None]] = {
    "fit": _fit,
    "transform": _transform,
    "rescale": _rescale,
    "split": _split,
    "fold": _fold,
    "cv": _cv,
    "predict": _predict,
    "score": measuring.read_score,
    "display": measuring.read_score,
    "evaluate": measuring.read_evaluate,
    "metric": measuring.read_metric,
    "crosstab": measuring.read_crosstab,
}
