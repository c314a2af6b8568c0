"""skorch: callbacks that react to the scores on a given validation set."""

from collections.abc import Mapping
from typing import Any

from erm_magic.capture.calls import Adapter
from erm_magic.capture.facts import Training


def _training(net: Any, _: Mapping[str, Any]) -> Training:
    from skorch.callbacks import Checkpoint, EarlyStopping, LRScheduler

    monitors = [
        callback.monitor
        for _, callback in net.callbacks_
        if isinstance(callback, EarlyStopping)
        or (isinstance(callback, Checkpoint) and callback.load_best)
        or (isinstance(callback, LRScheduler) and "Plateau" in str(callback.policy))
    ]
    # A function as the monitor may read any score.
    reacts = any(not (isinstance(name, str) and name.startswith("train")) for name in monitors)
    # predefined_split gives a partial. The other splits take rows that count as trained on.
    held = getattr(getattr(net.train_split, "keywords", {}).get("valid_ds"), "__dict__", {})
    rows = tuple(held.get("tensors") or (held.get("X"), held.get("y")))
    return Training(
        # A module that was passed as an object keeps its weights from fit to fit.
        resumes=bool(net.warm_start) or net.module_ is net.module,
        stopped_on=[rows] if reacts and len(rows) == 2 else [],
    )


ADAPTER = Adapter(training=_training)
