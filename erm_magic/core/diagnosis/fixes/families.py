"""Other learners to put in the place of the user's, behind the same first steps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sklearn.linear_model import LogisticRegression

from erm_magic.core.diagnosis.fixes.ideas import Idea, Problem
from erm_magic.core.diagnosis.fixes.tuning import FEW_COLUMNS, ROUGH_TREES, rounded

# A kernel machine's time grows with the square of the rows.
_KERNEL_ROWS = 8000
# Boosting grows a tree per class in every round, and bins every column.
_BOOSTED_CLASSES, _BOOSTED_COLUMNS = 5, 500
_MOST_CATEGORIES = 30
# On large data, each tree of a forest draws so many rows, which loses little and saves most time.
_TREE_ROWS = 7000
# From scikit-learn 1.10, the penalty is given as alpha = 1 / C.
_PENALTIES = (
    ("alpha", (0.3, 3.0, 30.0))
    if hasattr(LogisticRegression(), "alpha")
    else ("C", (0.03, 0.3, 3.0))
)


def other_families(problem: Problem) -> Iterator[Idea]:
    """Yield scikit-learn's usual learners, each with the steps that it needs on these inputs."""
    inputs, learner = problem.inputs, problem.stand_in.learner
    if inputs.words is None:
        return
    encoding: tuple[str, ...] = ()
    if inputs.words:
        options = f"handle_unknown='ignore', max_categories={_MOST_CATEGORIES}, sparse_output=False"
        columns = f"(OneHotEncoder({options}), {list(inputs.words)!r})"
        encoding = (f"make_column_transformer({columns}, remainder='passthrough')",)
    balanced = learner.get_params().get("class_weight") == "balanced"
    balanced = balanced or problem.metric.base == "balanced_accuracy"
    weights = {"class_weight": "balanced"} if balanced and problem.classes else {}
    for idea in (*_trees(problem), *_smooth(problem)):
        if idea.family != type(learner).__name__:
            steps, setting = encoding + idea.steps, {**idea.setting, **weights}
            yield replace(idea, steps=steps, setting=setting, front=problem.dense)


def _trees(problem: Problem) -> Iterator[Idea]:
    kind, inputs = "Classifier" if problem.classes else "Regressor", problem.inputs
    rough, is_sparse = {"n_estimators": ROUGH_TREES}, inputs.sparse and not problem.dense
    third: dict[str, Any] = {"max_features": 0.3} if inputs.width > 3 else {}
    wide = {"max_features": "sqrt"} if inputs.width > 100 and not problem.classes else {}
    if problem.rows > 2 * _TREE_ROWS:
        third["max_samples"] = rounded(_TREE_ROWS / problem.rows)
    yield Idea(wide, f"ExtraTrees{kind}", rough=rough)
    yield Idea(third | wide | {"min_samples_leaf": 3}, f"RandomForest{kind}", rough=rough)
    if not problem.classes:
        yield Idea(wide | {"min_samples_leaf": 4}, f"ExtraTrees{kind}", rough=rough)
    boosts = problem.classes <= _BOOSTED_CLASSES and inputs.width <= _BOOSTED_COLUMNS
    if boosts and problem.outputs == 1 and not is_sparse:
        loss = {"loss": "absolute_error"} if problem.metric.base == "mae" else {}
        family = f"HistGradientBoosting{kind}"
        yield Idea(loss | {"max_depth": 3}, family, ladder=("max_iter", (25, 50, 100, 200, 400)))
        yield Idea(loss, family, ladder=("max_iter", (25, 50, 100)))


def _smooth(problem: Problem) -> Iterator[Idea]:
    inputs, is_sparse = problem.inputs, problem.inputs.sparse and not problem.dense
    filled = ("SimpleImputer()",) * inputs.gaps
    scaled = filled + ("MaxAbsScaler()" if is_sparse else "StandardScaler()",) * (
        not inputs.standard
    )
    if problem.classes:
        linear = Idea({"max_iter": 1000}, "LogisticRegression", ladder=_PENALTIES)
    else:
        linear = Idea({"alphas": (0.01, 0.1, 1, 10, 100, 1000)}, "RidgeCV")
    yield replace(linear, steps=scaled)
    if not problem.classes and problem.outputs == 1 and 3 < inputs.width <= _BOOSTED_COLUMNS:
        yield Idea({}, "LassoCV", scaled)
    if inputs.width <= FEW_COLUMNS and not (inputs.words or is_sparse):
        yield replace(linear, steps=(*scaled, "PolynomialFeatures(2)"))
        yield replace(linear, steps=(*filled, "SplineTransformer()"))
    if problem.rows <= _KERNEL_ROWS and problem.outputs == 1:
        family = "SVC" if problem.classes else "SVR"
        for steps in dict.fromkeys(
            [scaled, (*filled, "MinMaxScaler()") if not is_sparse else scaled]
        ):
            yield from (Idea({"C": strength}, family, steps) for strength in (1, 10))
