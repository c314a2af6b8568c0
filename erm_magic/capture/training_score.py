"""Predictions on a fit's training rows, taken without the user's model or data noticing.

What they may cost is decided by sizes and never by the clock, so a card is the same on every run.
"""

import copy
import weakref
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from erm_magic.capture.arrays import cost_of
from erm_magic.capture.purity import holds_plain_values, is_pure
from erm_magic.capture.silence import unwarned
from erm_magic.core.faults import contained
from erm_magic.core.inputs import take_rows
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import Columns, Floats, some
from erm_magic.core.records.context import PredictAgain
from erm_magic.core.records.learners import last_step, parameters
from erm_magic.core.records.rows import Positions, Rows

# A copy takes up to 16 MB, and an accuracy from 50,000 rows is within 0.005 of that on all.
_MOST_COST, _MOST_ROWS, _MOST_COPIES = 2_000_000, 50_000, 4
# A pipeline's steps cost as much to apply as to fit, so it gets a sixth of the rows, or of what is
# affordable otherwise. Text takes a tenth of a second for this many letters.
_STEPS_SHARE, _MOST_LETTERS = 6, 500_000
# A training score from fewer rows is too rough to set beside a test score.
_FEWEST_ROWS = 200
# These compare each row with the stored ones, so predicting can cost far more than fitting did.
_LAZY = (
    "sklearn.neighbors",
    "sklearn.svm._classes.SV",
    "sklearn.svm._classes.Nu",
    "sklearn.gaussian_process",
    "sklearn.kernel_ridge",
    "sklearn.impute._knn",
    "sklearn.manifold",
    "sklearn.decomposition._kernel_pca",
    "sklearn.semi_supervised._label",
)
# A cell's allowance for those, in numbers compared (about 0.1 s), and for other models, in models.
_MOST_COMPARISONS, _MOST_MODELS = 200_000_000, 60
_TREE_ENSEMBLES = ("RandomForest", "ExtraTrees", "GradientBoosting")
_ASK = "%erm_bound with --train gives it"


@dataclass(eq=False)
class Copy:
    """A private copy of training inputs, at ``positions`` when they were too large to keep."""

    X: Any
    positions: Positions


@dataclass(frozen=True, eq=False)
class TrainingOutputs:
    """Labels and predictions on training rows; ``note`` says when they are a sample."""

    y: Array
    outputs: Array
    weights: Array | None = None
    note: str | None = None


def left_out(reason: str) -> str:
    """Return the note for a training score that is left out."""
    return f"No training score: {reason}. {_ASK}."


class Copies:
    """Copies of training inputs, shared by the fits on them and gone when those are."""

    def __init__(self) -> None:
        self._copies: dict[Any, weakref.ref[Copy]] = {}

    def of(self, X: Any, rows: Rows, *, has_steps: bool) -> Copy | None:
        """Return a copy of ``X`` or of a sample of its rows, unless they are objects."""
        if hasattr(X, "columns") and any(hasattr(dtype, "fill_value") for dtype in X.dtypes):
            return None  # Taking rows from sparse columns costs more than most fits.
        key = (
            rows.in_order,
            has_steps,
            type(X),
            str(getattr(X, "dtype", "")),
            *getattr(X, "columns", ()),
        )
        if (kept := self._copies[key]() if key in self._copies else None) is None:
            positions = some(len(rows), _affordable(X, len(rows), has_steps=has_steps))
            if not holds_plain_values(taken := take_rows(X, positions)):
                return None
            self._copies.pop(key, None)
            self._copies[key] = weakref.ref(kept := Copy(taken, positions))
            for old in list(self._copies)[:-_MOST_COPIES]:
                if dropped := self._copies.pop(old)():
                    dropped.X = None
        return kept


class Allowance:
    """What one cell may still spend on training scores, so that a long loop is not slowed."""

    def __init__(self) -> None:
        self._comparisons, self._models = _MOST_COMPARISONS, _MOST_MODELS

    def predict(
        self, model: Any, method: str, kept: Copy, y: Array, weights: Array | None
    ) -> TrainingOutputs | str:
        """Return predictions on as many training rows as are affordable, or the reason for none."""
        if kept.X is None:
            return left_out("the training rows are no longer at hand")
        kinds, held = map(type, (model, *parameters(model).values())), len(kept.positions)
        lazy = any(f"{kind.__module__}.{kind.__name__}".startswith(_LAZY) for kind in kinds)
        per_row = lazy * len(y) * max(10, getattr(last_step(model), "n_features_in_", 0))
        rows = some(held, self._comparisons // max(per_row, 1))
        if len(rows) < min(held, _FEWEST_ROWS) or self._models <= 0:
            return left_out("predicting the training rows would slow this cell")
        self._comparisons, self._models = self._comparisons - per_row * len(rows), self._models - 1
        outputs = predict_unnoticed(model, method, take_rows(kept.X, rows))
        if outputs is None:
            return left_out("the model could not predict its training rows")
        at = kept.positions[rows]
        note = (
            f"The training score is from {len(at):,} of the {len(y):,} training rows, to save time."
        )
        weights = None if weights is None else weights[at]
        return TrainingOutputs(
            y[at], np.asarray(outputs), weights, note if len(at) < len(y) else None
        )


def _affordable(X: Any, n: int, *, has_steps: bool) -> int:
    """Return how many training rows to copy."""
    most = _MOST_COST * n // max(cost_of(X), 1)
    if has_steps:
        firsts = [] if getattr(X, "ndim", 1) > 1 else list(islice(X, 20))
        letters = np.mean([len(row) if isinstance(row, str) else 1 for row in firsts or [0]])
        most = min(
            most, max(n // _STEPS_SHARE, min(most // _STEPS_SHARE, int(_MOST_LETTERS / letters)))
        )
    return min(_MOST_ROWS, max(_FEWEST_ROWS, most))


def predict_unnoticed(model: Any, method: str, X: Any) -> Any:
    """Return the predictions of a twin of a pure model, or None if it fails to make any."""
    with contained(), unwarned():
        return getattr(_twin(model), method)(X)
    return None


def predicting_again(model: Any, method: str, columns: Columns | None) -> PredictAgain | None:
    """Return a way to predict other values of these columns, while the model lives and is pure."""
    if columns is None or not type(model).__weakrefoffset__:
        return None
    reference, method = weakref.ref(model), "predict_proba" if method == "scores" else method

    def again(values: Floats) -> Array | None:
        if (alive := reference()) is None or not is_pure(alive):
            return None
        outputs = predict_unnoticed(alive, method, columns.rebuilt(values))
        return None if outputs is None else np.asarray(outputs)

    return again


def _twin(model: Any) -> Any:
    """Return a copy to predict with, since predicting can change a model (a k-d tree counts calls).

    Trees and stored rows are large and only read, so they are shared.
    """
    held = getattr(step := last_step(model), "__dict__", {})
    shared = [value for value in held.values() if isinstance(value, np.ndarray)]
    shared += [held[name] for name in ("tree_", "_Booster", "_predictors") if name in held]
    if type(step).__name__.startswith(_TREE_ENSEMBLES) and "estimators_" in held:
        shared.append(held["estimators_"])
    return copy.deepcopy(model, {id(value): value for value in shared})
