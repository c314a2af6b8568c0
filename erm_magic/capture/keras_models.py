"""What a Keras model reports, by our names, and its outputs where calling it is harmless."""

import inspect
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from erm_magic.capture.calls import packages_of

# Keras's own metrics and losses, by the names of their classes and functions, in small letters.
_LABELS = ("binary", "categorical", "sparsecategorical")
_STOCK = {f"{labels}accuracy": "accuracy" for labels in _LABELS}
_STOCK |= {f"{labels}crossentropy": "log_loss" for labels in _LABELS}
_STOCK |= {"meansquarederror": "mse", "rootmeansquarederror": "rmse", "meanabsoluteerror": "mae"}
_STOCK |= {"mse": "mse", "mae": "mae", "r2score": "r2"}
_OF_ONE_OUTPUT = {"precision": "precision", "recall": "recall", "auc": "roc_auc"}
# Any other value of these options makes a metric another one.
_USUAL: dict[str, Any] = {
    "label_smoothing": 0,
    "ignore_class": None,
    "top_k": None,
    "class_id": None,
}
_USUAL |= {"curve": "ROC", "num_regressors": 0, "reduction": "sum_over_batch_size"}
# Its AUC is read off 200 thresholds, and its log loss clips at 1e-7.
SLACK = {"roc_auc": 5e-3, "log_loss": 1e-3}
_LABEL_NAMES = ("y", "Y", "labels", "targets", "y_set", "classes")
# Layers that hold other code, or remember each call.
_NOT_PLAIN = ("layers", "layer", "forward_layer", "function", "stateful")
# Calling a network once more must take a small part of the time that each epoch took.
_MOST_ROWS, _MOST_CELLS, _BATCH_CELLS = 20_000, 1_000_000, 250_000


def counts_of(model: Any) -> set[float]:
    """Return how many things the last pass averaged its metrics over. The loss counts rows."""
    return {float(m.count.value) for m in _flat(model.metrics) if hasattr(m, "count")}


def stored_labels(loader: Any) -> Any:
    """Return the labels that a loader or a generator holds, in their stored order, or None."""
    held = loader.gi_frame.f_locals if inspect.isgenerator(loader) and loader.gi_frame else None
    held = getattr(loader, "__dict__", {}) if held is None else held
    if "_input_dataset" in held:  # A step of tf.data, which has no public way to its source.
        picks = type(loader).__name__.lstrip("_").startswith(("Take", "Skip", "Filter", "Shard"))
        return None if picks else stored_labels(held["_input_dataset"])
    if type(loader).__name__.endswith("TensorSliceDataset"):
        return next(iter(held.get("_tensors", ())[:0:-1]), None)
    return next((held[name] for name in _LABEL_NAMES if name in held), None)


def _flat(metrics: Sequence[Any]) -> list[Any]:
    return [one for m in metrics for one in (m.metrics if m.name == "compile_metrics" else [m])]


def metrics_of(model: Any, y: Any) -> dict[str, str | None]:
    """Return our name for each metric that the model reports, or None. The loss comes last."""
    shapes = [output.shape for output in getattr(model, "outputs", None) or ()]
    if not shapes and hasattr(y, "shape"):  # A subclass does not declare its outputs.
        shapes = [tuple(y.shape)]
    if len(shapes) != 1 or len(counts_of(model)) > 1 or any(len(shape) > 2 for shape in shapes):
        return {}  # Its scores are means over more than rows.
    single = all(shape[1:] in ((), (1,)) for shape in shapes)
    found = {m.name: _stock(m, single=single) for m in _flat(model.metrics) if m.name != "loss"}
    penalized = any(getattr(w, "regularizer", None) for w in model.weights) or model.losses
    loss = None if penalized else _stock(model.loss, single=single)
    return found if loss is not None and loss in found.values() else found | {"loss": loss}


def _stock(metric: Any, *, single: bool) -> str | None:
    """Return our name for a stock metric or loss, given as an object, a function or a name."""
    options: Mapping[str, Any] = {}
    if isinstance(metric, str):
        name = metric
    elif not str(getattr(metric, "__module__", "")).startswith("keras"):
        return None
    elif type(metric).__name__ == "MeanMetricWrapper":
        # Its config would call the user's code to name a wrapped object.
        return _stock(vars(metric).get("_fn"), single=single)
    else:
        name = getattr(metric, "__name__", type(metric).__name__)
        options = metric.get_config() if hasattr(metric, "get_config") else {}
    name = name.replace("_", "").lower()
    if any(options.get(key, usual) != usual for key, usual in _USUAL.items()):
        return None
    if not single and name.startswith("binary"):
        return None  # A mean over several labels of each row.
    return _STOCK.get(name) or (_OF_ONE_OUTPUT.get(name) if single else None)


def outputs_of(model: Any, epochs: int = 1, output: int | str | None = None) -> Any:
    """Return what gives a network's outputs on a small table, if its layers are Keras's plain ones.

    Calling the model leaves it as it is, whereas its ``predict`` stores a compiled function.
    """
    import numpy as np

    layers = getattr(model, "layers", ())
    functions = [layer.activation for layer in layers if hasattr(layer, "activation")]
    plain = all(packages_of(type(part))[0] == "keras" for part in (model, *layers))
    plain = plain and all(str(getattr(f, "__module__", "")).startswith("keras") for f in functions)
    if not plain or any(getattr(layer, name, None) for layer in layers for name in _NOT_PLAIN):
        return None

    def outputs(given: tuple[Any, Any], _: int) -> Any:
        X, to_numpy = given[0], sys.modules["keras"].ops.convert_to_numpy
        if (
            len(X) > _MOST_ROWS
            or math.prod(np.shape(X)) > _MOST_CELLS * epochs
            or len(model.inputs) != 1
        ):
            return None
        X = np.asarray(X, "float32")
        batches = np.array_split(X, min(len(X), 1 + X.size // _BATCH_CELLS))
        results = (model(batch, training=False) for batch in batches)
        return np.concatenate([to_numpy(r if output is None else r[output]) for r in results])

    return outputs
