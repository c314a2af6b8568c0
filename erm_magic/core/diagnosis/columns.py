"""What a pipeline's first steps read of X, and what they hand to the learner."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from erm_magic.core.diagnosis.data import Data
from erm_magic.core.diagnosis.encoding import columns_of
from erm_magic.core.diagnosis.learners import steps_before
from erm_magic.core.inputs import kept_random_state, take_rows
from erm_magic.core.metrics.arrays import is_binary
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit.fitting import transformed
from erm_magic.core.refit.job import TrainingSet
from erm_magic.core.refit.quiet import caught_warnings

_PROBE_ROWS = 300
# Each column is probed on its own, which a wider table would make slow.
_MOST_COLUMNS = 200
# Within these spreads, and this near to zero, columns suit distances and gradient steps.
_STANDARD = 0.2, 3.0


@dataclass(frozen=True)
class LearnerInputs:
    """The table that reaches the learner.

    ``words`` lists its columns that hold no numbers, and is None if it is no table at all.
    ``standard`` says that it needs no scaling, and ``variance`` is that of all its cells.
    """

    width: int = 0
    words: tuple[str | int, ...] | None = None
    sparse: bool = False
    gaps: bool = False
    standard: bool = False
    variance: float = 1.0


def used_columns(model: Any, data: Data) -> Any:
    """Return X without the columns that the model's first steps drop.

    A column is dropped if moving its values to other rows changes nothing that the steps hand on.
    That also sees through a function of the user's. A selector's choice is the model's own work.
    """
    steps = list(takewhile(lambda step: not hasattr(step, "get_support"), steps_before(model)))
    frame = nw.from_native(data.X, eager_only=True, pass_through=True)
    shape: Any = data.X.shape if isinstance(frame, nw.DataFrame | np.ndarray) else ()
    if not steps or len(shape) != 2 or not 1 < shape[1] <= _MOST_COLUMNS:
        return data.X
    # Steps that fail here fail in every refit too, which reports it.
    with suppress(Exception):
        rows = _probe_rows(data)
        X = take_rows(data.X, rows)
        parts = [take_rows(X, np.arange(len(rows))), *(_moved(X, j) for j in range(shape[1]))]
        base, *others = map(hash_rows, _through(steps, data, rows, parts))
        used = [j for j, other in enumerate(others) if not np.array_equal(base, other)]
        if 0 < len(used) < shape[1]:
            return data.X[:, used] if frame is data.X else frame[:, used].to_native()
    return data.X


def learner_inputs(steps: list[Any], data: Data) -> LearnerInputs:
    """Return what these first steps make of the data."""
    with suppress(Exception):
        rows = _probe_rows(data)
        (table,) = _through(steps, data, rows, [take_rows(data.X, rows)])
        if sparse.issparse(table):
            cells, standard = table.data, abs(table).max() <= _STANDARD[1]
            variance = float(cells @ cells / np.prod(table.shape))
            return LearnerInputs(
                table.shape[1], (), True, bool(np.isnan(cells).any()), standard, variance
            )
        if np.ndim(table) == 2:
            return _described(table)
    return LearnerInputs()


def _described(table: Any) -> LearnerInputs:
    names, numbers, words = list(getattr(table, "columns", ())), [], []
    named = bool(names) and all(type(name) is str for name in names)
    for j, column in enumerate(columns_of(table)):
        try:
            numbers.append(column.astype(float))
        except (TypeError, ValueError):
            words.append(names[j] if named else j)
    # A flag is as large as it should be.
    wide = [c for c in numbers if not is_binary(c[np.isfinite(c)])]
    least, most = _STANDARD
    standard = all(least <= np.nanstd(c) <= most and abs(np.nanmean(c)) <= most for c in wide)
    gaps, variance = bool(np.isnan(np.array(numbers)).any()), float(np.nanvar(numbers or 0)) or 1.0
    return LearnerInputs(len(numbers) + len(words), tuple(words), False, gaps, standard, variance)


def _probe_rows(data: Data) -> Positions:
    """Return some rows, with every class, and a gap and two values of each column that has them."""
    rows = [np.linspace(0, data.size - 1, min(data.size, _PROBE_ROWS)).astype(np.intp)]
    if data.strata is not None:
        rows += [np.flatnonzero(data.strata == k)[:5] for k in np.unique(data.strata)]
    if not sparse.issparse(data.X) and np.ndim(data.X) == 2 and len(data.X) > _PROBE_ROWS:
        for column in columns_of(data.X):
            with suppress(TypeError):  # pandas' NA is neither equal nor unequal.
                rows += [np.array([np.argmax(column != column[0]), np.argmax(column != column)])]
    return np.unique(np.concatenate(rows))


def _moved(X: Any, j: int) -> Any:
    """Return a copy of the rows in which each has the next one's value in column j."""
    order = np.roll(np.arange(len(X)), 1)
    if isinstance(X, np.ndarray):
        copy = X.copy()
        copy[:, j] = X[order, j]
        return copy
    frame = nw.from_native(X, eager_only=True)
    return frame.with_columns(frame[order.tolist(), j]).to_native()


def _through(steps: list[Any], data: Data, rows: Positions, parts: list[Any]) -> list[Any]:
    """Return the parts as the steps hand them on, when fitted on these rows."""
    if not steps:
        return parts
    sample = TrainingSet(take_rows(data.X, rows), None if data.y is None else data.y[rows], parts)
    with caught_warnings(), kept_random_state():
        front = Pipeline([(str(i), step) for i, step in enumerate(steps)])
        return list(transformed(front, sample, 0).scored)
