"""Least squares and ridge from sums of products: any rows, any size, any alpha or degree."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from erm_magic.core.records.columns import Floats
from erm_magic.core.refit.job import (
    Answers,
    GridIndex,
    Overrides,
    RefitJob,
    SeededSplit,
    TrainingSet,
    as_matrix,
    configured,
)
from erm_magic.core.refit.scalers import squared_scales

# Rounding error is about 1e-16 times the condition number, so this keeps it well under 1e-9.
_WORST_CONDITION = 1e5
_WIDEST = 500
_CHUNK_CELLS = 250_000


def penalties(model: Any, settings: Sequence[Overrides]) -> Floats | None:
    """Return each setting's alpha, if the model solves its normal equations exactly."""
    alphas = [setting.get("alpha", getattr(model, "alpha", 0.0)) for setting in settings]
    direct = getattr(model, "solver", "auto") in ("auto", "cholesky", "svd") and not model.positive
    valid = all(isinstance(alpha, Real) and 0 <= float(alpha) < np.inf for alpha in alphas)
    return np.array(alphas, float) if direct and valid else None


def many_samples(
    job: RefitJob, splits: Sequence[SeededSplit], scaler: Any = None
) -> Iterator[tuple[list[GridIndex], Answers]]:
    """Answer every split and size at once; yield places in the grid, and their answers.

    The places of one yield predict the same rows. A ``scaler`` comes before the model.
    """
    alphas, system = penalties(job.model, job.settings), System.of(job.model, job.X, job.y)
    if alphas is None or system is None:
        return
    Z, resampled = system.table, all(split.test is splits[0].test for split in splits)
    if resampled and tuple(job.sizes) == (None,) and not job.on_train and len(splits) > Z.shape[1]:
        grams, samples = _weighted_grams(Z, splits), (split.train for split in splits)
        scales = squared_scales(scaler, grams, system.X, samples)
        coefficients, exact = system.solve(grams, alphas, scales)
        places = [(i, 0, j) for i, j in np.argwhere(exact).tolist()]
        yield places, system.answer(coefficients, exact, [Z.take(splits[0].test, axis=0)])
        return
    rows = np.empty((max(len(split.train) + len(split.test) for split in splits), Z.shape[1]))
    for i, split in enumerate(splits):
        # The indexes have been checked, and in its default mode take fills a new array first.
        train = Z.take(split.train, 0, rows[: len(split.train)], "wrap")
        test = Z.take(split.test, 0, rows[len(train) :][: len(split.test)], "wrap")
        ends = [len(train[:size]) for size in job.sizes]
        blocks = [train[start:end] for start, end in pairwise([0, *ends])]
        grams = np.cumsum([block.T @ block for block in blocks], axis=0)
        scales = squared_scales(scaler, grams, system.X, (split.train[:end] for end in ends))
        coefficients, exact = system.solve(grams, alphas, scales)
        _, outputs = system.answer(coefficients, exact, [test, train][: 1 + job.on_train])
        starts = np.append(0, exact.sum(axis=1).cumsum()).tolist()
        for k, end in enumerate(ends):
            kept, own = exact[k].nonzero()[0].tolist(), slice(starts[k], starts[k + 1])
            stacks = [stack[own, :last] for stack, last in zip(outputs, (None, end), strict=False)]
            yield [(i, k, j) for j in kept], (kept, stacks)


def alphas(
    model: Any, sample: TrainingSet, settings: Sequence[Overrides], _: str
) -> Answers | None:
    """Answer every alpha from one Gram matrix."""
    values, system = penalties(model, settings), System.of(model, sample.X, sample.y)
    parts = [as_matrix(part) for part in sample.scored]
    if values is None or system is None or any(part is None for part in parts):
        return None
    coefficients, exact = system.solve((system.table.T @ system.table)[None], values)
    return system.answer(coefficients[0], exact[0], [system.tabulate(part) for part in parts])


def degrees(
    model: Pipeline, sample: TrainingSet, settings: Sequence[Overrides], _: str
) -> Answers | None:
    """Answer every degree from one QR, since a lower degree's columns come first."""
    (name, expansion), last = model.steps[0], model[-1]
    values = [setting[f"{name}__degree"] for setting in settings]
    alpha = penalties(last, [{}])
    if alpha is None or not all(isinstance(v, int | np.integer) and v > 0 for v in values):
        return None
    highest = configured(expansion, {"degree": max(values)}).fit(sample.X)
    if highest.n_output_features_ > _WIDEST:
        return None
    prefix = configured(model[:-1], {f"{name}__degree": max(values)})
    system = System.of(last, prefix.fit_transform(sample.X), sample.y)
    if system is None:
        return None
    order = highest.powers_.sum(axis=1)
    # Centring turns the constant column to zeros, and its coefficient is zero.
    used = [np.flatnonzero((order <= v) & (order >= last.fit_intercept)) for v in values]
    coefficients, exact = system.solve_columns(used, alpha[0])
    parts = [system.tabulate(np.asarray(prefix.transform(part))) for part in sample.scored]
    return system.answer(coefficients, exact, parts)


class System:
    """A table of columns [X, y, 1], shifted to zero mean if the model has an intercept."""

    def __init__(self, model: Any, X: Floats, y: Floats) -> None:
        self.X, self._centred = X, bool(model.fit_intercept)
        self._width, self._flat = X.shape[1], y.ndim == 1
        self._outputs = y.size // len(y)
        # LinearRegression drops directions weaker than tol times the strongest.
        self._cutoff = 0.0 if hasattr(model, "alpha") else 10 * max(getattr(model, "tol", 0), 1e-6)
        self._x_shift = np.ones(len(X)) @ X / len(X) * self._centred
        self._y_shift = y.mean(axis=0) * self._centred
        self.table = self.tabulate(X, y)

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> "System | None":
        X, y = as_matrix(X), as_matrix(y)
        if X is None or y is None or X.ndim != 2 or not 0 < X.shape[1] <= _WIDEST:
            return None
        return cls(model, X, y)

    def tabulate(self, X: Any, y: Floats | None = None) -> Floats:
        """Return other rows as such a table."""
        table = np.empty((len(X), self._width + self._outputs + 1))
        np.subtract(X, self._x_shift, out=table[:, : self._width])
        table[:, self._width :] = 1
        if y is not None:
            table[:, self._width : -1] = (y - self._y_shift).reshape(len(y), -1)
        return table

    def solve(
        self, grams: Floats, alphas: Floats, scales: Floats | None = None
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return coefficients on the table, by Gram matrix and alpha, and which are exact.

        Dividing a column by its scale is the same as multiplying its penalty by the square of
        that, which ``scales`` holds by Gram matrix and column.
        """
        d = self._width
        weights = np.ones(d) if scales is None else scales[:, None]
        penalty = alphas[:, None] * weights
        means = grams[:, -1, :-1] / grams[:, -1, -1:] * self._centred
        centred = grams[:, :d, :-1] - grams[:, :d, -1:] * means[:, None]
        # Scaled by the uncentred squares, digits lost in centring count as bad conditioning.
        squares = np.diagonal(grams, axis1=1, axis2=2)[:, None, :d] + penalty + 1e-300
        ridge = (penalty + 1e-15 * squares)[..., None] * np.eye(d)
        with np.errstate(all="ignore"):
            inverse = np.linalg.inv(centred[:, None, :, :d] + ridge)
            spread = np.abs(np.diagonal(inverse, axis1=2, axis2=3))
            exact = (spread * squares).sum(-1) < _WORST_CONDITION
            exact &= (spread * weights).sum(-1) * (squares / weights).sum(-1) * self._cutoff**2 < 1
            slopes = inverse @ centred[:, None, :, d:]
            intercepts = means[:, None, None, d:] - means[:, None, None, :d] @ slopes
        unused = np.zeros((*slopes.shape[:2], self._outputs, self._outputs))
        return np.concatenate([slopes, unused, intercepts], axis=2), exact

    def solve_columns(self, used: Sequence[Any], alpha: float) -> tuple[Floats, NDArray[np.bool_]]:
        """Return coefficients for each set of columns, and which are exact."""
        triangle = np.asarray(np.linalg.qr(self.table[:, :-1], mode="r"))
        coefficients = np.zeros((len(used), self.table.shape[1], self._outputs))
        exact = np.zeros(len(used), bool)
        for j, columns in enumerate(used):
            U, s, Vt = np.linalg.svd(triangle[:, columns], full_matrices=False)
            weakest = s[-1] ** 2 * (len(s) == len(columns)) + alpha
            # Ridge itself solves the normal equations, so it is only as exact as they are.
            least = self._cutoff**2 or 1 / _WORST_CONDITION
            exact[j] = weakest > least * (s[0] ** 2 + alpha)
            if exact[j]:
                solution = (Vt.T * (s / (s**2 + alpha))) @ U.T
                coefficients[j, columns] = solution @ triangle[:, self._width :]
        return coefficients, exact

    def answer(
        self, coefficients: Floats, exact: NDArray[np.bool_], parts: Sequence[Floats]
    ) -> Answers:
        kept, coefficients = np.flatnonzero(exact).tolist(), coefficients[exact]
        coefficients[:, -1] += self._y_shift
        return kept, [coefficients[..., 0] @ p.T if self._flat else p @ coefficients for p in parts]


def _weighted_grams(Z: Floats, splits: Sequence[SeededSplit]) -> Floats:
    """Return each split's Gram matrix as its row counts times the rows' products."""
    Z, width = Z[: max(split.train.max() for split in splits) + 1], Z.shape[1]
    counts = np.empty((len(splits), len(Z)), np.float32)
    for row, split in zip(counts, splits, strict=True):
        row[:] = np.bincount(split.train, minlength=len(Z))
    first, second = np.triu_indices(width)
    sums, step = np.zeros((len(first), len(splits))), max(64, _CHUNK_CELLS // len(first))
    for start in range(0, len(Z), step):
        block = np.ascontiguousarray(Z[start : start + step].T)
        products = np.empty((len(first), block.shape[1]))
        for i, place in enumerate(np.searchsorted(first, range(width))):
            np.multiply(block[i], block[i:], out=products[place : place + width - i])
        sums += products @ counts[:, start : start + step].astype(float).T
    grams = np.empty((len(splits), width, width))
    grams[:, first, second] = grams[:, second, first] = sums.T
    return grams
