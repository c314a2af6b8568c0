"""XGBoost: its containers, ``train`` and ``cv``, their logs, and the one set that stops them."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from erm_magic.capture.adapters import is_stock
from erm_magic.capture.adapters.models import fit, is_model_of, sliced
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
from erm_magic.capture.facts import Fact, Labelled, Training, Wrapped
from erm_magic.capture.log_facts import Evaluated, Logged, LoggedFolds

# Its "aucpr" interpolates, and so is not average precision.
_STOCK = {"rmse": "rmse", "mae": "mae", "mape": "mape", "auc": "roc_auc"}
_STOCK |= {"logloss": "log_loss", "mlogloss": "log_loss"}
_STOCK |= {"error": "error_rate", "merror": "error_rate"}
# The rows of a file are copied out of their container, up to about 40 MB of them.
_MOST_LOADED = 5_000_000


def _container(call: Call, _: Any) -> Iterator[Fact]:
    matrix, data = call.owner, call.positional(0)
    if not isinstance(data, str | os.PathLike):
        yield Wrapped(matrix, call.source, call.arguments.get("label"))
    elif matrix.num_nonmissing() <= _MOST_LOADED:
        yield Wrapped(matrix, None, matrix.get_label(), matrix.get_data())


def _log(call: Call) -> Log:
    """Read the lines that each round gives, such as ``[3]<tab>test-rmse:0.5``."""
    scores = (score.rpartition(":") for line in results_in(call) for score in line.split("\t")[1:])
    return log_of((*name.split("-", 1), value) for name, _, value in scores)


def _stock(custom: Any, objective: Any) -> Mapping[str, str]:
    """A metric of the user's may take any name, and AUC means other things beyond two classes."""
    other_auc = str(objective).startswith(("multi:", "rank:"))
    return {} if custom else {k: v for k, v in _STOCK.items() if k != "auc" or not other_auc}


def _train(call: Call, booster: Any) -> Iterator[Fact]:
    given = call.arguments
    sets = {name: (data, None) for data, name in given["evals"] or ()}
    yield from fit_on(booster, call, given["dtrain"], _rules(sets, given))
    if sets and (log := _log(call)):
        stock = _stock(given.get("custom_metric"), dict(given["params"]).get("objective"))
        weighted = any(data.get_weight().size for data, _ in list(sets.values())[-1:])
        # The booster predicts with all its trees, unless a callback cut off those after the best.
        yield _logged(booster, booster, sets, log, stock, given, weighted=weighted)


def _fit(call: Call, result: Any) -> Iterator[Fact]:
    yield from fit(call, result)
    yield from _logs(call.owner, call.arguments)


def _logs(model: Any, given: Mapping[str, Any]) -> Iterator[Fact]:
    if given.get("eval_set") and (log := vars(model).get("evals_result_")):
        listed = model.eval_metric if isinstance(model.eval_metric, list) else [model.eval_metric]
        stock = _stock(any(map(callable, listed)), model.objective)
        weighted = given.get("sample_weight_eval_set") is not None
        yield _logged(
            model, model.get_booster(), _sets(given), log, stock, given, weighted=weighted
        )


def _logged(
    model: Any,
    booster: Any,
    sets: Mapping[str, Labelled],
    log: Log,
    stock: Mapping[str, str],
    arguments: Mapping[str, Any],
    *,
    weighted: bool,
) -> Logged:
    # The last metric is the one that stops it.
    logged = [(sets[name], curves_of(log[name], stock)[::-1]) for name in sets if name in log]
    count, rounds = len(logged[0][1][0].values), booster.num_boosted_rounds()
    before = 0 if arguments.get("xgb_model") is None else max(0, rounds - count)
    stopped = model is not booster and hasattr(booster, "best_iteration")
    held = (booster.best_iteration if stopped else rounds - 1) - before

    def outputs(given: tuple[Any, Any], at: int) -> Any:
        if before + at >= rounds:
            return None
        trees = 0, before + at + 1
        if model is booster:
            margins = dict(arguments["params"]).get("objective") == "multi:softmax"
            return booster.predict(given[0], output_margin=margins, iteration_range=trees)
        predict = getattr(model, "predict_proba", model.predict)
        return predict(given[0], iteration_range=trees) if is_stock(model) else None

    return Logged(model, logged, range(count), "round", held, outputs, 1, weighted)


def _cv(call: Call, table: Any) -> Iterator[Fact]:
    given, log, parts = call.arguments, _log(call), parts_in(call)
    if parts and "test" in log and given.get("fpreproc") is None:
        settings = dict(given["params"])
        stock = _stock(given.get("custom_metric"), settings.get("objective"))
        curves = fold_curves(log["test"], log.get("train", {}), stock, len(parts) // 2)[::-1]
        weights = given["dtrain"].get_weight()
        steps, weights = range(len(curves[0].values)), weights if weights.size else None
        yield LoggedFolds("xgboost.cv", settings, call.source, curves, steps, parts, weights)


def _sets(arguments: Mapping[str, Any]) -> dict[str, Labelled]:
    return {f"validation_{i}": (X, y) for i, (X, y) in enumerate(arguments.get("eval_set") or ())}


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    rules = _rules(_sets(arguments), {**vars(model), "xgb_model": arguments.get("xgb_model")})
    return replace(rules, booster=model.get_booster() if model.__sklearn_is_fitted__() else None)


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
        Watched("Booster.eval_set", "xgboost", lambda _, line: [Evaluated(line)]),
        Watched("train", "xgboost.training", _train, rows=1, inside="calls"),
        Watched("cv", "xgboost.training", _cv, rows=1, inside="calls"),
        Watched("fit", "", _fit, is_model_of("xgboost"), rows=0, learns=True, waits="always"),
    ),
    _training,
    _logs,
    stock=True,
    pure=True,
    afresh=True,
)
