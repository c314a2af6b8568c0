"""The methods that a model of any library may have, a home-made one included."""

import functools
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from erm_magic.capture.adapters import training_of
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Fact, Fitted, Measured, Predicted

# These arguments of a prediction change how it is made, and not what comes out.
_NO_EFFECT = {"verbose", "batch_size", "callbacks", "thread_count", "check_input", "num_threads"}


def is_model(kind: type) -> bool:
    """Whether objects of a class can predict."""
    return hasattr(kind, "predict")


def fit(call: Call, _: Any) -> Iterator[Fitted]:
    """Read a model's ``fit``. The rules are those of the step that predicts."""
    from erm_magic.core.records.learners import last_step

    arguments = {name.rpartition("__")[2]: value for name, value in call.arguments.items()}
    training = training_of(last_step(call.owner), arguments)
    if not training.stopped_on:
        training = replace(training, stopped_on=_stopped_inside(last_step(call.owner), arguments))
    if call.name == "partial_fit":
        training = replace(training, resumes=True)
    if call.source is not None:
        y, weights = call.positional(1), arguments.get("sample_weight")
        yield Fitted(call.owner, call.source, y, weights, training)


def _stopped_inside(model: Any, arguments: Mapping[str, Any]) -> list[Any]:
    """Return the evaluation set that a wrapper passed on to a booster which stops early."""
    from erm_magic.core.records.learners import parameters

    given = arguments.get("eval_set")
    if not isinstance(given, list | tuple) or packages_of(type(model))[0] != "sklearn":
        return []
    settings = parameters(model) | dict(arguments)
    callbacks = (c for k, v in settings.items() if k.endswith("callbacks") for c in v or ())
    stops = (
        any(value for name, value in settings.items() if "early_stopping_round" in name)
        or any("EarlyStopping" in type(callback).__name__ for callback in callbacks)
        or any("catboost" in packages_of(type(part)) for part in settings.values())
    )
    last = given[-1] if isinstance(given, list) and given else given
    return [last] if stops and isinstance(last, tuple) else []


def _predict(call: Call, result: Any) -> Iterator[Fact]:
    defaults = _defaults(call.owner.__class__, call.name)
    arguments = {
        name: value
        for name, value in list(call.arguments.items())[1:]
        if name not in _NO_EFFECT and not _is_default(value, defaults.get(name))
    }
    yield Predicted(call.owner, call.name, call.source, result, arguments)


@functools.lru_cache(maxsize=256)
def _defaults(kind: type, method: str) -> dict[str, Any]:
    parameters = inspect.signature(getattr(kind, method)).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str | int | float) and value == default)


def _score(call: Call, value: Any) -> Iterator[Fact]:
    """Read ``score``. What it returns is anybody's guess until a metric reproduces it."""
    from erm_magic.core.metrics import METRICS, UNNAMED, scoring_metric

    made = next((fact for fact in reversed(call.inner) if isinstance(fact, Predicted)), None)
    predicted = Predicted(
        call.owner, made.method if made else "predict", call.source, made and made.output
    )
    inner = next((fact for fact in reversed(call.inner) if isinstance(fact, Measured)), None)
    known = inner.metrics if inner else {scoring_metric(call.owner, None)} - {UNNAMED}
    weights = inner.weights if inner else call.arguments.get("sample_weight")
    metrics = [*known, *METRICS.values()]
    guess = inner.guess if inner else predicted.output
    yield Measured(call.positional(1), guess, metrics, [value], weights, predicted=predicted)


def _evaluate(call: Call, result: Any) -> Iterator[Fact]:
    from erm_magic.capture.adapters.keras import evaluate

    return evaluate(call, result)


ADAPTER = Adapter(
    (
        *(
            Watched(name, read=fit, applies=is_model, rows=0, learns=True)
            for name in ("fit", "partial_fit")
        ),
        *(
            Watched(name, read=_predict, applies=is_model, rows=0)
            for name in ("predict", "predict_proba", "decision_function")
        ),
        Watched("score", read=_score, applies=is_model, rows=0, inside="calls"),
        Watched(
            "evaluate", read=_evaluate, applies=lambda k: hasattr(k, "get_metrics_result"), rows=0
        ),
    )
)
