"""The table of exact shortcuts.

Each gives what plain refitting gives, within 1e-9, or declines. It applies to exact types only,
and only while it knows every parameter of the model: a subclass or a new option may change what
a fit means.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sklearn import ensemble
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from erm_magic.core.refit import boosters, lasso, linear, nested
from erm_magic.core.refit.job import Answers, Overrides, RefitJob, TrainingSet
from erm_magic.core.refit.scalers import only_weighs

Answerer = Callable[[Any, TrainingSet, Sequence[Overrides], str], Answers | None]


@dataclass(frozen=True)
class Shortcut:
    """Answers all values of ``varies`` from one fit, for models with no parameter but ``knows``."""

    types: tuple[type, ...]
    varies: str
    knows: str
    answer: Answerer

    def fits(self, model: Any) -> bool:
        """Say whether the model is one that the shortcut was written for."""
        known = {self.varies, *self.knows.split()}
        return type(model) in self.types and known >= model.get_params(deep=False).keys()


_TREE = """criterion max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf
    max_features max_leaf_nodes min_impurity_decrease ccp_alpha monotonic_cst class_weight
    categorical_features random_state verbose warm_start """
_BOOSTING = "loss learning_rate validation_fraction n_iter_no_change tol "

LINEAR = Shortcut(
    (LinearRegression, Ridge),
    "alpha",
    "fit_intercept copy_X max_iter tol solver positive random_state n_jobs",
    linear.alphas,
)
SHORTCUTS = (
    LINEAR,
    Shortcut(
        (Lasso, ElasticNet),
        "alpha",
        "l1_ratio fit_intercept precompute max_iter copy_X tol warm_start positive random_state "
        "selection",
        lasso.alphas,
    ),
    Shortcut(
        (KNeighborsClassifier, KNeighborsRegressor),
        "n_neighbors",
        "weights algorithm leaf_size p metric metric_params n_jobs",
        nested.neighbours,
    ),
    Shortcut(
        (
            ensemble.RandomForestClassifier,
            ensemble.RandomForestRegressor,
            ensemble.ExtraTreesClassifier,
            ensemble.ExtraTreesRegressor,
        ),
        "n_estimators",
        _TREE + "bootstrap oob_score n_jobs max_samples",
        nested.forest,
    ),
    Shortcut(
        (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
        "n_estimators",
        _TREE + _BOOSTING + "subsample init alpha",
        nested.boosting,
    ),
    Shortcut(
        (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
        "max_iter",
        _TREE + _BOOSTING + "quantile l2_regularization max_bins interaction_cst "
        "early_stopping scoring",
        nested.boosting,
    ),
)


def find_shortcut(model: Any, settings: Sequence[Overrides]) -> Answerer | None:
    """Return the function that answers all these settings from one fit, if there is one."""
    varied = {name for setting in settings for name in setting}
    if LINEAR.fits(model) and not varied:
        return LINEAR.answer
    if len(settings) < 2 or not all(settings):
        return None
    if is_plain_pipeline(model) and varied == {f"{model.steps[0][0]}__degree"}:
        # Scaling acts on each column alone, so it keeps the columns nested.
        first, *between, last = (step for _, step in model.steps)
        scaled = all(type(step) is StandardScaler for step in between)
        nests = type(first) is PolynomialFeatures and scaled and LINEAR.fits(last)
        return linear.degrees if nests else None
    if boosters.nests(model, varied):
        return boosters.rounds
    return next((s.answer for s in SHORTCUTS if varied == {s.varies} and s.fits(model)), None)


def as_linear(job: RefitJob) -> tuple[RefitJob, Any] | None:
    """Return the job of a linear model alone and its scaler or None, if it is no more than that."""
    prefix, rest, settings = split_pipeline(job.model, job.settings)
    if not job.shortens or find_shortcut(rest, settings) is not LINEAR.answer:
        return None
    if prefix is not None and not (len(prefix) == 1 and only_weighs(prefix[0], rest)):
        return None
    return replace(job, model=rest, settings=settings), prefix and prefix[0]


def is_plain_pipeline(model: Any) -> bool:
    """Say whether the model is a pipeline whose first steps can be fitted on their own."""
    return type(model) is Pipeline and len(model) > 1


def split_pipeline(
    model: Any, settings: Sequence[Overrides]
) -> tuple[Any, Any, Sequence[Overrides]]:
    """Return the first steps that no setting touches (or None), the rest, and its settings."""
    if not is_plain_pipeline(model):
        return None, model, settings
    names = [name for name, _ in model.steps]
    touched = {key.partition("__")[0] for setting in settings for key in setting}
    cut = min((names.index(n) if n in names else 0 for n in touched), default=len(names) - 1)
    if cut == 0:
        return None, model, settings
    if cut < len(names) - 1 or any(names[-1] in setting for setting in settings):
        return model[:cut], model[cut:], settings
    inner = [{key.partition("__")[2]: value for key, value in s.items()} for s in settings]
    return model[:cut], model[-1], inner
