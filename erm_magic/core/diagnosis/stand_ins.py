"""What is refitted in place of a model that a plain clone would not do justice to, or fail."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from erm_magic.core.diagnosis.learners import final_step
from erm_magic.core.diagnosis.native import converted
from erm_magic.core.diagnosis.stopping import HELD_BACK, StoppedEarly
from erm_magic.core.naming import describe
from erm_magic.core.refit.boosters import library_of
from erm_magic.core.refit.job import configured
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.tensors import is_instance

# For a booster that does not record how long it waited. A longer wait only costs time.
_PATIENCE = 30
_PATIENCES = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_CATBOOST_LOGS = ("verbose", "silent", "logging_level", "verbose_eval")
_CATBOOST_WAITS = ("early_stopping_rounds", "od_wait", "od_type", "od_pval")
_STOPPED = Finding(
    "stand-in",
    "note",
    f"The model stops early. Each refit stops on {HELD_BACK:.0%} of its own training rows, so "
    "your validation rows choose nothing here.",
)


@dataclass(frozen=True, eq=False)
class StandIn:
    """The user's model as it was ``given``, and the estimator that is refitted for it.

    Attributes
    ----------
    learner
        The last step, unfitted and without early stopping.
    needs
        The settings that a copy of the given last step needs, to be that learner.
    native
        Whether the given model is no estimator, so that ``needs`` are all of its settings.
    """

    given: Any
    model: Any
    learner: Any = None
    needs: Mapping[str, Any] = field(default_factory=dict)
    native: bool = False
    stops: bool = False

    @property
    def name(self) -> str:
        """The model's name on a card."""
        return describe(self.learner if self.native else self.given)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the user must know of the difference."""
        return (_STOPPED,) * self.stops


def stand_in(given: Any, *, may_stop: bool = True) -> StandIn:
    """Return what to refit. Without ``may_stop``, its parameters keep their names and values."""
    native, last = converted(given), final_step(given)[1]
    if native is None and library_of(last) is None:
        usable = not isinstance(given, type) and hasattr(given, "get_params")
        return StandIn(given, tolerant(given) if usable else given, last)
    kind, needs = (native.kind, native.options) if native else (type(last), {})
    params = needs if native else last.get_params()
    patience = _PATIENCE if native and native.stopped else 0
    if kind.__module__.startswith("catboost"):
        needs = needs | _catboost_inputs(last)
    if may_stop and not patience:
        patience, off = _stopping(last, params)
        needs = needs | off
    learner = kind(**params | needs)
    model = StoppedEarly(learner, patience) if (stops := may_stop and patience > 0) else learner
    return StandIn(given, tolerant(_ending_in(given, model)), learner, needs, bool(native), stops)


def tolerant(model: Any) -> Any:
    """Return the model, or a copy that takes unseen categories and leaves no logs or files.

    A category that is rare in all the rows is missing from most small training sets.
    """
    if library_of(model) == "catboost":
        params = {k: v for k, v in model.get_params().items() if k not in _CATBOOST_LOGS}
        return type(model)(**params | {"logging_level": "Silent", "allow_writing_files": False})
    setting = dict(_tolerances(model))
    return configured(model, setting) if setting else model


def _tolerances(model: Any) -> Iterator[tuple[str, Any]]:
    for name, part in [("", model), *model.get_params().items()]:
        prefix, strict = name and f"{name}__", getattr(part, "handle_unknown", None) == "error"
        if type(part) is OneHotEncoder and strict:
            yield f"{prefix}handle_unknown", "ignore"
        elif type(part) is OrdinalEncoder and strict:
            yield f"{prefix}handle_unknown", "use_encoded_value"
            yield f"{prefix}unknown_value", -1
        elif library_of(part) == "catboost":
            yield name, tolerant(part)
        elif library_of(part) == "lightgbm":
            params = part.get_params()
            yield prefix + ("verbosity" if "verbosity" in params else "verbose"), -1
            # It would take every core in each worker, and its threads spin while they wait.
            if params["n_jobs"] in (None, -1):
                yield f"{prefix}n_jobs", 1


def _ending_in(model: Any, last: Any) -> Any:
    """Return the pipeline with another last step. Its first steps are still the user's objects."""
    if not isinstance(model, Pipeline):
        return last
    (name, inner), model = model.steps[-1], copy(model)
    model.steps = [*model.steps[:-1], (name, _ending_in(inner, last))]
    return model


def _catboost_inputs(model: Any) -> dict[str, Any]:
    """Return its lists as tuples, which alone it can be cloned with, and what ``fit`` was told."""
    params = model.get_params()
    found = {name: tuple(value) for name, value in params.items() if type(value) is list}
    if type(weights := params.get("class_weights")) is dict:
        found |= {"class_weights": tuple(map(float, weights.values()))}
        if list(weights) != list(range(len(weights))):
            found["class_names"] = tuple(weights)
    for kind in ("cat", "text", "embedding"):
        if model.is_fitted() and (places := getattr(model, f"get_{kind}_feature_indices")()):
            found.setdefault(f"{kind}_features", params.get(f"{kind}_features", tuple(places)))
    return {name: value for name, value in found.items() if value != params.get(name)}


def _stopping(model: Any, params: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
    """Return how many rounds the booster waits for a better score, and what switches that off."""
    if type(model).__module__.startswith("catboost"):
        used = dict(params) | (model.get_all_params() if model.is_fitted() else {})
        wait = used.get("early_stopping_rounds") or used.get("od_wait") or 0
        off: dict[str, Any] = {name: None for name in _CATBOOST_WAITS if name in params}
        off |= {"use_best_model": False} if params.get("use_best_model") else {}
        return wait or _PATIENCE * bool(used.get("use_best_model")), off
    waits = {name: params[name] for name in _PATIENCES if params.get(name)}
    off = dict.fromkeys(waits)
    for callback in params.get("callbacks") or ():
        if is_instance(callback, "xgboost.callback", "EarlyStopping"):
            waits["callbacks"], off["callbacks"] = callback.rounds, None
    if library_of(model) == "lightgbm" and model.__sklearn_is_fitted__() and not waits:
        return _PATIENCE * (model.booster_.best_iteration > 0), off
    return max(waits.values(), default=0), off
