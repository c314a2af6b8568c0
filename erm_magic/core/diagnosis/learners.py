"""What a learner's type and parameters say about its training budget and its class."""

import re
from numbers import Integral
from typing import Any

from sklearn.pipeline import Pipeline

from erm_magic.core.diagnosis.stopping import StoppedEarly

_BOOSTS = re.compile("Boost|^LGBM|^XGB(?!RF)")
_ROUNDS = ("n_estimators", "max_iter", "iterations")
_FIXED_CLASSES = re.compile(
    r"sklearn\.(linear_model|discriminant_analysis|naive_bayes|neural_network|cross_decomposition"
    r"|svm\..*\.Linear)"
)


def longer_training(model: Any, *, exhausted: bool) -> dict[str, int]:
    """Return the setting that lifts the last step's budget: empty if there is nothing to lift.

    Boosting gets ten times the rounds. A solver that was ``exhausted`` gets a hundred times the
    iterations. Budgets that are large already grow less.
    """
    prefix, last = final_step(model)
    if isinstance(last, StoppedEarly):
        return {}
    params, setting = last.get_params(), {}
    for name, value in params.items():
        path, _, leaf = name.rpartition("__")
        boosts = _BOOSTS.search(type(params.get(path, last)).__name__)
        # XGBoost writes its default of 100 rounds as None.
        value = 100 if boosts and leaf == "n_estimators" and value is None else value
        if not isinstance(value, Integral) or (steps := int(value)) < 1:
            continue
        if boosts and leaf in _ROUNDS:
            setting[prefix + name] = min(10 * steps, max(1000, 2 * steps))
        elif exhausted and leaf == "max_iter":
            setting[prefix + name] = min(100 * steps, max(1000, 10 * steps))
    return setting


def has_fixed_class(model: Any) -> bool:
    """Say whether the last step is known to have a fixed number of parameters."""
    kind = type(final_step(model)[1])
    return any(_FIXED_CLASSES.match(f"{base.__module__}.{base.__name__}") for base in kind.__mro__)


def final_step(model: Any) -> tuple[str, Any]:
    """Return the prefix of the last step's parameters, and that step."""
    if not isinstance(model, Pipeline):
        return "", model
    prefix, last = final_step(model[-1])
    return f"{model.steps[-1][0]}__{prefix}", last


def steps_before(model: Any) -> list[Any]:
    """Return the steps that transform the rows before the learner, also inside a wrapper."""
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
        return steps + steps_before(model.steps[-1][1])
    inner = (getattr(model, "__dict__", {}).get(name) for name in ("estimator", "regressor"))
    return next((steps_before(it) for it in inner if isinstance(it, Pipeline)), [])
