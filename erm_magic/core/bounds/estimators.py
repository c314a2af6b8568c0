"""Which estimators and which preprocessing a certificate covers.

Types are matched exactly, since a subclass may predict in some other way.
"""

from typing import Any, Literal

import numpy as np
from sklearn import preprocessing as maps
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from erm_magic.core.errors import InputError

Shape = Literal["linear", "tree", "forest"]
HOLD_OUT = "Score it on held-out rows instead, which is usually tighter too."
_SHAPES: dict[str, Shape] = {
    "LinearDiscriminantAnalysis": "linear",
    "LinearSVC": "linear",
    "LogisticRegression": "linear",
    "LogisticRegressionCV": "linear",
    "Perceptron": "linear",
    "RidgeClassifier": "linear",
    "RidgeClassifierCV": "linear",
    "SGDClassifier": "linear",
    "DecisionTreeClassifier": "tree",
    "ExtraTreeClassifier": "tree",
    "ExtraTreesClassifier": "forest",
    "RandomForestClassifier": "forest",
}
_FIXED = (maps.Binarizer, maps.Normalizer, maps.PolynomialFeatures)
_AFFINE = (maps.MaxAbsScaler, maps.MinMaxScaler, maps.RobustScaler, maps.StandardScaler)
_MONOTONE = (maps.PowerTransformer, maps.QuantileTransformer)


def take_apart(model: Any) -> tuple[Shape, list[Any], Any]:
    """Return the model's kind, its preprocessing steps and its classifier, or refuse it."""
    *steps, final = _flattened(model) or [None]
    name = type(final).__name__
    if hasattr(final, "cv_results_"):
        raise InputError(
            f"No certificate covers a {name} as a whole. Pass its best_estimator_, "
            "and count the settings tried, as in n_models=20."
        )
    shape = _SHAPES.get(name)
    if name in ("SVC", "NuSVC") and final.kernel == "linear" and not final.break_ties:
        shape = "linear"
    if shape is None or not type(final).__module__.startswith("sklearn."):
        raise InputError(
            f"No certificate covers {name}: only scikit-learn's linear classifiers, decision "
            f"trees and random forests have one. {HOLD_OUT}"
        )
    if np.any(getattr(final, "is_categorical_", False)):
        raise InputError(f"No certificate covers splits on categorical_features. {HOLD_OUT}")
    fitted = False
    for step in steps:
        # After a fitted scaler, even a fixed map gives features that depend on the rows.
        if not (_scales(step, shape) or (_is_fixed(step) and not fitted)):
            order = " after a fitted scaler" * _is_fixed(step)
            raise InputError(
                f"No certificate survives {type(step).__name__}{order}: it can choose the class "
                f"of models from the rows. {HOLD_OUT}"
            )
        fitted = fitted or not _is_fixed(step)
    return shape, steps, final


def _flattened(model: Any) -> list[Any]:
    if type(model) is Pipeline:
        return [inner for _, step in model.steps for inner in _flattened(step)]
    return [] if model is None or isinstance(model, str) else [model]


def _is_fixed(step: Any) -> bool:
    if type(step) is maps.FunctionTransformer:
        # Any other function might take statistics of the rows that it is given.
        return step.func is None or (isinstance(step.func, np.ufunc) and not step.kw_args)
    return type(step) in _FIXED


def _scales(step: Any, shape: Shape) -> bool:
    """Whether the step maps each column by itself, in a way that the class absorbs."""
    if type(step) is ColumnTransformer:
        parts = [step.remainder, *(part for _, part, _ in step.transformers)]
        named = not any(callable(columns) for *_, columns in step.transformers)
        return named and all(_scales(s, shape) for part in parts for s in _flattened(part))
    # A forest's thresholds lie midway between rows, and only an affine map keeps them there.
    affine = type(step) in _AFFINE and not getattr(step, "clip", False)
    return affine or (shape == "tree" and type(step) in _AFFINE + _MONOTONE)
