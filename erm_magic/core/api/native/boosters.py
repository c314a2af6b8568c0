"""XGBoost's, LightGBM's and CatBoost's own models and containers."""

import json
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics import as_targets
from erm_magic.core.metrics.models import predicting
from erm_magic.core.metrics.outputs import Outputs
from erm_magic.core.tensors import is_instance, on_host

_CONTAINERS = {"xgboost": "DMatrix", "lightgbm": "Dataset", "catboost": "Pool"}


def is_container(data: Any) -> bool:
    """Whether it is a DMatrix, a Dataset or a Pool."""
    return any(is_instance(data, library, name) for library, name in _CONTAINERS.items())


def contents(data: Any) -> tuple[Any, Any, Any]:
    """Return a container's rows, labels and weights, each None where it does not give them."""
    if is_instance(data, "lightgbm", "Dataset"):
        return _rows_of_dataset(data), data.label, data.weight
    rows = None
    with suppress(Exception):  # Text, categories and quantized values are not given back.
        rows = data.get_data() if is_instance(data, "xgboost", "DMatrix") else data.get_features()
    labels, weights = data.get_label(), np.asarray(data.get_weight())
    n = data.num_row()
    if labels is not None and len(labels) > n:
        labels = np.reshape(labels, (n, -1))
    weighted = len(weights) == n and weights.min() != weights.max()
    given = labels is not None and len(labels) > 0
    return rows, labels if given else None, weights if weighted else None


def _rows_of_dataset(data: Any) -> Any:
    if data.data is None or isinstance(data.data, str) or data.used_indices is not None:
        raise InputError(
            "This LightGBM Dataset no longer holds its rows. Pass the rows and their labels, or "
            "make it with free_raw_data=False."
        )
    return data.data


def outputs_of(model: Any, X: Any) -> Outputs | None:
    """Return what a native booster's ``predict`` gives, or None for any other model."""
    if is_instance(model, "xgboost", "Booster"):
        read = _xgboost
    elif is_instance(model, "lightgbm", "Booster"):
        read = _lightgbm
    elif type(model) is getattr(sys.modules.get("catboost"), "CatBoost", None):
        read = _catboost
    else:
        return None
    X = _rows_of_dataset(X) if is_instance(X, "lightgbm", "Dataset") else on_host(X, "X")
    with predicting(model, "predict"):
        values, kind, classes = read(model, X)
    return Outputs(as_targets(values, "The model's output"), kind, classes=classes)


def _xgboost(model: Any, X: Any) -> tuple[Any, Any, Any]:
    if not is_instance(X, "xgboost", "DMatrix"):
        X = sys.modules["xgboost"].DMatrix(X, enable_categorical=True)
    objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    if objective in ("multi:softmax", "binary:logitraw"):
        return model.predict(X, output_margin=True), "logits", None
    classifies = objective in ("binary:logistic", "multi:softprob")
    return model.predict(X), "probabilities" if classifies else "final", None


def _lightgbm(model: Any, X: Any) -> tuple[Any, Any, Any]:
    objective = model.dump_model(num_iteration=1).get("objective", "")
    classifies = objective.startswith(("binary", "multiclass", "cross_entropy"))
    classifies = classifies and not objective.startswith("cross_entropy_lambda")
    return model.predict(X), "probabilities" if classifies else "final", None


def _catboost(model: Any, X: Any) -> tuple[Any, Any, Any]:
    if model.classes_ is None or not len(model.classes_):
        return model.predict(X), "final", None
    chances = model.predict(X, prediction_type="Probability")
    several = model.get_all_params()["loss_function"] in ("MultiLogloss", "MultiCrossEntropy")
    return chances, "probabilities", None if several else as_targets(model.classes_, "classes_")
