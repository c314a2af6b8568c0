"""Lightning: its trainer runs the user's own steps, and gathers the numbers that they log."""

import re
from collections.abc import Iterator
from typing import Any

from erm_magic.capture.adapters.torch import reported
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Fact

_PACKAGES = {"lightning", "pytorch_lightning"}
_HELD_OUT = re.compile("(?i)val|test|dev")


def _is_lightning(kind: type) -> bool:
    return not _PACKAGES.isdisjoint(packages_of(kind))


def _is_trainer(kind: type) -> bool:
    return _is_lightning(kind) and hasattr(kind, "callback_metrics")


def _is_module(kind: type) -> bool:
    return _is_lightning(kind) and hasattr(kind, "configure_optimizers")


def _ended(call: Call, _: Any) -> Iterator[Fact]:
    trainer = call.owner.trainer
    fitting = call.name == "on_validation_end" and trainer.state.fn == "fit"
    stops = any(_HELD_OUT.search(str(c.monitor)) for c in trainer.early_stopping_callbacks)
    yield reported(trainer.callback_metrics, stops=fitting and stops)


ADAPTER = Adapter(
    (
        *(Watched(name, applies=_is_trainer, inside="all") for name in ("fit", "predict")),
        # Nobody is shown the scores of this. It is private, and the test of fit fails if it moves.
        Watched("_run_sanity_check", applies=_is_trainer),
        *(
            Watched(name, read=_ended, applies=_is_module, inside="all", by_anyone=True)
            for name in ("on_validation_end", "on_test_end", "on_train_epoch_end")
        ),
    )
)
