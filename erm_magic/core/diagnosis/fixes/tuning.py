"""Changes that keep the user's learner: less capacity, more of it, scaling and a longer budget.

Both directions are tried whatever the terms say. They are rough, and the race soon drops the wrong
one. So the list does not depend on the scores that it is judged by.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from erm_magic.core.diagnosis.capacity import capacity_range
from erm_magic.core.diagnosis.fixes.ideas import Idea, Problem
from erm_magic.core.diagnosis.learners import final_step
from erm_magic.core.errors import InputError
from erm_magic.core.refit.boosters import ROUNDS, library_of

Params = dict[str, Any]
# Products of pairs of more columns than this outnumber the rows of most tables.
FEW_COLUMNS = 20
ROUGH_TREES = 20
_EVEN_HANDED = ("balanced_accuracy", "f1", "mcc")
_FRONT = ("degree", "n_knots", "n_components")


class _Booster(NamedTuple):
    """A library's names: the size of a tree with values to try, and what tames a tree."""

    size: str
    sizes: tuple[int, ...]
    tamed: Params
    usual_rate: float = 0.1


_LEAVES = 4, 8, 16, 64
# By size of tree. The smallest go on improving for so long only on thousands of rows.
_MOST_ROUNDS, _LONG_RUN_ROWS = (800, 400, 400, 200), 2000
_BOOSTERS = {
    "HistGradientBoosting": _Booster(
        "max_leaf_nodes", _LEAVES, {"max_features": 0.4, "min_samples_leaf": 20}
    ),
    "GradientBoosting": _Booster(
        "max_depth", (2, 3, 4, 6), {"max_features": 0.4, "subsample": 0.8, "min_samples_leaf": 10}
    ),
    "LGBM": _Booster("num_leaves", _LEAVES, {"colsample_bytree": 0.6, "min_child_samples": 20}),
    "XGB": _Booster("max_depth", (2, 3, 5, 8), {"colsample_bytree": 0.7, "subsample": 0.7}, 0.3),
    "CatBoost": _Booster("depth", (2, 4, 6), {}, 0.0),
}


def own_ideas(problem: Problem) -> Iterator[Idea]:
    """Yield the changes to the user's own learner, and to the steps before it."""
    learner = problem.stand_in.learner
    params, names = learner.get_params(), [kind.__name__ for kind in type(learner).__mro__]
    known = (f for kind, f in _TUNERS.items() if any(re.fullmatch(kind, name) for name in names))
    yield from next(known, _by_capacity)(problem, params)
    if problem.metric.base in _EVEN_HANDED and params.get("class_weight", "") is None:
        yield Idea({"class_weight": "balanced"})
    prefix, model = final_step(problem.stand_in.model)[0], problem.stand_in.model
    for name, value in model.get_params().items() if prefix else ():
        if not name.startswith(prefix) and name.endswith(_FRONT) and type(value) is int:
            # One more degree multiplies the columns, so it is tried only while they are few.
            more = value + 1 if name.endswith("degree") else 2 * value
            values = {value // 2, value - 1, value // 4} | {more * (problem.inputs.width <= 100)}
            yield from (Idea(front={name: other}) for other in sorted(values - {0}))


def rounded(value: float) -> float:
    """Return a number with one significant digit, as a person would choose it."""
    return float(f"{value:.1g}")


def scaling(problem: Problem) -> tuple[str, ...]:
    """Return the step that brings the columns to one scale, if they are not."""
    if problem.inputs.standard or problem.inputs.words != ():
        return ()
    return ("MaxAbsScaler()",) if problem.inputs.sparse else ("StandardScaler()",)


def _boosting(problem: Problem, params: Params) -> Iterator[Idea]:
    learner = problem.stand_in.learner
    names = " ".join(kind.__name__ for kind in type(learner).__mro__)
    booster = next(booster for name, booster in _BOOSTERS.items() if name in names)
    aliases = ROUNDS.get(str(library_of(learner)), ("max_iter", "n_estimators"))
    rounds = next((name for name in aliases if params.get(name)), aliases[-1])
    size = "max_depth" if booster.size == "depth" and "max_depth" in params else booster.size
    rate = "eta" if params.get("eta") else "learning_rate"
    own_rate, own_rounds = params.get(rate) or booster.usual_rate, params.get(rounds) or 100
    # The user's rate stays unless it is extreme, so that one parameter may be the whole change.
    steady = own_rate if 0.05 <= own_rate <= 0.15 else 0.1
    ladder, longest = {25, 50, 100, 200, 400, min(own_rounds, 800), 800}, _MOST_ROUNDS
    if problem.rows < _LONG_RUN_ROWS:
        longest = (longest[1], *longest[1:])
    free: Params = {}
    if size != "max_depth" and (params.get("max_depth") or 0) > 0:
        free["max_depth"] = -1 if size == "num_leaves" else None
    for value, most in zip(booster.sizes, longest, strict=False):
        steps = tuple(sorted(k for k in ladder if k <= most))
        yield Idea(free | {size: value, rate: steady}, ladder=(rounds, steps))
        if booster.tamed:
            slow = tuple(k for k in (50, 100, 200, 400, 800) if k <= 2 * most)
            yield Idea(free | {size: value, rate: 0.05} | booster.tamed, ladder=(rounds, slow))
    if own_rate and not problem.stand_in.stops:
        steps = tuple(sorted({max(1, own_rounds // 10), max(1, own_rounds // 3)}))
        yield Idea(ladder=(rounds, (*steps, *(k for k in (100, 300) if k > own_rounds))))


def _forest(problem: Problem, params: Params) -> Iterator[Idea]:
    trees = max(params["n_estimators"], 100)
    grown = {"n_estimators": trees, "max_depth": None, "max_leaf_nodes": None}
    grown |= {"min_samples_split": 2, "ccp_alpha": 0.0}
    shares = ("sqrt", 0.5) if problem.classes else (0.3, 0.6, 1.0)
    for share, leaf in product(shares[: 1 if problem.inputs.width > 500 else None], (1, 4, 15)):
        setting = grown | {"max_features": share, "min_samples_leaf": leaf}
        yield Idea(setting, rough={"n_estimators": ROUGH_TREES})


def _tree(problem: Problem, params: Params) -> Iterator[Idea]:
    grown = {"max_depth": None, "max_leaf_nodes": None}
    leaves = tuple(k for k in (1, 3, 8, 20, 50, 150) if 10 * k <= problem.rows)
    yield Idea(grown, ladder=("min_samples_leaf", leaves or (1,)))
    yield Idea(ladder=("max_depth", (2, 3, 5, 8)))


def _neighbours(problem: Problem, params: Params) -> Iterator[Idea]:
    ladder = "n_neighbors", tuple(k for k in (1, 3, 5, 10, 20, 40) if 2 * k <= problem.rows)
    scalers = [(), scaling(problem)]
    if scalers[1] and not problem.inputs.sparse:
        scalers.append(("MinMaxScaler()",))
    for steps in dict.fromkeys(scalers):
        yield Idea(steps=steps, ladder=ladder)
    yield Idea({"weights": "distance"}, steps=scalers[1], ladder=ladder)


def _kernel_machine(problem: Problem, params: Params) -> Iterator[Idea]:
    steps, inputs = scaling(problem), problem.inputs
    unit = 1.0 if problem.classes else problem.spread
    fitted = {"epsilon": rounded(0.1 * unit)} if "epsilon" in params else {}
    if params["kernel"] == "precomputed":
        yield Idea(fitted, ladder=("C", tuple(rounded(unit * c) for c in (0.1, 1, 10))))
        return
    yield Idea(steps=steps)
    usual = 1 / max(inputs.width, 1) / (1 if steps and not inputs.sparse else inputs.variance)
    # A wide kernel needs a large C, and a narrow one is slow with it and gains nothing.
    grid = {0.03: (3, 30, 300), 0.15: (1, 10, 100), 0.5: (0.5, 3, 20), 1.5: (0.5, 3, 20), 5: (1, 5)}
    for width, strengths in grid.items():
        setting = fitted | {"kernel": "rbf", "gamma": rounded(width * usual)}
        yield Idea(setting, steps=steps, ladder=("C", tuple(rounded(unit * c) for c in strengths)))
    if steps and params["kernel"] == "rbf":
        yield Idea(fitted | {"gamma": "scale"}, ladder=("C", (rounded(unit), rounded(10 * unit))))


def _linear(problem: Problem, params: Params) -> Iterator[Idea]:
    steps, longer = scaling(problem), dict(problem.longer)
    ladder = None
    if name := next((k for k in ("C", "alpha") if isinstance(params.get(k), int | float)), None):
        own, most = params[name] or 1, 2 if name == "C" else 4
        ladder = name, tuple(float(f"{own * 10.0**k:.3g}") for k in range(-3, most))
    if longer:
        yield Idea(longer)
    if steps and (ladder or longer):
        yield Idea(longer, steps=steps, ladder=ladder)
    # Unscaled, an iterative solver spends its whole budget at every value.
    if ladder and not (steps and longer):
        yield Idea(longer, ladder=ladder)
    if "eta0" in params:
        yield Idea(longer | {"learning_rate": "adaptive", "eta0": 0.01}, steps=steps)
    if problem.inputs.words == () and problem.inputs.width <= FEW_COLUMNS:
        few = ladder and (ladder[0], ladder[1][1:5])
        products = Idea(longer, steps=(*steps, "PolynomialFeatures(2)"), ladder=few)
        yield products
        if not problem.inputs.sparse:
            yield replace(products, steps=("SplineTransformer()",))


def _network(problem: Problem, params: Params) -> Iterator[Idea]:
    steps, longer = scaling(problem), dict(problem.longer)
    yield Idea(longer)
    yield Idea(longer, steps=steps)
    quick = longer | ({} if params["solver"] == "lbfgs" else {"learning_rate_init": 0.01})
    yield Idea(quick, steps=steps, ladder=("alpha", (params["alpha"], 0.1, 3.0)))
    sizes = params["hidden_layer_sizes"]
    if (sizes if isinstance(sizes, int) else max(sizes, default=0)) < 64:
        yield Idea(quick | {"hidden_layer_sizes": (100,), "alpha": 0.1}, steps=steps)


def _by_capacity(problem: Problem, params: Params) -> Iterator[Idea]:
    """Vary whichever parameter sets the capacity of a learner that is not known by name."""
    yield Idea(problem.longer)
    yield Idea(problem.longer, steps=scaling(problem))
    if "param_grid" in params or "param_distributions" in params:
        return
    with suppress(InputError):
        name, values = capacity_range(problem.stand_in.learner, columns=problem.inputs.width)
        if name is not None:
            yield Idea(problem.longer, ladder=(name, tuple(values)))


_TUNERS: dict[str, Callable[[Problem, Params], Iterator[Idea]]] = {
    "XGBRF.*": _by_capacity,
    f"({'|'.join(_BOOSTERS)})(Classifier|Regressor)": _boosting,
    "(RandomForest|ExtraTrees)(Classifier|Regressor)": _forest,
    "DecisionTree(Classifier|Regressor)": _tree,
    "KNeighbors(Classifier|Regressor)": _neighbours,
    "SV[CR]": _kernel_machine,
    "MLP(Classifier|Regressor)": _network,
    "LinearModel|LinearClassifierMixin|SGDRegressor": _linear,
}
