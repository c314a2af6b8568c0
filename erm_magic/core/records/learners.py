"""What an estimator is, read from its public parameters and fitted attributes."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from erm_magic.core.naming import describe
from erm_magic.core.records.events import Learner

_NO_EFFECT = ("n_jobs", "verbose", "verbosity", "memory")


def last_step(model: Any) -> Any:
    """Return the estimator that predicts, from inside pipelines and searches."""
    while isinstance(model, BaseEstimator):
        if isinstance(model, Pipeline):
            model = model.steps[-1][1]
        elif "best_estimator_" in vars(model):
            model = model.best_estimator_
        else:
            break
    return model


def parameters(model: Any) -> dict[str, Any]:
    """Return the parameters of a model and of all estimators inside it."""
    if not isinstance(model, BaseEstimator):
        return {}
    try:
        return dict(model.get_params(deep=True))
    except AttributeError:  # A home-made class need not keep its parameters under their names.
        return {}


def learner_of(model: Any, settings: dict[str, Any]) -> Learner:
    """Return the learner that a model with these ``parameters`` is."""
    texts = [(key, _text(value)) for key, value in settings.items() if not key.endswith(_NO_EFFECT)]
    return Learner(describe(model), type(last_step(model)).__name__, tuple(sorted(texts)))


def _text(value: Any) -> str:
    """Return text that is equal for equal values, and holds no address."""
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, list | tuple | np.ndarray):
        return ",".join(
            map(_text, np.atleast_1d(value) if isinstance(value, np.ndarray) else value)
        )
    if isinstance(value, dict):
        return _text(list(value.items()))
    if isinstance(value, str | None):
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))


def stopped_at(model: Any) -> int | None:
    """Return the iteration budget of an optimizer that used it up."""
    step = last_step(model)
    if not isinstance(step, BaseEstimator) or "n_iter_" not in vars(step):
        return None
    budget, used = getattr(step, "max_iter", None), step.n_iter_
    # Without a tolerance, the budget is the number of passes that was asked for.
    if not isinstance(budget, int) or budget < 1 or used is None or getattr(step, "tol", 1) is None:
        return None
    return budget if np.max(used) >= budget else None
