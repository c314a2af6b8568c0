"""skorch: callbacks that react to the scores on a given validation set, and their files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from erm_magic.capture.adapters.torch import labelled
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Labelled, Loaded, Training


def _training(net: Any, _: Mapping[str, Any]) -> Training:
    from skorch.callbacks import Checkpoint, EarlyStopping, LRScheduler

    callbacks, rows = [callback for _, callback in vars(net).get("callbacks_", ())], _held(net)
    reacting = (
        callback
        for callback in callbacks
        if isinstance(callback, EarlyStopping)
        or (isinstance(callback, Checkpoint) and callback.load_best)
        or (isinstance(callback, LRScheduler) and "Plateau" in str(callback.policy))
    )
    saving = (c for c in callbacks if isinstance(c, Checkpoint))
    return Training(
        # A module that was passed as an object keeps its weights from fit to fit.
        resumes=bool(net.warm_start) or vars(net).get("module_") is net.module,
        stopped_on=rows if any(map(_validates, reacting)) else [],
        checkpoints={_path(c): rows * _validates(c) for c in saving},
    )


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


ADAPTER = Adapter((Watched("NeuralNet.load_params", "skorch", _loaded),), _training)
