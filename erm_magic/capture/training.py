"""Predictions on a fit's training rows, taken without the user's model or data noticing."""

import copy
import io
import sys
import time
import warnings
import weakref
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from erm_magic.capture.calls import is_estimator, is_home_made
from erm_magic.core.inputs import count_rows, kept_random_state, take_rows
from erm_magic.core.records.events import Fit
from erm_magic.core.records.learners import last_step
from erm_magic.core.records.rows import Rows

_MOST_CELLS = 4_000_000
_MOST_ROWS = 200_000
_MOST_COPIES = 8
_FEWEST_ROWS = 200
_SMALL = 2000
# What predicting may cost: a fraction of the user's own time, but never less than a blink.
_SHARE, _BLINK, _BLINK_IF_SMALL = 0.08, 0.25, 1.0
_NOT_USED_TO_PREDICT = ("scoring", "score_func", "cv", "refit", "objective", "eval_metric")
_TREE_ENSEMBLES = ("RandomForest", "ExtraTrees", "GradientBoosting")
_NOT_PLAIN = ("layers", "layer", "forward_layer", "function", "stateful")


@dataclass(eq=False)
class Copy:
    """A private copy of training inputs, at ``positions`` when they were too large to keep."""

    X: Any
    positions: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Trained:
    """Labels and predictions on training rows; ``note`` says when they are a sample."""

    y: NDArray[Any]
    outputs: NDArray[Any]
    weights: NDArray[Any] | None = None
    note: str | None = None


@dataclass(eq=False)
class Fitted:
    """A fit, with what is needed to predict on its training rows while the model lives."""

    fit: Fit
    y: NDArray[Any]
    weights: NDArray[Any] | None
    copy: Copy | None
    seconds: float
    trained: dict[tuple[str, int], Trained | str] = field(default_factory=dict)


class Copies:
    """Copies of training inputs, shared by the fits on them and gone when those are."""

    def __init__(self) -> None:
        self._copies: weakref.WeakValueDictionary[Any, Copy] = weakref.WeakValueDictionary()

    def of(self, X: Any, rows: Rows) -> Copy:
        """Return a copy of ``X``, or of a sample of its rows."""
        layout = [str(getattr(X, name, "")) for name in ("dtype", "columns")]
        key = rows.in_order, type(X), *layout
        if (kept := self._copies.get(key)) is None:
            n = len(rows)
            cells = X.nnz if sparse.issparse(X) else np.prod(getattr(X, "shape", n))
            most = min(_MOST_ROWS, max(_FEWEST_ROWS, int(_MOST_CELLS * n / max(cells, 1))))
            positions = _some(n, most)
            kept = self._copies[key] = Copy(take_rows(X, positions), positions)
            for old in list(self._copies)[:-_MOST_COPIES]:
                self._copies.pop(old, Copy(None, positions)).X = None
        return kept


def predicts_quietly(model: Any, settings: dict[str, Any]) -> bool:
    """Whether predicting runs library code only. The user's own may do anything at all."""
    parts = (value for name, value in settings.items() if not name.endswith(_NOT_USED_TO_PREDICT))
    return is_estimator(type(model)) and not any(map(is_home_made, (model, *parts)))


def predict_training(
    model: Any, method: str, fitted: Fitted, *, seconds_per_row: float
) -> Trained | str:
    """Return predictions on as many training rows as are affordable, or the reason for none."""
    if fitted.copy is None or fitted.copy.X is None:
        return "the training rows are no longer at hand"
    n, kept = len(fitted.y), count_rows(fitted.copy.X)
    budget = max(_BLINK_IF_SMALL if n <= _SMALL else _BLINK, _SHARE * fitted.seconds)
    rows = _some(kept, int(budget / max(seconds_per_row, 1e-9)))
    if len(rows) < min(kept, _FEWEST_ROWS):
        return "predicting the training rows would be slow"
    outputs = predict_unnoticed(model, method, take_rows(fitted.copy.X, rows))
    if outputs is None:
        return "the model could not predict its training rows"
    at = fitted.copy.positions[rows]
    note = f"The training score is from {len(at):,} of the {n:,} training rows, to save time."
    weights = None if fitted.weights is None else fitted.weights[at]
    return Trained(fitted.y[at], np.asarray(outputs), weights, note if len(at) < n else None)


def predict_unnoticed(model: Any, method: str, X: Any) -> Any:
    """Return a twin's predictions, made in silence, or None if it fails to make any."""
    sink, unheard = io.StringIO(), warnings.catch_warnings(action="ignore")
    with (
        kept_random_state(),
        unheard,
        redirect_stdout(sink),
        redirect_stderr(sink),
        suppress(Exception),
    ):
        return getattr(_twin(model), method)(X)
    return None


def run_network(model: Any, X: Any) -> Any:
    """Return a Keras model's outputs on a small table, or None if that could run the user's code.

    Calling the model leaves it as it is, whereas its ``predict`` stores a compiled function.
    """
    layers = getattr(model, "layers", None)
    if not layers or any(is_home_made(part) for part in (model, *layers)):
        return None
    # Nested models and lambdas may hide such code, and a stateful layer remembers each call.
    if any(getattr(layer, name, None) for layer in layers for name in _NOT_PLAIN):
        return None
    with kept_random_state(), warnings.catch_warnings(action="ignore"), suppress(Exception):
        if np.size(X) <= _MOST_CELLS and len(X) <= 10 * _SMALL:
            outputs = model(np.asarray(X, "float32"), training=False)
            return sys.modules["keras"].ops.convert_to_numpy(outputs)
    return None


class Stopwatch:
    """Seconds of work since its start. Waiting for a busy machine does not count."""

    def __init__(self) -> None:
        self._start = time.perf_counter(), time.process_time()

    @property
    def seconds(self) -> float:
        """The time so far."""
        return min(time.perf_counter() - self._start[0], time.process_time() - self._start[1])


class Allowance:
    """The time that one cell may spend on training scores, so that a long loop is not slowed."""

    def __init__(self) -> None:
        self._cell, self.spent = Stopwatch(), 0.0

    @property
    def used_up(self) -> bool:
        """Whether further training scores must be left out."""
        return self.spent > max(_BLINK_IF_SMALL, _SHARE * self._cell.seconds)


def _some(n: int, most: int) -> NDArray[np.intp]:
    if n <= most:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def _twin(model: Any) -> Any:
    """Return a copy to predict with, since predicting can change a model (a k-d tree counts calls).

    Trees are large and only read, so they are shared.
    """
    step = last_step(model)
    shares = type(step).__name__.startswith(_TREE_ENSEMBLES) and hasattr(step, "estimators_")
    return copy.deepcopy(model, {id(step.estimators_): step.estimators_} if shares else {})
