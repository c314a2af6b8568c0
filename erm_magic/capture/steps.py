"""What a transformer learns from the rows that it is fitted on."""

from typing import Any, Literal

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from erm_magic.core.records.learners import parameters
from erm_magic.core.records.rows import Rows, Step

# These learn nothing from rows, or only which categories exist.
_HARMLESS = frozenset(
    {
        "Binarizer",
        "DictVectorizer",
        "FeatureHasher",
        "FunctionTransformer",
        "GaussianRandomProjection",
        "HashingVectorizer",
        "LabelBinarizer",
        "LabelEncoder",
        "MissingIndicator",
        "MultiLabelBinarizer",
        "Normalizer",
        "OneHotEncoder",
        "OrdinalEncoder",
        "PolynomialFeatures",
        "SparseRandomProjection",
    }
)
_CONTAINERS = frozenset({"ColumnTransformer", "FeatureUnion", "Pipeline"})


def step_of(transformer: Any, rows: Rows, *, given_labels: bool, cell: int) -> Step | None:
    """Return the step, named for its gravest part, or None if it can leak nothing."""
    parts = [
        p
        for p in (transformer, *_parts(transformer))
        if type(p).__name__ not in _HARMLESS | _CONTAINERS
    ]
    # A home-made step that stores nothing in fit has learned nothing.
    parts = [p for p in parts if p is not transformer or _has_learned(p)]
    if not parts:
        return None
    supervised = [part for part in parts if given_labels and _uses_labels(part)]
    name = type((supervised or parts)[0]).__name__
    return step_on(rows, name, "labels" if supervised else "inputs", cell)


def step_on(rows: Rows, name: str, learns: Literal["inputs", "labels"], cell: int) -> Step:
    """Return a step that was fitted on these rows."""
    return Step(name, learns, len(rows), cell, rows.part is not None and not rows.part.held_out)


def _parts(transformer: Any) -> list[Any]:
    """Return the estimators inside a container. Any other step's own are its tools, not steps."""
    settings = parameters(transformer)
    tools = tuple(f"{k}__" for k, v in settings.items() if type(v).__name__ not in _CONTAINERS)
    parts = (
        v for k, v in settings.items() if isinstance(v, BaseEstimator) and not k.startswith(tools)
    )
    return list(parts) if type(transformer).__name__ in _CONTAINERS else []


def _has_learned(transformer: Any) -> bool:
    return bool(vars(transformer).keys() - parameters(transformer).keys())


def _uses_labels(part: Any) -> bool:
    selects = hasattr(part, "get_support") and type(part).__name__ != "VarianceThreshold"
    return selects or bool(get_tags(part).target_tags.required)
