"""Exact minimizers and iterative optimizers for linear models, over a stack of samples.

``design`` is (samples, rows, columns) and ``y`` is (samples, rows). Losses are sums over rows,
so a penalty acts as a fixed prior and fades as rows are added. Optimizers start from zero.
"""

import numpy as np
from scipy import optimize

from erm_magic.core.theory.worlds import Array


def times(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix by its own vector."""
    return np.asarray(matrices @ vectors[..., None])[..., 0]


def least_squares(design: Array, y: Array) -> Array:
    """Minimize |y - Aw|²; of several minimizers, return the shortest."""
    rows, columns = design.shape[-2:]
    if rows == columns:
        return np.linalg.solve(design, y[..., None])[..., 0]
    if rows > columns:
        r = np.asarray(np.linalg.qr(np.concatenate([design, y[..., None]], axis=-1), mode="r"))
        return least_squares(r[..., :columns, :-1], r[..., :columns, -1])
    q, r = np.linalg.qr(design.mT)
    return times(q, least_squares(r.mT, y))


def ridge(design: Array, y: Array, penalties: Array) -> Array:
    """Minimize |y - Aw|² + Σ penaltyⱼ wⱼ², without squaring the condition number."""
    prior = np.broadcast_to(np.diag(np.sqrt(penalties)), (len(y), len(penalties), len(penalties)))
    zeros = np.zeros(prior.shape[:2])
    return least_squares(
        np.concatenate([design, prior], axis=1), np.concatenate([y, zeros], axis=1)
    )


def shortest_ridge(design: Array, y: Array, penalty: float) -> Array:
    """Minimize |y - Aw|² + penalty |w|², cheaply even when wide; of ties, take the shortest."""
    if not penalty:
        return least_squares(design, y)
    rows, columns = design.shape[-2:]
    if rows >= columns:
        return ridge(design, y, np.full(columns, penalty))
    q, r = np.linalg.qr(design.mT)
    return times(q, ridge(r.mT, y, np.full(rows, penalty)))


def gradient_descent(design: Array, y: Array, penalties: Array, steps: int) -> Array:
    """Return where descent on the ridge objective stands after ``steps`` steps of 1/curvature.

    Along each eigenvector the iterates are a geometric series, so no step is actually taken.
    """
    curvatures, axes = np.linalg.eigh(design.mT @ design + np.diag(penalties))
    steepest = curvatures[:, -1:]
    rates = np.clip(curvatures / steepest, 1e-30, 1 - 1e-16)
    gains = -np.expm1(steps * np.log1p(-rates)) / (rates * steepest)
    return times(axes, gains * times(axes.mT, times(design.mT, y)))


def lasso(design: Array, y: Array, penalty: float) -> Array:
    """Minimize |y - Aw|² + penalty Σ|wⱼ| over all but the first column, which must be constant.

    The dual is a least-distance problem, which non-negative least squares solves exactly; on
    powers of x, coordinate descent would need millions of passes.
    """
    weights = np.zeros(design.shape[::2])
    for a, b, w in zip(design, y, weights, strict=True):
        unit = a[:, 0] / (a[:, 0] @ a[:, 0])
        centred = a[:, 1:] - np.outer(a[:, 0], unit @ a[:, 1:])
        if centred.size and (scale := np.linalg.norm(b)):
            signed = np.hstack([centred, -centred])
            pull = (b @ signed - penalty / 2) / scale
            goal = np.append(np.zeros(len(b)), 1.0)
            dual = optimize.nnls(np.vstack([signed, pull]), goal, maxiter=100 * len(pull))[0]
            w[1:] = np.subtract(*np.split(dual, 2)) * scale / (1 - pull @ dual)
        w[0] = unit @ (b - a @ w)
    return weights


def proximal_descent(design: Array, y: Array, penalty: float, steps: int) -> Array:
    """Return where iterative soft thresholding on the lasso objective stands after ``steps``."""
    gram, pull = design.mT @ design, times(design.mT, y)
    rate = 1 / np.linalg.eigvalsh(gram)[:, -1:]
    threshold = rate * penalty / 2 * (np.arange(pull.shape[1]) > 0)
    w = np.zeros_like(pull)
    for _ in range(steps):
        w += rate * (pull - times(gram, w))
        w -= np.minimum(np.maximum(w, -threshold), threshold)
    return w


def least_absolute(design: Array, y: Array) -> Array:
    """Minimize Σ|y - Aw|, through the dual linear program."""
    if design.shape[1] <= design.shape[2]:
        return least_squares(design, y)
    weights = []
    for a, b in zip(design, y, strict=True):
        q, r = np.linalg.qr(a)
        scale = np.abs(b).max() or 1.0
        dual = optimize.linprog(b / scale, A_eq=q.T, b_eq=np.zeros(len(r)), bounds=(-1, 1))
        weights.append(np.linalg.solve(r, scale * dual.eqlin.marginals))
    return np.array(weights)


def subgradient_descent(design: Array, y: Array, steps: int) -> Array:
    """Return where descent on the mean absolute error stands, with step t of length 1/√t."""
    w = np.zeros(design.shape[::2])
    for t in range(1, steps + 1):
        w += times(design.mT, np.sign(y - times(design, w))) / (y.shape[1] * t**0.5)
    return w
