"""Model families: each fits a stack of samples and predicts at the quadrature's nodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from erm_magic.core.theory import solvers
from erm_magic.core.theory.polynomials import at_nodes, count_terms, legendre, powers
from erm_magic.core.theory.trees import best_tree, grow
from erm_magic.core.theory.worlds import Array, Truth

# A design of this many rows stays in the processor's cache while it is factored.
_ROWS_AT_ONCE = 4000


@dataclass(frozen=True)
class SimulatedLearner:
    """A member of a family. With ``steps`` None, the optimizer returns the exact minimizer."""

    capacity: int
    penalty: float
    steps: int | None


@dataclass(frozen=True, eq=False)
class Samples:
    """Training sets of one size. No polynomial above ``degree`` will be fitted to them."""

    x: Array
    y: Array
    degree: int

    @cached_property
    def triangle(self) -> Array:
        """R of [Legendre design | y]. Its leading blocks stand in for the rows at every degree."""
        blocks = min(len(self.y), 1 + self.y.size // _ROWS_AT_ONCE)
        parts = zip(np.array_split(self.x, blocks), np.array_split(self.y, blocks), strict=True)
        columns = (np.concatenate([legendre(x, self.degree), y[..., None]], -1) for x, y in parts)
        return np.concatenate([np.linalg.qr(block, mode="r") for block in columns])


@dataclass(frozen=True, eq=False)
class Fits:
    """Predictions at the nodes: the best in class, and per sample the exact and the found fit.

    ``scatter`` is the variance around ``best`` that no amount of data removes.
    """

    best: Array
    exact: Array
    found: Array
    empirical_risk: Array
    scatter: float = 0.0


def _as_fits(samples: Samples, truth: Truth, exact: Array, found: Array) -> Fits:
    """Evaluate polynomials given by their Legendre coefficients."""
    terms, r = exact.shape[1], samples.triangle
    basis = at_nodes(samples.x.shape[2], samples.degree)[0][:, :terms]
    best = basis @ ((truth.weights * truth.values) @ basis)
    squares = ((solvers.times(r[..., :terms], found) - r[..., -1]) ** 2).sum(axis=1)
    return Fits(best, exact @ basis.T, found @ basis.T, squares / samples.y.shape[1])


def _reduced(learner: SimulatedLearner, samples: Samples) -> tuple[Array, Array, Array]:
    """Return a small problem with the sample's minimizers, and the map from powers to its basis."""
    dimension, r = samples.x.shape[2], samples.triangle
    terms = count_terms(dimension, learner.capacity)
    to_legendre = at_nodes(dimension, samples.degree)[1][:terms, :terms]
    return r[:, :terms, :terms], r[:, :terms, -1], to_legendre


def _squared(learner: SimulatedLearner, samples: Samples, truth: Truth) -> Fits:
    r, z, to_legendre = _reduced(learner, samples)
    design, penalties = r @ to_legendre, learner.penalty * (np.arange(len(to_legendre)) > 0)
    exact: Array
    found: Array
    if learner.penalty:
        exact = found = solvers.ridge(design, z, penalties) @ to_legendre.T
    else:
        exact = found = solvers.least_squares(r, z)
    if learner.steps is not None:
        found = solvers.gradient_descent(design, z, penalties, learner.steps) @ to_legendre.T
    return _as_fits(samples, truth, exact, found)


def _lasso(learner: SimulatedLearner, samples: Samples, truth: Truth) -> Fits:
    r, z, to_legendre = _reduced(learner, samples)
    exact = found = solvers.lasso(r @ to_legendre, z, learner.penalty)
    if learner.steps is not None:
        found = solvers.proximal_descent(r @ to_legendre, z, learner.penalty, learner.steps)
    return _as_fits(samples, truth, exact @ to_legendre.T, found @ to_legendre.T)


def _absolute(learner: SimulatedLearner, samples: Samples, truth: Truth) -> Fits:
    exact = found = solvers.least_absolute(legendre(samples.x, learner.capacity), samples.y)
    if learner.steps is not None:
        design = powers(samples.x, learner.capacity)
        found = solvers.subgradient_descent(design, samples.y, learner.steps)
        found = found @ _reduced(learner, samples)[2].T
    return _as_fits(samples, truth, exact, found)


def _tree(learner: SimulatedLearner, samples: Samples, truth: Truth) -> Fits:
    predictions = [
        grow(learner.capacity, x, y, at=np.vstack([truth.nodes, x]))
        for x, y in zip(samples.x, samples.y, strict=True)
    ]
    return _without_optimizer(best_tree(truth, learner.capacity), predictions, samples)


def _neighbours(learner: SimulatedLearner, samples: Samples, truth: Truth) -> Fits:
    from scipy.spatial import KDTree

    ranks = range(1, min(learner.capacity, samples.y.shape[1]) + 1)
    predictions = [
        y[KDTree(x).query(np.vstack([truth.nodes, x]), ranks)[1]].mean(axis=1)
        for x, y in zip(samples.x, samples.y, strict=True)
    ]
    # With endless data the neighbours all sit at x, and only the mean of their noise is left.
    return _without_optimizer(truth.values, predictions, samples, truth.bayes / learner.capacity)


def _without_optimizer(
    best: Array, both: list[Array], samples: Samples, scatter: float = 0
) -> Fits:
    """Split predictions that were made at the nodes and then at the sample's own rows."""
    fits, fitted = np.split(np.array(both), [len(best)], axis=1)
    return Fits(best, fits, fits, ((fitted - samples.y) ** 2).mean(axis=1), scatter)


def random_features(x: Array, width: int) -> Array:
    """Return the first ``width`` of one fixed list of cosines, scaled to a kernel near 1.

    Their frequencies are Cauchy, so a wide model tends to the Laplace kernel, which interpolates
    without wild swings.
    """
    normal = np.random.default_rng(1).normal(size=(width, 4))
    frequencies = 8 ** (1 / x.shape[-1]) * normal[:, : x.shape[-1]] / np.abs(normal[:, 2:3])
    return np.asarray(np.cos(x @ frequencies.T + 10 * normal[:, 3]) * np.sqrt(2 / width))


def _features(learner: SimulatedLearner, samples: Samples, truth: Truth) -> Fits:
    basis, root = random_features(truth.nodes, learner.capacity), np.sqrt(truth.weights)
    weights, empirical_risk = [], []
    for x, y in zip(samples.x, samples.y[:, None], strict=True):
        design = random_features(x[None], learner.capacity)
        exact = found = solvers.shortest_ridge(design, y, learner.penalty)
        if learner.steps is not None:
            penalties = np.full(learner.capacity, learner.penalty)
            found = solvers.gradient_descent(design, y, penalties, learner.steps)
        weights.append(np.vstack([exact, found]))
        empirical_risk.append(np.mean((solvers.times(design, found) - y) ** 2))
    best = basis @ np.linalg.lstsq(basis * root[:, None], truth.values * root)[0]
    exact, found = np.stack(weights, axis=1) @ basis.T
    return Fits(best, exact, found, np.array(empirical_risk))


@dataclass(frozen=True)
class Family:
    """A kind of model, with its default ``capacity`` and ``penalty``.

    ``grids`` lists the settings that it has, with their usual values.
    """

    fit: Callable[[SimulatedLearner, Samples, Truth], Fits]
    capacity_name: str
    most_capacity: int
    capacity: int
    penalty: float
    grids: Mapping[str, tuple[Any, ...]]

    @property
    def polynomial(self) -> bool:
        return self.capacity_name == "degree"


DEGREES = tuple(range(16))
_PENALTIES = tuple(float(f"1e{power}") for power in range(-8, 3))
_FEW_STEPS = (1, 3, 10, 30, 100, 300, 1000, 3000)
_STEPS = (*_FEW_STEPS, 10_000, 30_000, 100_000, 300_000, 1_000_000)
_WIDTHS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 60, 100, 150, 250)

FAMILIES = {
    "polynomial": Family(_squared, "degree", 20, 3, 0.0, {"capacity": DEGREES, "steps": _STEPS}),
    "ridge": Family(
        _squared,
        "degree",
        20,
        15,
        1e-2,
        {"capacity": DEGREES, "penalty": _PENALTIES, "steps": _STEPS},
    ),
    "lasso": Family(
        _lasso,
        "degree",
        20,
        15,
        1e-1,
        {"capacity": DEGREES, "penalty": _PENALTIES[3:], "steps": _FEW_STEPS},
    ),
    "least absolute": Family(
        _absolute, "degree", 15, 3, 0.0, {"capacity": DEGREES, "steps": _FEW_STEPS}
    ),
    "tree": Family(_tree, "depth", 10, 3, 0.0, {"capacity": tuple(range(1, 11))}),
    "knn": Family(_neighbours, "neighbours", 60, 3, 0.0, {"capacity": _WIDTHS[:10]}),
    "random features": Family(
        _features,
        "features",
        250,
        15,
        1e-4,
        {"capacity": _WIDTHS, "penalty": _PENALTIES, "steps": _STEPS},
    ),
}
