"""LightGBM: its container, ``train``, and early stopping, which watches every evaluation set."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Fitted, Training, Wrapped


def _container(call: Call, _: Any) -> Iterator[Fact]:
    yield Wrapped(call.owner, call.source, call.arguments["label"])


def _train(call: Call, booster: Any) -> Iterator[Fact]:
    sets = [(data, None) for data in _listed(call.arguments["valid_sets"], list | tuple)]
    yield Fitted(booster, call.source, None, training=_rules(booster, sets, call.arguments))


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    apart = (_listed(arguments.get(name), tuple) for name in ("eval_X", "eval_y"))
    sets = [(X, y) for X, y in _listed(arguments.get("eval_set"), list)]
    return _rules(model.booster_, [*sets, *zip(*apart, strict=True)], arguments)


def _rules(booster: Any, sets: Sequence[tuple[Any, Any]], arguments: Mapping[str, Any]) -> Training:
    """However early stopping was spelled, the booster has a best iteration only if it was on."""
    earlier = arguments.get("init_model")
    return Training(
        bases=[] if earlier is None else [earlier],
        stopped_on=sets if booster.best_iteration > 0 else [],
    )


def _listed(value: Any, several: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, several) else [value]


ADAPTER = Adapter(
    (
        Watched("Dataset.__init__", "lightgbm", _container, rows=0),
        Watched(
            "Dataset.create_valid",
            "lightgbm",
            lambda call, data: [Wrapped(data, call.source, call.arguments["label"])],
            rows=0,
        ),
        Watched("train", "lightgbm.engine", _train, rows=1),
    ),
    _training,
)
