"""Optuna: which trial is running, and the settings that it has been given."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact
from erm_magic.capture.log_facts import Suggested


def _suggested(call: Call, value: Any) -> Iterator[Fact]:
    trial = call.owner
    yield Suggested(id(trial.study), trial.number, str(call.arguments["name"]), value)


ADAPTER = Adapter(
    tuple(
        Watched(f"Trial.suggest_{kind}", "optuna.trial", _suggested)
        for kind in ("float", "int", "categorical", "uniform", "loguniform", "discrete_uniform")
    )
)
