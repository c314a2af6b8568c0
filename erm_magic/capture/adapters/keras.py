"""Keras: the rows that ``fit`` holds back or stops on, and ``evaluate``, which shows no outputs."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from erm_magic.capture.adapters.torch import labelled
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import HELD_BACK, Counted, Fact, Loaded, Measured, Predicted, Training

_ERRORS = ("mse", "rmse", "mae")
# Layers that hold other code, or remember each call.
_NOT_PLAIN = ("layers", "layer", "forward_layer", "function", "stateful")
# Calling a network once more must take a small part of the time that `evaluate` took.
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000


def _training(_: Any, arguments: Mapping[str, Any]) -> Training:
    library, given = sys.modules["keras"].callbacks, arguments.get("callbacks") or []
    callbacks = given if isinstance(given, list | tuple) else getattr(given, "callbacks", [given])
    data, share = arguments.get("validation_data"), arguments.get("validation_split") or 0.0
    rows = [labelled(data)] if data is not None else [HELD_BACK] if share else []

    def validates(callback: Any) -> bool:
        return str(callback.monitor).startswith("val_")

    reacting = (
        c for c in callbacks if isinstance(c, library.EarlyStopping | library.ReduceLROnPlateau)
    )
    saving = (c for c in callbacks if isinstance(c, library.ModelCheckpoint))
    return Training(
        resumes=True,
        stopped_on=rows if any(map(validates, reacting)) else [],
        held_back=share if data is None else 0.0,
        # Of one file per epoch, people load the one whose validation score was best.
        checkpoints={
            str(c.filepath): rows * (validates(c) if c.save_best_only else "{" in str(c.filepath))
            for c in saving
        },
    )


def _loaded(call: Call, model: Any) -> Iterator[Fact]:
    yield Loaded(model if call.owner is None else call.owner, call.positional(0))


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


ADAPTER = Adapter(
    (Watched("Model.load_weights", "keras", _loaded), Watched("load_model", "keras", _loaded)),
    _training,
)
