"""LightGBM: its container, ``train`` and ``cv``, their logs, and stopping on every set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from erm_magic.capture.adapters.models import fit, is_model_of, wrapped
from erm_magic.capture.boosting import (
    Log,
    curves_of,
    fit_on,
    fold_curves,
    log_of,
    parts_in,
    results_in,
)
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Labelled, Sliced, Training, Wrapped
from erm_magic.capture.log_facts import Evaluated, Logged, LoggedFolds, Opened

_STOPPING_ROUNDS = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)
# Its "mape" divides by no less than 1, and so is not ours.
_STOCK = {"l2": "mse", "rmse": "rmse", "l1": "mae", "r2": "r2", "auc": "roc_auc"}
_STOCK |= {"binary_logloss": "log_loss", "multi_logloss": "log_loss", "cross_entropy": "log_loss"}
_STOCK |= {"binary_error": "error_rate", "multi_error": "error_rate"}
_STOCK |= {"average_precision": "average_precision"}


def _train(call: Call, booster: Any) -> Iterator[Fact]:
    sets = [(data, None) for data in _listed(call.arguments["valid_sets"], list | tuple)]
    training = _rules(sets if booster.best_iteration > 0 else [], call.arguments)
    yield from fit_on(booster, call, call.arguments["train_set"], training)
    given, log = call.arguments, _log(call)
    # The training rows are scored first, wherever they stand among the sets.
    sets.sort(key=lambda rows: rows[0] is not given["train_set"])
    if sets and len(log) == len(sets):
        weighted = sets[-1][0].weight is not None
        logged = _logged(booster, booster, sets, log, custom=given["feval"], weighted=weighted)
        held = {id(f.container): f.data for f in call.inner if isinstance(f, Opened)}

        def outputs(rows: tuple[Any, Any], at: int) -> Any:
            data = held.get(id(rows[0]))
            assert logged.outputs is not None
            return logged.outputs((None, data if hasattr(data, "shape") else rows[1]), at)

        yield replace(logged, outputs=outputs)


def _log(call: Call) -> Log:
    return log_of(result for results in results_in(call) for result in results)


def _fit(call: Call, result: Any) -> Iterator[Fact]:
    yield from fit(call, result)
    yield from _logs(call.owner, call.arguments)


def _logs(model: Any, given: Mapping[str, Any]) -> Iterator[Fact]:
    sets = _sets(given)
    if sets and len(log := model.evals_result_) == len(sets):
        sets.sort(key=lambda rows: not (rows[0] is given.get("X") and rows[1] is given["y"]))
        custom = any(map(callable, _listed(given.get("eval_metric"), list)))
        weighted = bool(given.get("eval_sample_weight") or given.get("eval_class_weight"))
        yield _logged(model, model.booster_, sets, log, custom=custom, weighted=weighted)


def _logged(
    model: Any, booster: Any, sets: Sequence[Labelled], log: Log, *, custom: Any, weighted: bool
) -> Logged:
    """A metric of the user's may take any name. ``train`` cuts off the trees after the best."""
    curves = [curves_of(scores, {} if custom else _STOCK) for scores in log.values()]
    count, rounds = len(curves[0][0].values), booster.current_iteration()
    before = max(0, rounds - count)
    held = min(count, (booster.best_iteration if booster.best_iteration > 0 else rounds) - before)

    def outputs(given: tuple[Any, Any], at: int) -> Any:
        if given[1] is None or before + at >= rounds:
            return None
        return booster.predict(given[1], num_iteration=before + at + 1)

    logged, steps = list(zip(sets, curves, strict=True)), range(before + 1, before + count + 1)
    cost = booster.num_model_per_iteration()
    return Logged(model, logged, steps, "round", held - 1, outputs, cost, weighted)


def _cv(call: Call, _: Any) -> Iterator[Fact]:
    given, log, parts = call.arguments, _log(call), parts_in(call)
    if parts and "valid" in log and given["fpreproc"] is None:
        stock, settings = {} if given["feval"] else _STOCK, given["params"]
        curves = fold_curves(log["valid"], log.get("train", {}), stock, len(parts) // 2)
        steps, weights = range(1, len(curves[0].values) + 1), given["train_set"].weight
        yield LoggedFolds("lightgbm.cv", settings, call.source, curves, steps, parts, weights)


def _subset(call: Call, data: Any) -> Iterator[Fact]:
    yield Sliced(data, call.owner, data.used_indices)


def _sets(arguments: Mapping[str, Any]) -> list[Labelled]:
    apart = (_listed(arguments.get(name), tuple) for name in ("eval_X", "eval_y"))
    sets = [(X, y) for X, y in _listed(arguments.get("eval_set"), list)]
    return [*sets, *zip(*apart, strict=True)]


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    rules = _rules(_sets(arguments) if _stops(model, arguments) else [], arguments)
    return replace(rules, booster=model.booster_ if model.__sklearn_is_fitted__() else None)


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
        Watched("Dataset.__init__", "lightgbm", wrapped, rows=0),
        Watched(
            "Dataset.create_valid",
            "lightgbm",
            lambda call, data: [Wrapped(data, call.source, call.arguments["label"])],
            rows=0,
        ),
        Watched("Dataset.set_reference", "lightgbm", lambda _, data: [Opened(data, data.data)]),
        Watched("Dataset.subset", "lightgbm", _subset),
        *(
            Watched(name, "lightgbm", lambda _, results: [Evaluated(results)])
            for name in ("Booster.eval_train", "Booster.eval_valid")
        ),
        Watched("train", "lightgbm.engine", _train, rows=1, inside="calls"),
        Watched("cv", "lightgbm.engine", _cv, rows=1, inside="calls"),
        Watched("fit", "", _fit, is_model_of("lightgbm"), rows=0, learns=True, waits="always"),
    ),
    _training,
    _logs,
    stock=True,
    pure=True,
    afresh=True,
)
