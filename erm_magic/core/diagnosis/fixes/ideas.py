"""A change that is worth trying, and the code that makes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.pipeline import Pipeline

from erm_magic.core.diagnosis.columns import LearnerInputs
from erm_magic.core.diagnosis.fixes.source import arguments, program
from erm_magic.core.diagnosis.learners import final_step
from erm_magic.core.diagnosis.stand_ins import StandIn
from erm_magic.core.metrics import Metric


@dataclass(frozen=True)
class Problem:
    """What decides which changes are worth trying.

    ``inputs`` reach the user's learner, and ``dense`` is the setting of the earlier steps that
    makes a dense table of sparse ones. ``classes`` is 0 for regression, where ``spread`` is the
    target's. ``longer`` lifts a budget that ran out.
    """

    stand_in: StandIn
    inputs: LearnerInputs
    metric: Metric
    rows: int
    classes: int
    outputs: int = 1
    spread: float = 1.0
    longer: Mapping[str, Any] = field(default_factory=dict)
    dense: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Idea:
    """One fit's worth of changes.

    Attributes
    ----------
    setting, family
        Parameters of the learner: the user's own, or else one of the class ``family``.
    steps, front
        The code of steps to put just before the learner, and parameters of the user's first steps.
    ladder
        One more parameter and its rising values, each of which makes a candidate.
    rough
        Parameters that make it cheaper for a first look.
    """

    setting: Mapping[str, Any] = field(default_factory=dict)
    family: str = ""
    steps: tuple[str, ...] = ()
    front: Mapping[str, Any] = field(default_factory=dict)
    ladder: tuple[str, tuple[Any, ...]] | None = None
    rough: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rungs(self) -> list[dict[str, Any]]:
        """The ladder's settings, or one empty setting."""
        return [{self.ladder[0]: value} for value in self.ladder[1]] if self.ladder else [{}]


def changed(idea: Idea, rung: Mapping[str, Any], stand_in: StandIn) -> dict[str, Any]:
    """Return the learner's parameters that a candidate sets, without those that it has already."""
    own = {} if idea.family else stand_in.learner.get_params()
    return {k: v for k, v in {**idea.setting, **rung}.items() if k not in own or own[k] != v}


def words(idea: Idea, rung: Mapping[str, Any], stand_in: StandIn) -> str:
    """Return a candidate in a few words: another family by its name, else what differs."""
    setting = changed(idea, rung, stand_in)
    if idea.family:
        expanded = any(step.startswith(("Polynomial", "Spline")) for step in idea.steps)
        return f"{idea.steps[-1].partition('(')[0]} → {idea.family}" if expanded else idea.family
    steps = [f"add {step.partition('(')[0]}" for step in idea.steps]
    pairs = [*idea.front.items(), *setting.items()]
    return ", ".join(steps + [f"{name.rpartition('__')[2]}={value!r}" for name, value in pairs])


def code(idea: Idea, rung: Mapping[str, Any], stand_in: StandIn) -> str:
    """Return the code that binds ``candidate``, given the user's ``model``."""
    given, setting = stand_in.given, changed(idea, rung, stand_in)
    setting = setting if idea.family else {**stand_in.needs, **setting}
    prefix, last = final_step(given)
    # CatBoost cannot be cloned with a list of features, and takes no None from set_params.
    rebuilt = stand_in.native or type(last).__module__.startswith("catboost")
    if not (idea.family or idea.steps or rebuilt):
        named = {prefix + name: value for name, value in setting.items()}
        return program(_set("clone(model)", {**idea.front, **named}))
    parts, path, nested = [], "model", fronts(given, wrapped=bool(idea.family))
    for reached, pipeline in nested:
        own = {k: v for k, v in idea.front.items() if k in pipeline[:-1].get_params()}
        parts += [f"*{_set(f'clone({reached}[:-1])', own)}"] * (len(pipeline) > 1)
        path = f"{reached}[-1]"
    kind = type(stand_in.learner).__name__
    if idea.family == "SVR":  # Its C and epsilon are in the target's units.
        inner = f"SVR({arguments(setting)})"
        learner = f"TransformedTargetRegressor({inner}, transformer=StandardScaler())"
    elif idea.family or stand_in.native:
        learner = f"{idea.family or kind}({arguments(setting)})"
    elif rebuilt:
        learner = f"{kind}(**{path}.get_params() | dict({arguments(setting)}))"
    else:
        learner = _set(f"clone({path})", setting)
    if steps := ", ".join([*parts, *idea.steps]):
        learner = f"make_pipeline({steps}, {learner})"
    return program(learner, resamples=any(type(p).__module__[:8] == "imblearn" for _, p in nested))


def fronts(model: Any, *, wrapped: bool, path: str = "model") -> list[tuple[str, Any]]:
    """Return the nested pipelines that end in the learner, each with the code that reaches it.

    ``wrapped`` also looks inside a search or another wrapper, which a new learner replaces.
    """
    if isinstance(model, Pipeline):
        return [(path, model), *fronts(model.steps[-1][1], wrapped=wrapped, path=f"{path}[-1]")]
    for name in ("estimator", "regressor") * wrapped:
        if isinstance(inner := getattr(model, "__dict__", {}).get(name), Pipeline):
            return fronts(inner, wrapped=wrapped, path=f"{path}.{name}")
    return []


def _set(estimator: str, setting: Mapping[str, Any]) -> str:
    return f"{estimator}.set_params({arguments(setting)})" if setting else estimator
