"""What is asked of a fitted model: its name, its usual metric and its predictions."""

import functools
import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.metrics import d2_tweedie_score
from sklearn.pipeline import Pipeline

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.metrics.arrays import Array, as_targets
from erm_magic.core.metrics.names import resolve_metric
from erm_magic.core.metrics.table import METRICS, Metric

_LONGEST_NAME = 80
_QUIET_PARAMETERS = {"random_state", "n_jobs", "verbose", "verbosity", "missing"}
RESPONSES = {
    "scores": ("decision_function", "predict_proba"),
    "probabilities": ("predict_proba",),
}


def describe(model: Any) -> str:
    """Return a short one-line name, with the simple parameters that differ from the defaults.

    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> describe(make_pipeline(StandardScaler(), Ridge(alpha=2)))
    'StandardScaler → Ridge(alpha=2)'
    """
    if isinstance(model, Pipeline):
        names = [describe(step) for _, step in model.steps if step not in (None, "passthrough")]
        while len(" → ".join(names)) > _LONGEST_NAME and len(names) > 1 + (names[0] == "…"):
            names = ["…", *names[1 + (names[0] == "…") :]]
        return " → ".join(names)
    name = getattr(model, "__name__", type(model).__name__)
    if isinstance(model, BaseEstimator) and hasattr(model, "best_estimator_"):
        return f"{name}: {describe(model.best_estimator_)}"
    settings = _settings(model) if isinstance(model, BaseEstimator) else []
    while len(name) + len(", ".join(settings)) > _LONGEST_NAME and len(settings) > 2:
        settings[-2:] = ["…"]
    return f"{name}({', '.join(settings)})" if settings else name


def _settings(model: Any) -> list[str]:
    settings = []
    for key, default in _defaults(model.__class__).items():
        value = _plain(getattr(model, key, default))
        simple = isinstance(value, str | int | float | tuple | None)
        if simple and key not in _QUIET_PARAMETERS and repr(value) != repr(_plain(default)):
            settings.append(
                f"{key}={value:.6g}" if type(value) is float else f"{key}={value!r:.30}"
            )
    return settings


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


@functools.lru_cache(maxsize=128)
def _defaults(kind: type) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    # XGBoost's classes pass most parameters on to a base class as **kwargs.
    for base in kind.__mro__:
        parameters = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty} | defaults
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return dict(sorted(defaults.items()))


def is_search(model: Any) -> bool:
    """Whether the model is a parameter search, fitted or not."""
    traits = ("estimator", "scoring", "refit", "error_score")
    return isinstance(model, BaseEstimator) and all(hasattr(model, name) for name in traits)


def default_metric(model: Any) -> Metric:
    """Return the metric that the model's ``score`` gives."""
    if isinstance(model, Pipeline):
        return default_metric(model[-1])
    if is_search(model):
        scoring = model.scoring
        if isinstance(scoring, dict | list | tuple | set):
            key = model.refit if isinstance(model.refit, str) else next(iter(scoring))
            scoring = scoring[key] if isinstance(scoring, dict) else key
        return default_metric(model.estimator) if scoring is None else resolve_metric(scoring)
    if isinstance(model, PoissonRegressor | GammaRegressor | TweedieRegressor):
        power = getattr(model, "power", 1 if isinstance(model, PoissonRegressor) else 2)
        return resolve_metric(functools.partial(d2_tweedie_score, power=power))
    classifies = isinstance(model, BaseEstimator) and is_classifier(model)
    classifies = classifies or hasattr(model, "classes_") or hasattr(model, "predict_proba")
    return METRICS["accuracy" if classifies else "r2"]


def predict_for(model: Any, X: Any, metric: Metric) -> Array:
    """Return the predictions that the metric needs; a classifier's scores get a column a class."""
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class, not a fitted model. Create and fit one.")
    # Keras, statsmodels and boosters give their probabilities through predict.
    plain = metric.needs not in RESPONSES or not isinstance(model, BaseEstimator)
    methods = RESPONSES.get(metric.needs, ()) + ("predict",) * plain
    method = next((method for method in methods if hasattr(model, method)), None)
    if method is None:
        raise InputError(
            f"{type(model).__name__} has no {' or '.join(methods)}, which {metric.name} needs. "
            "Pass a fitted model that has it, or pass labels and predictions instead."
        )
    try:
        with kept_random_state():
            predictions = getattr(model, method)(X)
    except NotFittedError as error:
        raise InputError(f"{describe(model)} is not fitted. Call its fit first.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{describe(model)} could not predict ({type(error).__name__}: {cause}). "
            "Pass a fitted model, and rows like those that it was fitted on."
        ) from error
    clean = as_targets(predictions, "The model's output")
    return np.c_[-clean, clean] if method == "decision_function" and clean.ndim == 1 else clean
