"""Keras: the scores that ``fit`` and ``evaluate`` report, and the rows that stop a fit."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from erm_magic.capture.adapters.models import fit, is_model_of
from erm_magic.capture.adapters.torch import labelled
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import HELD_BACK, Fact, Labelled, Loaded, Training
from erm_magic.capture.log_facts import Curve, HeldBack, Logged, Unread, Used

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
_SLACK = {"roc_auc": 5e-3, "log_loss": 1e-3}
# Layers that hold other code, or remember each call.
_NOT_PLAIN = ("layers", "layer", "forward_layer", "function", "stateful")
# Calling a network once more must take a small part of the time that each epoch took.
_MOST_ROWS, _MOST_CELLS, _BATCH_CELLS = 20_000, 1_000_000, 250_000


def _callbacks(arguments: Mapping[str, Any]) -> Sequence[Any]:
    given = arguments.get("callbacks") or []
    return given if isinstance(given, list | tuple) else getattr(given, "callbacks", [given])


def _training(_: Any, arguments: Mapping[str, Any]) -> Training:
    library, callbacks = sys.modules["keras"].callbacks, _callbacks(arguments)
    data, share = arguments.get("validation_data"), arguments.get("validation_split") or 0.0
    rows = [_labelled(data)] if data is not None else [HELD_BACK] if share else []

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
        unit="epoch",
    )


def _loaded(call: Call, model: Any) -> Iterator[Fact]:
    yield Loaded(model if call.owner is None else call.owner, call.positional(0))


def _labelled(data: Any) -> Labelled:
    X, y = labelled(data)
    return X, _classes(y)


def _classes(y: Any) -> Any:
    """Return one-hot labels as their classes, which are the same rows by any other road."""
    from erm_magic.capture.arrays import snapshot

    wide = getattr(y, "ndim", 1) == 2 and y.shape[1] > 1
    values = snapshot(y) if wide else None
    if values is None or values.dtype.kind not in "biuf":
        return y
    one_hot = ((values == 1).sum(axis=1) == 1).all() and (values != 0).sum() == len(values)
    return values.argmax(axis=1) if one_hot else y


def _fit(call: Call, history: Any) -> Iterator[Fact]:
    model, given, epochs = call.owner, call.arguments, getattr(history, "epoch", [])
    for fitted in fit(call, history):
        yield replace(
            fitted, y=_classes(fitted.y), training=replace(fitted.training, passes=len(epochs))
        )
    X, y = labelled(given["x"]) if given["y"] is None else (given["x"], given["y"])
    if call.source is None:
        yield Used(model, X if y is None else y)
    for rows in _training(model, given).stopped_on:
        X, y = (model, None) if rows is HELD_BACK else rows
        yield Used(model, X if y is None else y, stops=True)
    yield from _logged(model, given, history)


def _logged(model: Any, given: Mapping[str, Any], history: Any) -> Iterator[Fact]:
    epochs = getattr(history, "epoch", [])
    data, often = given["validation_data"], given.get("validation_freq", 1)
    if not epochs or (rows := _validation_rows(model, given)) is None:
        return
    steps = [
        e + 1 for e in epochs if (e + 1 in often if type(often) is list else (e + 1) % often == 0)
    ]
    places, log = [epochs.index(step - 1) for step in steps], history.history
    last = model.get_metrics_result().get("loss") if isinstance(rows, Unread) else None
    if last is not None and last != log.get("val_loss", [None])[-1]:
        return  # The last pass, whose rows were counted, was on other rows.
    weighs = given.get("class_weight") is not None or given.get("sample_weight") is not None
    curves = [
        _curve(name, metric, log[f"val_{name}"])
        if weighs and name == "loss"
        else _curve(name, metric, log[f"val_{name}"], [log[name][i] for i in places])
        for name, metric in _metrics(model, given["y"]).items()
        if f"val_{name}" in log
    ]
    restored = [c for c in _callbacks(given) if getattr(c, "best_weights", None) is not None]
    held = restored[-1].best_epoch + 1 if restored else epochs[-1] + 1
    weighted = len(data) > 2 if type(data) in (list, tuple) else data is None and weighs
    place = steps.index(held) if held in steps else None
    outputs = None if place is None else _outputs(model, _MOST_CELLS * len(epochs))
    if steps:
        yield Logged(model, [(rows, curves)], steps, "epoch", place, outputs, weighted=weighted)


def _validation_rows(model: Any, given: Mapping[str, Any]) -> Labelled | HeldBack | Unread | None:
    X, y, share = given["x"], given["y"], given.get("validation_split")
    if (data := given.get("validation_data")) is not None:
        return _rows(model, _labelled(data), given.get("validation_steps"))
    if not share or given.get("validation_steps"):
        return None
    if not hasattr(X, "shape"):  # Several inputs, of which the rows are only counted.
        rows = _rows(model, (model, None), None)
        return replace(rows, key=hash((id(y), share))) if isinstance(rows, Unread) else None
    cut = math.floor(len(X) * (1 - share))
    X, y = (getattr(part, "iloc", part)[cut:] for part in (X, _classes(y)))
    return HeldBack(X, y)


def _rows(model: Any, rows: Labelled, steps: int | None) -> Labelled | Unread | None:
    """Return the rows, or else as many as the last pass counted, if none can have come twice."""
    from erm_magic.capture.arrays import rows_in

    X, y = rows
    if y is not None and rows_in(X) == rows_in(y):
        return None if steps else rows
    if y is None and steps and steps > _batches(X):
        return None
    if len(counted := _counts(model)) != 1 or (n := counted.pop()) < 1 or n % 1:
        return None
    return Unread(int(n), id(data := X if y is None else y), data)


def _counts(model: Any) -> set[float]:
    """Return how many things the last pass averaged its metrics over. The loss counts rows."""
    return {float(m.count.value) for m in _flat(model.metrics) if hasattr(m, "count")}


def _batches(data: Any) -> int:
    """Return how many batches a library's own loader holds. The user's code is not asked."""
    own = getattr(getattr(type(data), "__len__", None), "__module__", "")
    known = own.startswith(("keras", "torch")) or (
        own.startswith("tensorflow") and int(data.cardinality()) > 0
    )
    return len(data) if known else 0


def _evaluate(call: Call, _: Any) -> Iterator[Fact]:
    model, given = call.owner, call.arguments
    X, y = call.positional(0), call.positional(1)
    rows = _rows(model, _labelled(X if y is None else (X, y)), given.get("steps"))
    if rows is not None and given.get("sample_weight") is None:
        results = model.get_metrics_result()
        curves = [_curve(k, m, [results[k]]) for k, m in _metrics(model, y).items() if k in results]
        yield Logged(model, [(rows, curves)], outputs=_outputs(model, _MOST_CELLS))


def _curve(name: str, metric: str | None, values: Sequence[Any], train: Any = None) -> Curve:
    scalars = [] if any(getattr(v, "ndim", 0) for v in values) else list(map(float, values))
    rises = False if name == "loss" else None
    return Curve(metric, scalars, train, name, rises, _SLACK.get(str(metric), 1e-4))


def _flat(metrics: Sequence[Any]) -> list[Any]:
    return [one for m in metrics for one in (m.metrics if m.name == "compile_metrics" else [m])]


def _metrics(model: Any, y: Any) -> dict[str, str | None]:
    """Return our name for each metric that the model reports, or None. The loss comes last."""
    shapes = [output.shape for output in getattr(model, "outputs", None) or ()]
    if not shapes and hasattr(y, "shape"):  # A subclass does not declare its outputs.
        shapes = [tuple(y.shape)]
    if len(shapes) != 1 or len(_counts(model)) > 1 or any(len(shape) > 2 for shape in shapes):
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


def _outputs(model: Any, most_cells: int) -> Any:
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
        if len(X) > _MOST_ROWS or math.prod(np.shape(X)) > most_cells or len(model.inputs) != 1:
            return None
        X = np.asarray(X, "float32")
        batches = np.array_split(X, min(len(X), 1 + X.size // _BATCH_CELLS))
        return np.concatenate([to_numpy(model(batch, training=False)) for batch in batches])

    return outputs


_IS_KERAS = is_model_of("keras")
ADAPTER = Adapter(
    (
        Watched("Model.load_weights", "keras", _loaded),
        Watched("load_model", "keras", _loaded),
        Watched("fit", read=_fit, applies=_IS_KERAS, rows=0, learns=True),
        Watched("evaluate", read=_evaluate, applies=_IS_KERAS, rows=0),
    ),
    _training,
)
