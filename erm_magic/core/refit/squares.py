"""Squared errors of least squares and ridge from sums of products alone, with no prediction."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit.job import GridIndex, RefitJob, RefitOutcome, SeededSplit, as_matrix
from erm_magic.core.refit.linear import System, penalties
from erm_magic.core.refit.scalers import squared_scales

# Rows are multiplied in pieces that stay in the processor's cache.
_PIECE_CELLS = 40_000
# Any rough mean serves as the origin of the sums.
_ORIGIN_ROWS = 200
# A sum of squares is a difference of larger terms. One that keeps this share of them is exact to
# ten digits, and a nearly perfect fit is left to predictions.
_LEAST_SHARE = 1e-6


def scores(
    job: RefitJob, splits: Sequence[SeededSplit], scaler: Any
) -> Iterator[tuple[GridIndex, RefitOutcome]]:
    """Yield the test and training score of each refit that the sums give exactly."""
    X, y, alphas = as_matrix(job.X), as_matrix(job.y), penalties(job.model, job.settings)
    if X is None or y is None or y.ndim > 1 or alphas is None or not job.reader.from_squares:
        return
    step = 1 + len(y) // _ORIGIN_ROWS
    if (system := System.of(job.model, X[::step], y[::step])) is None:
        return

    def gram(rows: Positions) -> Floats:
        total = np.zeros((X.shape[1] + 2,) * 2)
        piece = max(_PIECE_CELLS // len(total), len(total))
        for start in range(0, len(rows), piece):
            taken = rows[start : start + piece]
            table = system.tabulate(X.take(taken, axis=0), y.take(taken))
            total += table.T @ table
        return total

    ends = [[len(split.train[:size]) for size in job.sizes] for split in splits]
    for i, (trained, tested) in enumerate(_grams(gram, splits, ends)):
        scales = squared_scales(scaler, trained, X, (splits[i].train[:end] for end in ends[i]))
        coefficients, exact = system.solve(trained, alphas, scales)
        residual = coefficients[..., 0] - np.eye(len(tested))[-2]
        parts = [_sums(residual, grams) for grams in (tested[None], trained)]
        for k, j in np.argwhere(exact & parts[0][1] & parts[1][1]).tolist():
            found = (job.reader.from_squares(*sums[k, j].tolist()) for sums, _ in parts)
            yield (i, k, j), RefitOutcome(next(found), next(found))


def _grams(
    gram: Callable[[Positions], Floats], splits: Sequence[SeededSplit], ends: list[list[int]]
) -> Iterator[tuple[Floats, Floats]]:
    """Yield each split's Gram matrices: of its training rows at each size, and of its test rows.

    Where each fold trains on the rows that follow it in one order, every row is read only once.
    """
    order = np.concatenate([split.test for split in splits])
    starts, n = np.cumsum([len(split.test) for split in splits]).tolist(), len(order)
    if not all(
        np.array_equal(split.train, np.r_[order[start:], order[: start - len(split.test)]])
        for split, start in zip(splits, starts, strict=True)
    ):
        for split, own in zip(splits, ends, strict=True):
            blocks = [gram(split.train[a:b]) for a, b in pairwise([0, *own])]
            yield np.cumsum(blocks, axis=0), gram(split.test)
        return
    inner = ((start + end) % n for start, own in zip(starts, ends, strict=True) for end in own)
    cuts = sorted({0, *starts, *inner})
    pieces, lengths = np.array([gram(order[a:b]) for a, b in pairwise(cuts)]), np.diff(cuts)
    for split, start, own in zip(splits, starts, ends, strict=True):
        turn = np.roll(np.arange(len(pieces)), -cuts.index(start))
        *last, whole = np.searchsorted(lengths[turn].cumsum(), [*own, len(split.train)])
        yield pieces[turn].cumsum(axis=0)[last], pieces[turn[whole + 1 :]].sum(axis=0)


def _sums(residual: Floats, grams: Floats) -> tuple[Floats, Any]:
    """Return the squared errors, the targets' spread and the rows, and where those are exact."""
    with np.errstate(all="ignore"):
        errors = ((residual @ grams) * residual).sum(axis=-1)
        terms = (np.abs(residual) * np.sqrt(np.diagonal(grams, 0, 1, 2))[:, None]).sum(axis=-1) ** 2
    squares, rows = grams[:, -2, -2, None], grams[:, -1, -1, None]
    spread = squares - grams[:, -2, -1, None] ** 2 / rows
    exact = (errors > _LEAST_SHARE * terms) & (spread > _LEAST_SHARE * squares)
    return np.stack(np.broadcast_arrays(errors, spread, rows), axis=-1), exact
