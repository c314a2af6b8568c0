"""CatBoost: its container, and the last evaluation set, which by default picks the best round."""

from collections.abc import Iterator, Mapping
from typing import Any

from erm_magic.capture.adapters.models import sliced
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Training, Wrapped


def _container(call: Call, _: Any) -> Iterator[Fact]:
    yield Wrapped(call.owner, call.source, call.arguments["label"])


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    given, earlier = arguments.get("eval_set"), arguments.get("init_model")
    sets = given if isinstance(given, list) else [] if given is None else [given]
    used = _settings(model) if sets else {}
    # The overfitting detector is off under its default type with a threshold of zero.
    detects = used.get("od_type") == "Iter" or used.get("od_pval", 0) > 0
    watched = sets[-1:] if used.get("use_best_model") or detects else []
    return Training(
        bases=[] if earlier is None else [earlier],
        stopped_on=[(*rows,) if isinstance(rows, tuple) else (rows, None) for rows in watched],
    )


def _settings(model: Any) -> Any:
    """Return the settings in force. The model that a wrapper clones is never fitted itself."""
    return (
        model.get_all_params()
        if model.is_fitted()
        else {"use_best_model": True} | model.get_params()
    )


ADAPTER = Adapter(
    (
        Watched("Pool.__init__", "catboost", _container, rows=0),
        Watched("Pool.slice", "catboost", sliced),
    ),
    _training,
)
