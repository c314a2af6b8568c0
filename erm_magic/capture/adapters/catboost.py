"""CatBoost: its container, ``cv``, its log, and the last set, which picks the best round."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from erm_magic.capture.adapters import is_stock
from erm_magic.capture.adapters.models import fit, is_model_of, sliced, wrapped
from erm_magic.capture.boosting import fit_on
from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Labelled, Measured, Training
from erm_magic.capture.log_facts import Logged, LoggedCurve, LoggedFolds

_STOCK = {"RMSE": "rmse", "MAE": "mae", "R2": "r2", "Logloss": "log_loss", "MultiClass": "log_loss"}
_STOCK |= {"Accuracy": "accuracy", "ZeroOneLoss": "error_rate", "AUC": "roc_auc", "MCC": "mcc"}
_STOCK |= {"F1": "f1", "Precision": "precision", "Recall": "recall"}
_WEIGHING = ("class_weights", "auto_class_weights", "scale_pos_weight")


def _sets(given: Any) -> list[Labelled]:
    sets = given if isinstance(given, list) else [] if given is None else [given]
    return [(rows[0], rows[1]) if isinstance(rows, tuple) else (rows, None) for rows in sets]


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    sets, earlier = _sets(arguments.get("eval_set")), arguments.get("init_model")
    used = _settings(model) if sets else {}
    # The overfitting detector is off under its default type with a threshold of zero.
    detects = used.get("od_type") == "Iter" or used.get("od_pval", 0) > 0
    watched = sets[-1:] if used.get("use_best_model") or detects else []
    return Training(bases=[] if earlier is None else [earlier], stopped_on=watched)


def _settings(model: Any) -> Any:
    """Return the settings in force. The model that a wrapper clones is never fitted itself."""
    return (
        model.get_all_params()
        if model.is_fitted()
        else {"use_best_model": True} | model.get_params()
    )


def _stock(settings: Mapping[str, Any]) -> Mapping[str, str]:
    """A metric of the user's takes its class's name, and AUC is another beyond two classes."""
    many = str(settings.get("loss_function")).startswith("MultiClass")
    own = type(settings.get("eval_metric")).__name__
    return {k: v for k, v in _STOCK.items() if k != own and not (many and k == "AUC")}


def _fit(call: Call, result: Any) -> Iterator[Fact]:
    if call.source is None:
        yield from fit_on(
            call.owner, call, call.positional(0), _training(call.owner, call.arguments)
        )
    yield from fit(call, result)
    yield from _logged(call.owner, call.arguments)


def _train(call: Call, model: Any) -> Iterator[Fact]:
    given = call.arguments | {"eval_set": call.arguments["eval_set"] or call.arguments["evals"]}
    yield from fit_on(model, call, call.positional(0), _training(model, given))
    yield from _logged(model, given)


def _logged(model: Any, arguments: Mapping[str, Any]) -> Iterator[Fact]:
    if not (sets := _sets(arguments.get("eval_set"))) or arguments.get("init_model") is not None:
        return
    log, used = model.get_evals_result(), model.get_all_params()
    scores = log.get("validation" if len(sets) == 1 else f"validation_{len(sets) - 1}", {})
    stock, first = _stock(used | model.get_params()), used.get("eval_metric")
    names = sorted(scores, key=lambda name: name != first)
    if not names:
        return
    count, total = len(scores[names[0]]), used["iterations"]
    period = arguments.get("metric_period") or model.get_params().get("metric_period") or 1
    spaced = sorted({*range(0, total, period), total - 1})
    # Its overfitting detector scores every round, whatever the period.
    steps = spaced if len(spaced) == count and "od_wait" not in used else list(range(count))
    if model.tree_count_ - 1 not in steps:
        return
    curves = [LoggedCurve(stock.get(k), scores[k], log.get("learn", {}).get(k), k) for k in names]
    yield _run(model, sets[-1], curves, steps)


def _staged(call: Call, scores: Mapping[str, list[float]]) -> Iterator[Fact]:
    """Read ``eval_metrics``, which scores a finished model after each of its trees."""
    model, given = call.owner, call.arguments
    stock, count = _stock(model.get_all_params()), model.tree_count_
    if not given["ntree_start"] and all(len(values) == count for values in scores.values()):
        curves = [
            LoggedCurve(stock.get(name), values, name=name) for name, values in scores.items()
        ]
        yield _run(model, (given["data"], None), curves, list(range(count)))


def _measured(call: Call, values: list[float]) -> Iterator[Fact]:
    given = call.arguments
    if metric := _STOCK.get(str(given["metric"])):
        yield Measured(given["label"], given["approx"], [metric], values, given["weight"])


def _run(model: Any, rows: Labelled, curves: list[LoggedCurve], steps: list[int]) -> Logged:
    def outputs(given: tuple[Any, Any], at: int) -> Any:
        if steps[at] >= model.tree_count_ or not is_stock(model):
            return None
        return model.predict(given[0], prediction_type="RawFormulaVal", ntree_end=steps[at] + 1)

    used, held = model.get_all_params(), steps.index(model.tree_count_ - 1)
    weighted = any(used.get(name) for name in _WEIGHING) or _weights(rows[0]) is not None
    return Logged(model, [(rows, curves)], steps, "round", held, outputs, 1, weighted)


def _weights(pool: Any) -> Any:
    weights = pool.get_weight() if type(pool).__name__ == "Pool" else ()
    return weights if len(set(weights)) > 1 else None


def _cv(call: Call, result: Any) -> Iterator[Fact]:
    """Read the table. The interval needs only its mean and spread, which ``offsets`` keep."""
    given, table = call.arguments, result[0] if isinstance(result, tuple) else result
    count, settings = given["fold_count"] or given["nfold"] or 3, given["params"]
    if given["folds"] is not None or given["inverted"] or given["type"] != "Classical":
        return
    middle, deviation = (count - 1) / 2, math.sqrt(count * (count + 1) / 12)
    offsets = [(fold - middle) / deviation for fold in range(count)]
    curves = []
    for name in (key[5:-5] for key in table if key.startswith("test-") and key.endswith("-mean")):
        rounds = zip(table[f"test-{name}-mean"], table[f"test-{name}-std"], strict=True)
        values = [[mean + spread * offset for offset in offsets] for mean, spread in rounds]
        train = list(table.get(f"train-{name}-mean", ()))
        curves.append(LoggedCurve(_stock(settings).get(name), values, train, name))
    steps, weights = list(table["iterations"]), _weights(given["pool"])
    yield LoggedFolds("catboost.cv", settings, call.source, curves, steps, weights=weights)


ADAPTER = Adapter(
    (
        Watched("Pool.__init__", "catboost", wrapped, rows=0),
        Watched("Pool.slice", "catboost", sliced),
        Watched("train", "catboost.core", _train, rows=0),
        Watched("CatBoost.eval_metrics", "catboost", _staged),
        Watched("eval_metric", "catboost.utils", _measured),
        Watched("cv", "catboost.core", _cv, rows=0),
        Watched("fit", "", _fit, is_model_of("catboost"), rows=0, learns=True, waits="always"),
    ),
    _training,
    _logged,
    stock=True,
    pure=True,
    afresh=True,
)
