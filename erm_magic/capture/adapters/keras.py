"""Keras: the scores that ``fit`` and ``evaluate`` report, and the rows that stop a fit."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from erm_magic.capture.adapters.models import fit, is_model_of
from erm_magic.capture.adapters.torch import labelled
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import HELD_BACK, Fact, Fitted, Labelled, Loaded, Training
from erm_magic.capture.keras_models import SLACK, counts_of, metrics_of, outputs_of, stored_labels
from erm_magic.capture.log_facts import HeldBack, Logged, LoggedCurve, Unread, Used

_MOST_WEIGHTS_READ = 100_000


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


def _weights(model: Any) -> int:
    """Hash the last weights that are small enough to read. Every step of training moves them."""
    small = [w for w in model.weights if math.prod(w.shape) <= _MOST_WEIGHTS_READ]
    return hash(tuple(w.numpy().tobytes() for w in small[-2:]))


def _loaded(call: Call, model: Any) -> Iterator[Fact]:
    yield Loaded(model if call.owner is None else call.owner, call.positional(0))


def _labelled(data: Any) -> Labelled:
    X, y = labelled(data)
    return X, _classes(y)


def _classes(y: Any) -> Any:
    """Return one-hot labels as their classes, which are the same rows by any other road."""
    from erm_magic.capture.arrays import snapshot
    from erm_magic.core.metrics.arrays import is_one_hot

    wide = getattr(y, "ndim", 1) == 2 and y.shape[1] > 1
    values = snapshot(y) if wide else None
    return values.argmax(axis=1) if values is not None and is_one_hot(values) else y


def _fit(call: Call, history: Any) -> Iterator[Fact]:
    model, given, epochs = call.owner, call.arguments, getattr(history, "epoch", [])
    for fitted in fit(call, history):
        yield replace(
            fitted, y=_classes(fitted.y), training=replace(fitted.training, passes=len(epochs))
        )
    X, y = labelled(given["x"]) if given["y"] is None else (given["x"], given["y"])
    if call.source is None:
        yield Used(model, X if y is None else y)
        yield Fitted(model, None, _classes(stored_labels(X) if y is None else y))
    for rows in _training(model, given).stopped_on:
        X, y = (model, None) if rows is HELD_BACK else rows
        yield Used(model, X if y is None else y, stops=True)
    yield from _logged(model, given, history)


def _logged(model: Any, given: Mapping[str, Any], history: Any) -> Iterator[Fact]:
    epochs = getattr(history, "epoch", [])
    data, often = given["validation_data"], given.get("validation_freq", 1)
    several = _has_several_outputs(model)
    if (
        not epochs
        or (rows := _held_rows(given) if several else _validation_rows(model, given)) is None
    ):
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
        for name, metric in metrics_of(model, given["y"]).items()
        if f"val_{name}" in log
    ]
    restored = [c for c in _callbacks(given) if getattr(c, "best_weights", None) is not None]
    held = restored[-1].best_epoch + 1 if restored else epochs[-1] + 1
    weighted = len(data) > 2 if type(data) in (list, tuple) else data is None and weighs
    place = steps.index(held) if held in steps else None
    outputs = None if place is None else outputs_of(model, len(epochs))
    logged = Logged(model, [(rows, curves)], steps, "epoch", place, outputs, weighted=weighted)
    if steps and several and isinstance(rows, tuple):
        trained = {
            name: [values[i] for i in places] for name, values in log.items() if name[:4] != "val_"
        }
        tested = {name[4:]: values for name, values in log.items() if name[:4] == "val_"}
        yield from _by_output(logged, rows, tested, {} if weighs else trained)
    elif steps:
        yield logged


def _has_several_outputs(model: Any) -> bool:
    return len(getattr(model, "outputs", None) or ()) > 1


def _held_rows(given: Mapping[str, Any]) -> Labelled | None:
    """Return the validation rows of a model with several outputs, if they are arrays."""
    X, y, share = given["x"], given["y"], given.get("validation_split")
    if given.get("validation_steps"):
        return None
    if (data := given["validation_data"]) is not None:
        return (data[0], data[1]) if isinstance(data, list | tuple) else None
    if not share or not hasattr(X, "shape"):
        return None
    return _last_share(X, y, share)


def _last_share(X: Any, y: Any, share: float) -> Labelled:
    def rest(part: Any) -> Any:
        return getattr(part, "iloc", part)[math.floor(len(X) * (1 - share)) :]

    return rest(X), sys.modules["keras"].tree.map_structure(rest, y)


def _by_output(
    whole: Logged, rows: Labelled, tested: Mapping[str, Any], trained: Mapping[str, Any]
) -> Iterator[Logged]:
    """Yield each output's scores. Calling the model again tells which metrics they are."""
    model, (X, y) = whole.model, rows
    keyed = isinstance(model.output, dict)
    names = list(model.output) if keyed else model.output_names
    for place, name in enumerate(names if isinstance(y, dict | list | tuple) else ()):
        longer = tuple(other for other in names if other.startswith(f"{name}_"))
        own = [key for key in tested if key.startswith(f"{name}_") and not key.startswith(longer)]
        own.sort(key=lambda key: key.endswith("_loss"))
        curves = [_curve(key, None, tested[key], trained.get(key)) for key in own]
        labels = _classes(y.get(name) if isinstance(y, dict) else y[place])
        outputs = outputs_of(model, max(1, len(whole.steps)), name if keyed else place)
        if whole.outputs and labels is not None:
            yield replace(whole, sets=[((X, labels), curves)], outputs=outputs, output=name)


def _validation_rows(model: Any, given: Mapping[str, Any]) -> Labelled | HeldBack | Unread | None:
    X, y, share = given["x"], given["y"], given.get("validation_split")
    if (data := given.get("validation_data")) is not None:
        return _rows(model, _labelled(data), given.get("validation_steps"))
    if not share or given.get("validation_steps"):
        return None
    if not hasattr(X, "shape"):  # Several inputs, of which the rows are only counted.
        rows = _rows(model, (model, None), None)
        return replace(rows, key=hash((id(y), share))) if isinstance(rows, Unread) else None
    return HeldBack(*_last_share(X, _classes(y), share))


def _rows(model: Any, rows: Labelled, steps: int | None) -> Labelled | Unread | None:
    """Return the rows, or else as many as the last pass counted, if none can have come twice."""
    from erm_magic.capture.arrays import rows_in

    X, y = rows
    if (
        y is not None
        and rows_in(X) == rows_in(y)
        and (not steps or counts_of(model) == {rows_in(y)})
    ):
        return rows
    if y is None and steps and steps > _batches(X):
        return None
    if len(counted := counts_of(model)) != 1 or (n := counted.pop()) < 1 or n % 1:
        return None
    return Unread(int(n), id(data := X if y is None else y), data, _classes(stored_labels(X)))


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
    if _has_several_outputs(model) and not given.get("steps"):
        results = {name: [value] for name, value in model.get_metrics_result().items()}
        yield from _by_output(Logged(model, [], outputs=outputs_of(model)), (X, y), results, {})
        return
    rows = _rows(model, _labelled(X if y is None else (X, y)), given.get("steps"))
    if rows is not None and given.get("sample_weight") is None:
        results = model.get_metrics_result()
        curves = [
            _curve(k, m, [results[k]]) for k, m in metrics_of(model, y).items() if k in results
        ]
        yield Logged(model, [(rows, curves)], outputs=outputs_of(model))


def _curve(name: str, metric: str | None, values: Sequence[Any], train: Any = None) -> LoggedCurve:
    scalars = [] if any(getattr(v, "ndim", 0) for v in values) else list(map(float, values))
    rises = False if name == "loss" else None
    return LoggedCurve(metric, scalars, train, name, rises, SLACK.get(str(metric), 1e-4))


_IS_KERAS = is_model_of("keras")
ADAPTER = Adapter(
    (
        Watched("Model.load_weights", "keras", _loaded),
        Watched("load_model", "keras", _loaded),
        Watched("fit", read=_fit, applies=_IS_KERAS, rows=0, learns=True),
        Watched("evaluate", read=_evaluate, applies=_IS_KERAS, rows=0),
    ),
    _training,
    weights=_weights,
)
