"""LightGBM: its container, ``train``, and early stopping, which watches every evaluation set."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Fitted, Labelled, Sliced, Training, Wrapped

_STOPPING_ROUNDS = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)


def _container(call: Call, _: Any) -> Iterator[Fact]:
    yield Wrapped(call.owner, call.source, call.arguments["label"])


def _train(call: Call, booster: Any) -> Iterator[Fact]:
    sets = [(data, None) for data in _listed(call.arguments["valid_sets"], list | tuple)]
    training = _rules(sets if booster.best_iteration > 0 else [], call.arguments)
    yield Fitted(booster, call.source, None, training=training)


def _subset(call: Call, data: Any) -> Iterator[Fact]:
    yield Sliced(data, call.owner, data.used_indices)


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    apart = (_listed(arguments.get(name), tuple) for name in ("eval_X", "eval_y"))
    sets = [(X, y) for X, y in _listed(arguments.get("eval_set"), list)]
    sets += zip(*apart, strict=True)
    return _rules(sets if _stops(model, arguments) else [], arguments)


def _stops(model: Any, arguments: Mapping[str, Any]) -> bool:
    """However early stopping was spelled, a booster has a best iteration only if it was on."""
    if model.__sklearn_is_fitted__():
        return bool(model.booster_.best_iteration > 0)
    # The model that a wrapper clones is never fitted itself.
    rounds = [getattr(c, "stopping_rounds", None) for c in arguments.get("callbacks") or ()]
    return any((count or 0) > 0 for count in (*rounds, *map(vars(model).get, _STOPPING_ROUNDS)))


def _rules(stopped_on: Sequence[Labelled], arguments: Mapping[str, Any]) -> Training:
    earlier = arguments.get("init_model")
    return Training(bases=[] if earlier is None else [earlier], stopped_on=stopped_on)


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
        Watched("Dataset.subset", "lightgbm", _subset),
        Watched("train", "lightgbm.engine", _train, rows=1),
    ),
    _training,
)
