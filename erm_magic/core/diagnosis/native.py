"""A native booster as its library's scikit-learn estimator, with the settings it was trained by."""

import json
import sys
from typing import Any, NamedTuple

import numpy as np

from erm_magic.core.errors import InputError

_UNFIT = "Only a booster that classifies or regresses with a built-in objective can be refitted."
# LightGBM's estimators have names of their own for these, and would pass on both.
_LIGHTGBM_NAMES = {
    "boosting": "boosting_type",
    "min_data_in_leaf": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "num_iterations": "n_estimators",
}
# About the run and the machine, or another name for one that is read.
_LIGHTGBM_UNREAD: tuple[str, ...] = (
    "metric",
    "num_class",
    "num_threads",
    "early_stopping_round",
    "verbosity",
)
_LIGHTGBM_UNREAD += ("seed", "filename")
_XGBOOST_UNREAD = ("eta", "alpha", "lambda", "min_split_loss", "num_class")
# The cap on the rounds of one that stopped early, where the user's own is not recorded.
_MOST_ROUNDS = 1000


class Converted(NamedTuple):
    """An estimator's class and options, and whether the booster stopped early."""

    kind: Any
    options: dict[str, Any]
    stopped: bool


def converted(model: Any) -> Converted | None:
    """Return the estimator that trains as this native booster did; None for any other model."""
    library, name = type(model).__module__.partition(".")[0], type(model).__name__
    if (library, name) == ("xgboost", "Booster"):
        return _xgboost(model, sys.modules[library])
    if (library, name) == ("lightgbm", "Booster"):
        return _lightgbm(model, sys.modules[library])
    if (library, name) != ("catboost", "CatBoost"):
        return None
    classifies = model.classes_ is not None and len(model.classes_)
    kind = getattr(sys.modules[library], f"CatBoost{'Classifier' if classifies else 'Regressor'}")
    return Converted(kind, model.get_params(), False)


def _xgboost(model: Any, library: Any) -> Converted:
    def settings(booster: Any) -> tuple[str, dict[str, Any]]:
        learner = json.loads(booster.save_config())["learner"]
        trees, objective = learner["gradient_booster"], learner["objective"]
        found = dict(trees.get("tree_train_param", {}))
        found["num_parallel_tree"] = trees.get("gbtree_model_param", {}).get("num_parallel_tree")
        for name, options in objective.items():  # Such as a quantile, or Tweedie's power.
            found |= options if name.endswith("_param") else {}
        return objective["name"] if trees["name"] == "gbtree" else "", found

    objective, own = settings(model)
    if not objective.startswith(("binary:logistic", "multi:", "reg:", "count:")):
        raise InputError(f"{_UNFIT} Pass an XGBClassifier or an XGBRegressor.")
    usual = settings(library.train({"nthread": 1}, library.DMatrix([[0.0]], [0.0]), 1))[1]
    changed = {k: v for k, v in own.items() if v != usual.get(k) and k not in _XGBOOST_UNREAD}
    options = {name: _number(value) for name, value in changed.items()}
    stopped, classifies = hasattr(model, "best_iteration"), objective[:5] in ("binar", "multi")
    options["n_estimators"] = max(model.num_boosted_rounds(), _MOST_ROUNDS * stopped)
    if not classifies and objective != "reg:squarederror":
        options["objective"] = objective
    if "c" in (model.feature_types or ()):
        options["enable_categorical"] = True
    return Converted(
        library.XGBClassifier if classifies else library.XGBRegressor, options, stopped
    )


def _lightgbm(model: Any, library: Any) -> Converted:
    def settings(booster: Any) -> dict[str, Any]:
        # Read back from text, every setting has its main name.
        return dict(library.Booster(model_str=booster.model_to_string(1)).params)

    own, quiet = settings(model), {"verbosity": -1, "num_threads": 1}
    objective = own.pop("objective", "custom")
    if objective in ("custom", "lambdarank", "rank_xendcg"):
        raise InputError(f"{_UNFIT} Pass an LGBMClassifier or an LGBMRegressor.")
    rows = library.Dataset(np.arange(50.0)[:, None], np.arange(50.0), params=quiet)
    usual = settings(library.train(quiet, rows, 1))
    options = {
        _LIGHTGBM_NAMES.get(name, name): value
        for name, value in own.items()
        if value != usual.get(name) and not name.endswith(_LIGHTGBM_UNREAD)
    }
    if model.pandas_categorical:  # The frame's own types say which they are.
        options.pop("categorical_feature", None)
    if not (classifies := objective in ("binary", "multiclass")) and objective != "regression":
        options["objective"] = objective
    kind = library.LGBMClassifier if classifies else library.LGBMRegressor
    return Converted(kind, options | {"verbose": -1}, model.best_iteration > 0)


def _number(text: str) -> Any:
    """Return a setting that XGBoost wrote in single precision as the number that was meant."""
    try:
        value = float(f"{float(text.removeprefix('[').removesuffix(']')):.7g}")
    except ValueError:
        return text
    return int(value) if value.is_integer() else value
