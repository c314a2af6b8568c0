"""XGBoost: its containers, ``train``, and the one evaluation set that stops it."""

from collections.abc import Iterator, Mapping
from typing import Any

from erm_magic.capture.adapters.models import sliced
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Fitted, Training, Wrapped


def _container(call: Call, _: Any) -> Iterator[Fact]:
    yield Wrapped(call.owner, call.source, call.arguments.get("label"))


def _train(call: Call, booster: Any) -> Iterator[Fact]:
    sets = {name: (data, None) for data, name in call.arguments["evals"] or ()}
    yield Fitted(booster, call.source, None, training=_rules(sets, call.arguments))


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    sets = {f"validation_{i}": (X, y) for i, (X, y) in enumerate(arguments.get("eval_set") or ())}
    return _rules(sets, {**vars(model), "xgb_model": arguments.get("xgb_model")})


def _rules(sets: Mapping[str, tuple[Any, Any]], options: Mapping[str, Any]) -> Training:
    """A callback may name the set that it watches. Otherwise that is the last one."""
    from xgboost.callback import EarlyStopping

    names = [c.data for c in options.get("callbacks") or () if isinstance(c, EarlyStopping)]
    names += [None] * bool(options.get("early_stopping_rounds"))
    watched = {name or list(sets)[-1] for name in names if sets}
    earlier = options["xgb_model"]
    return Training(
        bases=[] if earlier is None else [earlier],
        stopped_on=[rows for name, rows in sets.items() if name in watched],
    )


ADAPTER = Adapter(
    (
        Watched("DMatrix.__init__", "xgboost", _container, rows=0),
        Watched("QuantileDMatrix.__init__", "xgboost", _container, rows=0),
        Watched("DMatrix.slice", "xgboost", sliced),
        Watched("train", "xgboost.training", _train, rows=1),
    ),
    _training,
)
