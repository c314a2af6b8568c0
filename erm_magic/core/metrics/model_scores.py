"""Which metric a ``scoring`` argument, or a model's own ``score``, stands for."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from sklearn import metrics
from sklearn.base import BaseEstimator, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from erm_magic.core.metrics.metric import Metric
from erm_magic.core.metrics.names import resolve_metric
from erm_magic.core.metrics.scorers import is_made, read_scorer
from erm_magic.core.metrics.table import METRICS, UNNAMED

_CALLS_SCORE = type(metrics.check_scoring(DummyRegressor()))
# A search over one of these can change what its estimator's `score` means.
_MOVES_SCORE = ("power", "scoring")


def scoring_metric(model: Any, scoring: Any) -> Metric:
    """Return the metric behind ``scoring`` as cross-validation applies it, or else UNNAMED.

    It runs none of the user's code. A scorer may point against the metric's direction, as
    ``make_scorer(mean_squared_error)`` does; a search then picks the worst candidate.

    >>> from sklearn.linear_model import Ridge
    >>> scoring_metric(Ridge(), None).name, scoring_metric(Ridge(), "neg_max_error").name
    ('r2', 'max_error')
    """
    return _applied(model, scoring)[0]


def scorer_sign(model: Any, scoring: Any) -> int:
    """Return -1 if scikit-learn's scores are the negated `scoring_metric`, and else 1."""
    return _applied(model, scoring)[1]


def _applied(model: Any, scoring: Any) -> tuple[Metric, int]:
    if scoring is None or type(scoring) is _CALLS_SCORE:
        scoring = _scoring_of(model)
    if isinstance(scoring, str):
        if scoring not in metrics.get_scorer_names():
            return resolve_metric(scoring), -1 if scoring.startswith("neg_") else 1
        scoring = metrics.get_scorer(scoring)
    return read_scorer(scoring) if is_made(scoring) else (UNNAMED, 1)


def default_metric(model: Any) -> Metric:
    """Return the metric that the model's ``score`` gives, or else the usual one for its kind."""
    if (scoring := _scoring_of(model) or _scoring_of(_held(model, "best_estimator_"))) is not None:
        return resolve_metric(scoring)
    classifies = isinstance(model, BaseEstimator) and is_classifier(model)
    classifies = classifies or hasattr(model, "classes_") or hasattr(model, "predict_proba")
    return METRICS["accuracy" if classifies else "r2"]


def _held(model: Any, name: str) -> Any:
    """Return an attribute without running a property."""
    return inspect.getattr_static(model, name, None)


def _scoring_of(model: Any) -> Any:
    """Return the scoring that equals the model's ``score``, or None if that is not known."""
    if type(model) is FrozenEstimator:
        return _inner(model)
    score = _held(model, "score")
    module, name = (str(_text(score, key)) for key in ("__module__", "__qualname__"))
    owner = _held(sys.modules.get(module), name.partition(".")[0])
    reader = _SCORES.get((module.partition(".")[0], name.removesuffix(".score")))
    if reader is None or _held(owner, "score") is not score:
        return None
    return reader if isinstance(reader, str) else reader(model)


def _text(method: Any, key: str) -> Any:
    return getattr(method, key) if inspect.isfunction(method) else _held(method, key)


def _inner(model: Any) -> Any:
    return _scoring_of(_held(model, "estimator"))


def _last_step(model: Any) -> Any:
    steps = _held(model, "steps")
    return _scoring_of(steps[-1][1]) if isinstance(steps, list | tuple) and steps else None


def _search(model: Any) -> Any:
    scoring, refit = _held(model, "scoring"), _held(model, "refit")
    if isinstance(scoring, dict | list | tuple | set):
        key = refit if isinstance(refit, str) else next(iter(scoring), None)
        return scoring.get(key) if isinstance(scoring, dict) else key
    if scoring is not None:
        return scoring
    space = _held(model, "param_grid") or _held(model, "param_distributions") or {}
    grids = [g for g in (space if isinstance(space, list) else [space]) if isinstance(g, Mapping)]
    if any(str(key).rpartition("__")[2] in _MOVES_SCORE for grid in grids for key in grid):
        return None
    lists = [values for g in grids for values in g.values() if isinstance(values, list | tuple)]
    tried = [_scoring_of(value) for values in lists for value in values if _held(value, "predict")]
    found = [*filter(None, [_inner(model)]), *tried]
    return found[0] if found and all(one == found[0] for one in found) else None


def _feature_elimination(model: Any) -> Any:
    if (scoring := _held(model, "scoring")) is not None:
        return scoring
    # Without one it asks whether its estimator classifies, which a plain `score` gives away.
    return inner if (inner := _inner(model)) in ("accuracy", "r2") else None


def _logistic_path(model: Any) -> Any:
    scoring = _held(model, "scoring")
    return "accuracy" if scoring in (None, "warn") else scoring


def _deviance(model: Any) -> Any:
    kinds = {PoissonRegressor: 1, GammaRegressor: 2, TweedieRegressor: _held(model, "power")}
    power = next((power for kind, power in kinds.items() if isinstance(model, kind)), None)
    return None if power is None else metrics.make_scorer(metrics.d2_tweedie_score, power=power)


def _keras_wrapper(model: Any) -> Any:
    """SciKeras's ``score`` calls the class's ``scorer``, which a subclass may replace."""
    scorer = getattr(_held(model, "scorer"), "__func__", None)
    names = {"KerasClassifier.scorer": "accuracy", "KerasRegressor.scorer": "r2"}
    own = _text(scorer, "__module__") == "scikeras.wrappers"
    return names.get(_text(scorer, "__qualname__")) if own else None


def _catboost_loss(model: Any) -> str:
    parameters = sys.modules["catboost.core"].CatBoost.get_params(model)
    loss = parameters.get("loss_function", parameters.get("objective"))
    return loss if isinstance(loss, str) else ""


def _catboost_classifier(model: Any) -> Any:
    return None if _catboost_loss(model) in ("MultiLogloss", "MultiCrossEntropy") else "accuracy"


def _catboost_regressor(model: Any) -> Any:
    if _catboost_loss(model).startswith("Multi"):
        return metrics.make_scorer(metrics.r2_score, multioutput="variance_weighted")
    return "r2"


# `score` methods by package and defining class. Subclasses, such as skorch's, inherit them.
_SCORES: dict[tuple[str, str], str | Callable[[Any], Any]] = {
    ("sklearn", "ClassifierMixin"): "accuracy",
    ("sklearn", "DummyClassifier"): "accuracy",
    ("sklearn", "KNeighborsClassifier"): "accuracy",
    ("sklearn", "RadiusNeighborsClassifier"): "accuracy",
    ("sklearn", "MultiOutputClassifier"): "accuracy",
    ("sklearn", "RegressorMixin"): "r2",
    ("sklearn", "DummyRegressor"): "r2",
    ("sklearn", "_GeneralizedLinearRegressor"): _deviance,
    ("sklearn", "LogisticRegressionCV"): _logistic_path,
    ("sklearn", "RFECV"): _feature_elimination,
    ("sklearn", "RFE"): _inner,
    ("sklearn", "SelfTrainingClassifier"): _inner,
    ("sklearn", "RANSACRegressor"): lambda m: "r2" if _held(m, "estimator") is None else _inner(m),
    ("sklearn", "BaseSearchCV"): _search,
    ("sklearn", "Pipeline"): _last_step,
    ("imblearn", "Pipeline"): _last_step,
    ("scikeras", "BaseWrapper"): _keras_wrapper,
    ("catboost", "CatBoostClassifier"): _catboost_classifier,
    ("catboost", "CatBoostRegressor"): _catboost_regressor,
}
