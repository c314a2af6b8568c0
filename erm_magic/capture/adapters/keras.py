"""Keras: the rows that ``fit`` holds back or stops on, and ``evaluate``, which shows no outputs."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from erm_magic.capture.calls import Adapter, Call, packages_of
from erm_magic.capture.facts import Counted, Fact, Measured, Predicted, Training

_ERRORS = ("mse", "rmse", "mae")
# Layers that hold other code, or remember each call.
_NOT_PLAIN = ("layers", "layer", "forward_layer", "function", "stateful")
# Calling a network once more must take a small part of the time that `evaluate` took.
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000


def _training(_: Any, arguments: Mapping[str, Any]) -> Training:
    callbacks = sys.modules["keras"].callbacks
    reacting = (callbacks.EarlyStopping, callbacks.ReduceLROnPlateau)
    given = arguments.get("callbacks") or []
    reacts = any(
        str(callback.monitor).startswith("val_")
        for callback in (
            given if isinstance(given, list | tuple) else getattr(given, "callbacks", [given])
        )
        if isinstance(callback, reacting)
    )
    data = arguments.get("validation_data")
    return Training(
        resumes=True,
        stopped_on=[(data[0], data[1])] if reacts and isinstance(data, list | tuple) else [],
        held_back=(arguments.get("validation_split") or 0.0) if data is None else 0.0,
        stopped_on_held_back=reacts,
    )


def evaluate(call: Call, _: Any) -> Iterator[Fact]:
    """Read the accuracy as a count, or else confirm the errors on the network's outputs."""
    model, y = call.owner, call.positional(1)
    if call.arguments.get("steps") or call.arguments.get("sample_weight") is not None:
        return
    results = {
        k: float(v) for k, v in model.get_metrics_result().items() if not getattr(v, "ndim", 0)
    }
    names = [name for name in results if name.endswith(("acc", "accuracy")) and "top" not in name]
    if names and results[names[0]] > 0:
        yield Counted(model, call.source, y, results[names[0]])
    elif call.source is not None and (outputs := _outputs(model, call.positional(0))) is not None:
        predicted = Predicted(model, "predict", call.source, outputs)
        yield Measured(y, outputs, _ERRORS, list(results.values()), predicted=predicted)


def _outputs(model: Any, X: Any) -> Any:
    """Return a network's outputs on a small table, if it is made of Keras's own plain layers.

    Calling the model leaves it as it is, whereas its ``predict`` stores a compiled function.
    """
    import numpy as np

    layers = getattr(model, "layers", ())
    functions = [layer.activation for layer in layers if hasattr(layer, "activation")]
    plain = all(packages_of(type(part))[0] == "keras" for part in (model, *layers))
    plain = plain and all(str(getattr(f, "__module__", "")).startswith("keras") for f in functions)
    if not plain or any(getattr(layer, name, None) for layer in layers for name in _NOT_PLAIN):
        return None
    if len(X) > _MOST_ROWS or np.size(X) > _MOST_CELLS or len(model.inputs) != 1:
        return None
    outputs = model(np.asarray(X, "float32"), training=False)
    return sys.modules["keras"].ops.convert_to_numpy(outputs)


ADAPTER = Adapter(training=_training)
