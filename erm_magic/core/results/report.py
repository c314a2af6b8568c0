"""The one result that every entry point returns."""

import math
from dataclasses import asdict, dataclass, fields
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from erm_magic.core.results.bounds import Comparison, Plan, Selection, Theory
from erm_magic.core.results.diagnosis import BiasVariance, Curve, Decomposition
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.lesson import Lesson
from erm_magic.core.results.run import TrainingRun
from erm_magic.core.results.summary import Summary
from erm_magic.core.results.sweep import Sweep

FORMAT = 1
METADATA_KEY = "erm_magic"
# A browser rounds larger integers when it saves the notebook, so they are stored as digits.
_LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True, repr=False)
class Report:
    """What was found. It shows as a card in a notebook, and prints as the same text.

    A ``brief`` card is one that nobody asked for, and so folds all that it can. A card with
    findings knows its ``cell``, so that it names only other ones.
    """

    evaluations: tuple[Evaluation, ...] = ()
    comparison: Comparison | None = None
    selection: Selection | None = None
    theory: Theory | None = None
    plan: Plan | None = None
    sweep: Sweep | None = None
    decomposition: Decomposition | None = None
    curve: Curve | None = None
    bias_variance: BiasVariance | None = None
    lesson: Lesson | None = None
    run: TrainingRun | None = None
    findings: tuple[Finding, ...] = ()
    summary: Summary | None = None
    brief: bool = False
    cell: int | None = None

    def __post_init__(self) -> None:
        for evaluation in self.evaluations:
            evaluation.check()

    @property
    def parts(self) -> list[str]:
        """The names of the fields that hold something, in the card's order."""
        names = (field.name for field in fields(self) if field.name not in ("brief", "cell"))
        return [name for name in names if getattr(self, name)]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as strict JSON data, which holds no rows of the user's."""
        saved = {name: part for name, part in asdict(self).items() if part is not None}
        return {"format": FORMAT, **_strict(saved)}

    def to_frame(self) -> Any:
        """Return the report's main table as a pandas DataFrame.

        That is the table of the first part that has one (a sweep's runs, a curve's points),
        or else one row per evaluation.
        """
        import pandas as pd

        for name in self.parts:
            rows: list[Any] = getattr(getattr(self, name), "to_rows", list)()
            if rows:
                return pd.DataFrame(rows)
        return pd.json_normalize([asdict(e) for e in self.evaluations], sep="_")

    def plot(self, ax: Any = None) -> Any:
        """Draw the report's main picture on ``ax``, or on a new pyplot figure; return the axes."""
        return _views().plot(self, ax)

    def __repr__(self) -> str:
        return str(_views().as_text(self))

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, Any]]:
        return _views().as_bundle(self), {METADATA_KEY: self.to_dict()}


def _views() -> ModuleType:
    """Return the views. This is the one seam through which the headless core reaches them."""
    return import_module("erm_magic.views")


def _strict(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    match value:
        case dict():
            return {key: _strict(item) for key, item in value.items()}
        case list() | tuple():
            return [_strict(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case int() if abs(value) > _LARGEST_EXACT_INTEGER:
            return str(value)
    return value
