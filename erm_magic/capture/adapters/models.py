"""The methods that a model of any library may have, a home-made one included."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from erm_magic.capture.adapters import training_of
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Counted, Fact, Fitted, Measured, Predicted, Sliced, Wrapped

# These arguments of a prediction change how it is made, and not what comes out.
_NO_EFFECT = {"verbose", "batch_size", "callbacks", "thread_count", "check_input", "num_threads"}


def is_model(kind: type) -> bool:
    """Whether objects of a class can predict."""
    return hasattr(kind, "predict")


def is_model_of(library: str) -> Callable[[type], bool]:
    """Return a test of whether a class is a model that builds on a library's own."""
    return lambda kind: is_model(kind) and library in packages_of(kind)


def fit(call: Call, _: Any) -> Iterator[Fitted]:
    """Read a model's ``fit``. The rules are those of the step that predicts."""
    training = training_of(call.owner, call.arguments)
    if call.name == "partial_fit":
        training = replace(training, resumes=True, unit="epoch")
    if call.source is not None:
        yield Fitted(
            call.owner, call.source, call.positional(1), weights_in(call.arguments), training
        )


def weights_in(arguments: Mapping[str, Any]) -> Any:
    """Return the rows' weights, also where they are addressed to a pipeline's step."""
    return next((v for name, v in arguments.items() if name.endswith("sample_weight")), None)


def wrapped(call: Call, _: Any) -> Iterator[Fact]:
    """Read the constructor of a container that is given rows and their ``label``."""
    yield Wrapped(call.owner, call.source, call.arguments["label"])


def sliced(call: Call, container: Any) -> Iterator[Fact]:
    """Read a method that returns some of a container's rows."""
    yield Sliced(container, call.owner, call.positional(0))


def _predict(call: Call, result: Any) -> Iterator[Fact]:
    defaults = _defaults(call.owner.__class__, call.name)
    # LightGBM's default is the best iteration, which people pass all the same.
    if call.arguments.get("num_iteration"):
        defaults = defaults | {"num_iteration": vars(call.owner).get("best_iteration")}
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
    truth = call.source.y if call.source and call.positional(1) is None else call.positional(1)
    yield Measured(truth, guess, metrics, [value], weights, predicted=predicted)


def _evaluate(call: Call, _: Any) -> Iterator[Fact]:
    """Read the accuracy of a model in Keras's style, which must be a whole number of rows."""
    if call.arguments.get("steps") or call.arguments.get("sample_weight") is not None:
        return
    results = call.owner.get_metrics_result()
    names = [name for name in results if name.endswith(("acc", "accuracy")) and "top" not in name]
    if names and not getattr(value := results[names[0]], "ndim", 0) and value > 0:
        yield Counted(call.owner, call.source, call.positional(1), float(value))


ADAPTER = Adapter(
    (
        Watched("fit", read=fit, applies=is_model, rows=0, learns=True, waits="always"),
        Watched("partial_fit", read=fit, applies=is_model, rows=0, learns=True),
        *(
            Watched(name, read=_predict, applies=is_model, rows=0, waits="if scored")
            for name in ("predict", "predict_proba", "decision_function")
        ),
        Watched("score", read=_score, applies=is_model, rows=0, inside="calls", waits="score"),
        Watched(
            "evaluate", read=_evaluate, applies=lambda k: hasattr(k, "get_metrics_result"), rows=0
        ),
    )
)
