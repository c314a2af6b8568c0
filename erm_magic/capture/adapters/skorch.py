"""skorch: the validation scores in its history, callbacks that react to them, and their files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from erm_magic.capture.adapters.models import fit, is_model_of
from erm_magic.capture.adapters.torch import labelled
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Labelled, Loaded, Reported, Training
from erm_magic.capture.log_facts import Logged, LoggedCurve, Unread, Used

# What its stock classifiers' own ``get_loss`` makes of a criterion with no weights.
_LOG_LOSSES = ("NLLLoss", "CrossEntropyLoss", "BCEWithLogitsLoss")
_IS_NET = is_model_of("skorch")


def _training(net: Any, _: Mapping[str, Any]) -> Training:
    from skorch.callbacks import Checkpoint

    callbacks, rows = [callback for _, callback in vars(net).get("callbacks_", ())], _held(net)
    saving = (c for c in callbacks if isinstance(c, Checkpoint))
    return Training(
        # A module that was passed as an object keeps its weights from fit to fit.
        resumes=bool(net.warm_start) or vars(net).get("module_") is net.module,
        stopped_on=rows if any(map(_validates, _reacting(callbacks))) else [],
        checkpoints={_path(c): rows * _validates(c) for c in saving},
        unit="epoch",
    )


def _reacting(callbacks: Sequence[Any]) -> Iterator[Any]:
    from skorch.callbacks import Checkpoint, EarlyStopping, LRScheduler

    return (
        callback
        for callback in callbacks
        if isinstance(callback, EarlyStopping)
        or (isinstance(callback, Checkpoint) and callback.load_best)
        or (isinstance(callback, LRScheduler) and "Plateau" in str(callback.policy))
    )


def _fit(call: Call, result: Any) -> Iterator[Fact]:
    net = call.owner
    epochs = list(getattr(net, "history_", ()))
    # One call trains for this long, unless a callback stops it.
    passes = min(len(epochs), call.arguments.get("epochs") or net.max_epochs)
    for fitted in fit(call, result):
        yield replace(fitted, training=replace(fitted.training, passes=passes))
    if _is_regressor(type(net)):  # Its passes were followed, so its numbers are known by row.
        shown = epochs[-passes:] if net.verbose else []
        for name in ("valid_loss", "train_loss"):
            yield Reported([float(epoch[name]) for epoch in shown if name in epoch])
        return
    if any(map(_validates, _reacting([callback for _, callback in net.callbacks_]))):
        yield Used(net, net, stops=True)
    yield from _logs(
        net, {"rows": call.source.rows.in_order if call.source else id(call.positional(0))}
    )


def _logs(net: Any, given: Mapping[str, Any]) -> Iterator[Logged]:
    epochs = list(getattr(net, "history_", ()))
    if not epochs or not (n := sum(b.get("valid_batch_size", 0) for b in epochs[-1]["batches"])):
        return
    # The rows of its own split are not known, but a split by folds is the same one each time.
    data = given.get("rows", id(net))
    repeats = isinstance(getattr(net.train_split, "cv", None), int)
    rows = next(iter(_held(net)), Unread(n, hash((data, n, repeats or id(epochs[-1]))), net))
    curves = [
        LoggedCurve(metric, [e[f"valid_{name}"] for e in epochs], train, name, rises)
        for name, metric, rises in (("acc", _accuracy(net), None), ("loss", _loss(net), False))
        if all(f"valid_{name}" in epoch for epoch in epochs)
        for train in [[e[f"train_{name}"] for e in epochs if f"train_{name}" in e]]
    ]
    callbacks = [callback for _, callback in net.callbacks_]
    restored = [c.best_epoch_ for c in callbacks if getattr(c, "best_model_weights_", None)]
    steps = [epoch["epoch"] for epoch in epochs]
    held = steps.index(restored[-1]) if restored and restored[-1] in steps else -1
    yield Logged(net, [(rows, curves)], steps, "epoch", held)


def _is_regressor(kind: type) -> bool:
    return _IS_NET(kind) and any(base.__name__ == "NeuralNetRegressor" for base in kind.__mro__)


def _accuracy(net: Any) -> str | None:
    """Return ``accuracy`` if that is what the callback behind ``valid_acc`` scores."""
    scorers = (c for _, c in net.callbacks_ if getattr(c, "name_", None) == "valid_acc")
    return next(("accuracy" for c in scorers if c.scoring == "accuracy" and not c.on_train), None)


def _loss(net: Any) -> str | None:
    criterion = vars(net).get("criterion_")
    stock = type(net).get_loss.__module__ in ("skorch.classifier", "skorch.net")
    if not stock or not type(criterion).__module__.startswith("torch.nn"):
        return None
    weighted = any(getattr(criterion, name, None) is not None for name in ("weight", "pos_weight"))
    if weighted or getattr(criterion, "label_smoothing", None):
        return None
    name = type(criterion).__name__ if getattr(criterion, "reduction", "") == "mean" else ""
    return "log_loss" if name in _LOG_LOSSES else {"MSELoss": "mse", "L1Loss": "mae"}.get(name)


def _held(net: Any) -> list[Labelled]:
    """Return the rows of a ``predefined_split``. Any other split's count as trained on."""
    from skorch.dataset import Dataset

    data = getattr(net.train_split, "keywords", {}).get("valid_ds")
    return [] if data is None else [(data.X, data.y) if type(data) is Dataset else labelled(data)]


def _validates(callback: Any) -> bool:
    """Whether a callback may read the validation score. A monitor that is a function may."""
    monitor = callback.monitor
    return monitor is not None and not (isinstance(monitor, str) and monitor.startswith("train"))


def _path(checkpoint: Any) -> str:
    return str(Path(checkpoint.dirname, f"{checkpoint.fn_prefix}{checkpoint.f_params}"))


def _loaded(call: Call, _: Any) -> Iterator[Fact]:
    path, checkpoint = call.arguments["f_params"], call.arguments["checkpoint"]
    if path is not None or checkpoint is not None:
        yield Loaded(call.owner, _path(checkpoint) if path is None else path)


ADAPTER = Adapter(
    (
        Watched("NeuralNet.load_params", "skorch", _loaded),
        *(
            Watched(name, read=read, applies=_is_regressor, rows=0, learns=True, inside="all")
            for name, read in (("fit", _fit), ("partial_fit", fit))
        ),
        Watched("fit", read=_fit, applies=_IS_NET, rows=0, learns=True),
    ),
    _training,
    _logs,
    stock=True,
)
