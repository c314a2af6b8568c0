"""What an estimator is, read from its public parameters and fitted attributes."""

import inspect
import numbers
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from erm_magic.core.naming import describe, has_name, left_at_default

_NO_EFFECT = ("n_jobs", "verbose", "verbosity", "memory")
# A longer list is data. It is neither searched for estimators nor read to its end.
_MOST_STEPS = 100


@dataclass(frozen=True)
class Learner:
    """An estimator's name, the class of its last step, and a hash of each of its parameters.

    ``stopped_at`` is the iteration budget, when its optimizer used that up. ``defaults`` are the
    settings that its name leaves out.
    """

    name: str
    family: str = ""
    settings: tuple[tuple[str, int], ...] = ()
    stopped_at: int | None = None
    defaults: tuple[str, ...] = ()

    @cached_property
    def key(self) -> int:
        """A hash that is the same for the same parameters."""
        return hash((self.family, self.settings))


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
    """Return the parameters of a model and of all estimators inside it.

    They are read from its attributes: ``get_params`` is slow, and may be the user's own code.
    """
    if not isinstance(model, BaseEstimator):
        return dict(model.get_params()) if type(model).__module__.startswith("catboost") else {}
    held = vars(model)
    names, open_ended = _parameter_names(model.__class__)
    found = {name: held[name] for name in names if name in held}
    if open_ended:  # LightGBM and SciKeras keep each further keyword as an attribute.
        plain = (k for k, v in held.items() if isinstance(v, numbers.Real | str))
        found |= {name: held[name] for name in plain if name == name.strip("_")}
    for name, value in list(found.items()):
        steps = value if type(value) is list and len(value) <= _MOST_STEPS else ()
        named = [step[:2] for step in steps if type(step) is tuple and len(step) > 1]
        for key, part in [(name, value), *named]:
            if isinstance(part, BaseEstimator) and isinstance(key, str):
                found[key] = part
                found |= {f"{key}__{inner}": it for inner, it in parameters(part).items()}
    return found | (held["kwargs"] if type(held.get("kwargs")) is dict else {})


@lru_cache(maxsize=256)
def _parameter_names(kind: type) -> tuple[frozenset[str], bool]:
    """Return the names that the constructors take, with the bases', and whether they take any."""
    constructors = (vars(base).get("__init__") for base in kind.__mro__[:-1])
    taken = [p for c in constructors if c for p in inspect.signature(c).parameters.values()]
    return frozenset(p.name for p in taken), any(p.kind is p.VAR_KEYWORD for p in taken)


def learner_of(model: Any) -> Learner:
    """Return the learner that a model is. A fitted search is its winner."""
    if isinstance(model, BaseEstimator):
        model = vars(model).get("best_estimator_", model)
    family = type(last_step(model)).__name__
    settings, defaults = settings_of(model), left_at_default(model)
    return Learner(describe(model), family, settings, _stopped_at(model), defaults)


def settings_of(model: Any) -> tuple[tuple[str, int], ...]:
    """Return a hash of each parameter that has an effect on what the model learns."""
    given = parameters(model).items()
    return tuple(sorted((k, setting_hash(v)) for k, v in given if not k.endswith(_NO_EFFECT)))


def setting_hash(value: Any) -> int:
    """Return a number that is equal for equal values, whatever their addresses."""
    if isinstance(value, numbers.Real):
        return hash(repr(float(value)))
    if isinstance(value, np.ndarray):
        value = value.flat[:_MOST_STEPS].tolist()
    if isinstance(value, list | tuple | dict):
        items = list(value.items()) if isinstance(value, dict) else value
        return hash(tuple(map(setting_hash, items[:_MOST_STEPS])))
    if isinstance(value, str | None):
        return hash(value)
    return hash((value if has_name(value) else type(value)).__name__)


def trained_rows(model: Any) -> int | None:
    """Return how many rows a fitted estimator says that it was fitted on, if it says."""
    held = vars(step) if isinstance(step := last_step(model), BaseEstimator) else {}
    if "tree_" in held:
        return int(held["tree_"].n_node_samples[0])
    if hasattr(type(step), "estimators_samples_") and held.get("max_samples", 1) is None:
        return len(step.estimators_samples_[0])
    count = held.get("n_samples_fit_", held.get("shape_fit_", [None])[0])
    return int(np.sum(held["class_count_"])) if "class_count_" in held else count


def _stopped_at(model: Any) -> int | None:
    """Return the iteration budget of an optimizer that used it up."""
    step = last_step(model)
    if not isinstance(step, BaseEstimator) or "n_iter_" not in vars(step):
        return None
    budget, used = getattr(step, "max_iter", None), step.n_iter_
    # Without a tolerance, the budget is the number of passes that was asked for.
    if not isinstance(budget, int) or budget < 1 or used is None or getattr(step, "tol", 1) is None:
        return None
    return budget if np.max(used) >= budget else None
