"""What a transformer learns from the rows that it is fitted on."""

from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, get_tags

from erm_magic.capture import facts
from erm_magic.capture.adapters import is_stock
from erm_magic.capture.arrays import rows_in
from erm_magic.capture.lineage import Lineage
from erm_magic.capture.memory import PerFit
from erm_magic.core.records.fingerprints import Hashes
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


class Steps:
    """Remembers what each fitted step has seen, and follows rows through it."""

    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self._steps: PerFit[tuple[Step, Hashes]] = PerFit()

    def drop(self, step: Any) -> None:
        """Forget a step that is about to be fitted again."""
        self._steps.drop(step)

    def transformed(self, fact: facts.Transformed, cell: int) -> None:
        """Remember the rows that a step was fitted on, and what it made of rows."""
        source, owner, output = fact.source, fact.step, fact.output
        if source is None or len(source.rows) < 2:
            return
        rows, step = source.rows, self._steps.get(owner)
        if fact.resamples:
            made = Step(type(owner).__name__, "rows", rows_in(output), cell)
            self.lineage.add_resampled(rows, source.table, output, made)
            return
        if isinstance(owner, str):
            step = _step_on(rows, owner, "inputs", cell), rows.values
        elif fact.fitted and (
            new := _step_of(owner, rows, given_labels=fact.given_labels, cell=cell)
        ):
            self._steps.put(owner, step := (new, rows.values))
            # People often pick a selector's columns themselves, and never call its transform.
            if (
                output is None
                and source.table is not None
                and is_stock(owner)
                and hasattr(owner, "get_support")
            ):
                output = _safe_indexing(source.table, np.flatnonzero(owner.get_support()), axis=1)
        if rows_in(output):
            self.lineage.add_output(rows, source.table, output, step)


def _step_of(transformer: Any, rows: Rows, *, given_labels: bool, cell: int) -> Step | None:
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
    return _step_on(rows, name, "labels" if supervised else "inputs", cell)


def _step_on(rows: Rows, name: str, learns: Literal["inputs", "labels"], cell: int) -> Step:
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
