"""Every number of rounds of XGBoost, LightGBM and CatBoost from one fit.

The libraries are optional, so their estimators are known by name. Their options are open-ended,
so the ones that make early trees depend on later ones are listed, and not the harmless ones.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from erm_magic.core.refit.job import Answers, Overrides, TrainingSet, configured
from erm_magic.core.refit.nested import as_output, counts

Stages = Callable[[Any, Any, Sequence[int], str], Iterator[NDArray[Any]]]

# Each library's names for the number of rounds. LightGBM prefers any of the others to the last.
ROUNDS = {
    "xgboost": ("n_estimators",),
    "lightgbm": (
        *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round"),
        *("num_rounds", "nrounds", "num_boost_round", "max_iter", "n_estimators"),
    ),
    "catboost": ("num_trees", "num_boost_round", "n_estimators", "iterations"),
}
_ESTIMATORS = {"xgboost": "XGB", "lightgbm": "LGBM", "catboost": "CatBoost"}
_REWEIGHING = (
    *("callbacks", "rate_drop", "one_drop", "process_type"),
    *("model_shrink_rate", "langevin", "posterior_sampling", "monotone_constraints"),
)
_KINDS, _ADDITIVE = ("booster", "boosting_type", "boosting", "boost"), ("gbtree", "gbdt", "Plain")
# Below this many rounds CatBoost chooses other defaults, so each side needs a fit of its own.
_CATBOOST_SHORT = 200


def library_of(model: Any) -> str | None:
    """Return the library whose own classifier or regressor this is, and no subclass of one."""
    library = type(model).__module__.partition(".")[0]
    names = (f"{_ESTIMATORS.get(library)}{kind}" for kind in ("Classifier", "Regressor"))
    return library if type(model).__name__ in names else None


def nests(model: Any, varied: set[str]) -> bool:
    """Say whether only the rounds vary, and a shorter fit is the beginning of a longer one."""
    if (library := library_of(model)) is None or len(varied) != 1:
        return False
    params, names = model.get_params(), ROUNDS[library]
    rivals = [name for name in names if name not in varied and params.get(name) is not None]
    if not varied <= set(names) or (rivals and (library, rivals) != ("lightgbm", [names[-1]])):
        return False
    # Without a learning rate, CatBoost derives one from the number of rounds.
    if library == "catboost" and not {"learning_rate", "eta"} & params.keys():
        return False
    additive = all(params.get(name) in (None, *_ADDITIVE) for name in _KINDS)
    return additive and not any(params.get(name) for name in _REWEIGHING)


def rounds(
    model: Any, sample: TrainingSet, settings: Sequence[Overrides], method: str
) -> Answers | None:
    """Answer every number of rounds from the longest fit."""
    wanted, library = counts(settings), str(library_of(model))
    if not wanted or method not in ("predict", "predict_proba") or np.ndim(sample.y) > 1:
        return None
    sides: dict[bool, dict[int, int]] = {}
    for j, count in wanted.items():
        sides.setdefault(library == "catboost" and count < _CATBOOST_SHORT, {})[count] = j
    found: list[dict[int, NDArray[Any]]] = [{} for _ in sample.scored]
    for side in sides.values():
        fitted, ends = configured(model, settings[side[max(side)]]), sorted(side)
        fitted.fit(sample.X, sample.y)
        for outputs, part in zip(found, sample.scored, strict=True):
            outputs |= zip(ends, _STAGES[library](fitted, part, ends, method), strict=True)
    return list(wanted), [np.stack([outputs[k] for k in wanted.values()]) for outputs in found]


def _xgboost(fitted: Any, X: Any, ends: Sequence[int], method: str) -> Iterator[NDArray[Any]]:
    """Each stretch of trees starts from the margins of the last, so sums round as in one go."""
    margins = None
    for stretch in pairwise([0, *ends]):
        yield getattr(fitted, method)(X, base_margin=margins, iteration_range=stretch)
        if stretch[1] < ends[-1]:
            margins = fitted.predict(
                X, output_margin=True, base_margin=margins, iteration_range=stretch
            )


def _lightgbm(fitted: Any, X: Any, ends: Sequence[int], method: str) -> Iterator[NDArray[Any]]:
    """Add up stretches of trees, where the objective's link is one of the usual three."""
    classes, booster = getattr(fitted, "classes_", None), fitted.booster_
    objective = booster.model_to_string(1).partition("objective=")[2].partition("\n")[0]
    if objective not in ("regression", "binary sigmoid:1") and "multiclass " not in objective:
        yield from (getattr(fitted, method)(X, num_iteration=end) for end in ends)
        return
    total: Any = 0.0
    for start, end in pairwise([0, *ends]):
        # It stops adding trees when no split is left.
        if start < booster.current_iteration():
            options = {"start_iteration": start, "num_iteration": end - start}
            total = total + fitted.predict(X, raw_score=True, **options)
        if classes is None:
            yield total
        else:
            chances = softmax(total, 1) if total.ndim > 1 else np.c_[1 - expit(total), expit(total)]
            yield as_output(chances, classes, method)


def _catboost(fitted: Any, X: Any, ends: Sequence[int], method: str) -> Iterator[NDArray[Any]]:
    return (getattr(fitted, method)(X, ntree_end=end) for end in ends)


_STAGES: dict[str, Stages] = {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}
