"""Distributions whose Bayes predictor is known, and the samples drawn from them.

Inputs are uniform on [-1, 1] or its square. Loss is squared error, which for 0/1 labels is the
Brier score. So in every world, risk = Bayes risk + mean squared distance to E[y | x].
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from erm_magic.core.errors import InputError
from erm_magic.core.faults import from_signal
from erm_magic.core.theory.limits import one_of, whole

Array = NDArray[np.floating[Any]]

TAILS = ("gaussian", "heavy")
# Student's t with three degrees of freedom: the heaviest whole tail that has a variance.
_FREEDOM = 3


@dataclass(frozen=True)
class World:
    """y = target(x) + noise on a line; on the plane, y = 1 where that sum is positive.

    ``unit`` is the power of ten nearest to the target's spread, and sets the usual noise.
    """

    name: str
    target: Callable[..., Any]
    dimension: int = 1
    unit: float = 1.0

    def signal(self, x: Array) -> Array:
        """Return the target at points whose last axis holds their coordinates."""
        columns = x.reshape(-1, self.dimension).T.copy()
        try:
            values = np.asarray(self.target(*columns), dtype=float)
            values = np.broadcast_to(values, columns[0].shape)
        except Exception as error:
            if from_signal(error):
                raise
            raise InputError(
                f"The target {self.name} failed on an array of inputs ({type(error).__name__}). "
                "Write it with NumPy, as in lambda x: np.sin(3 * x), or wrap it in np.vectorize."
            ) from error
        if not (np.abs(values) < 1e50).all():
            raise InputError(f"The target {self.name} must be finite for x from -1 to 1.")
        return values.reshape(x.shape[:-1])


WORLDS = {
    world.name: world
    for world in (
        World("sine", lambda x: np.sin(3 * x)),
        World("cubic", lambda x: 4 * x**3 - 3 * x),
        World("step", lambda x: 0.7 * np.sign(x)),
        World("bump", lambda x: 2.4 / (1 + 25 * x**2) - 1),
        World("chirp", lambda x: np.sin(3 * (x + 1) ** 2)),
        World("disc", lambda u, v: 1.5 * (0.6 - u**2 - v**2), dimension=2),
        World("wave", lambda u, v: v - 0.5 * np.sin(3 * u), dimension=2),
        World("xor", lambda u, v: 3 * u * v, dimension=2),
    )
}


def as_world(world: str | Callable[..., Any]) -> World:
    """Return the world of that name, or the regression world of a user's function."""
    if not callable(world):
        return WORLDS[one_of("world", world, WORLDS)]
    own = World(getattr(world, "__name__", "<lambda>").replace("<lambda>", "f(x)"), world)
    spread = own.signal(quadrature(1, False)[0]).std()
    return replace(own, unit=10.0 ** round(np.log10(spread / 0.7))) if spread > 1e-12 else own


@cache
def quadrature(dimension: int, rough: bool) -> tuple[Array, Array]:
    """Return nodes, and weights that sum to one. The last nodes, of weight zero, are for drawing.

    For polynomials the rule is Gauss-Legendre, exact for their squares; its panels meet at zero,
    so a target may jump there. For ``rough`` fits it is a Fibonacci lattice, whose points all
    differ in each coordinate, and so find the thin slices that a tree cuts.
    """
    nodes: Array
    weights: Array
    if rough:
        size, stride = (2584, 1) if dimension == 1 else (6765, 4181)
        nodes = (np.arange(size)[:, None] * [1, stride][:dimension] % size + 0.5) * 2 / size - 1
        weights = np.full(size, 1 / size)
    else:
        half, mass = special.roots_legendre(64 if dimension == 1 else 32)
        nodes = _product(np.r_[half - 1, half + 1] / 2, dimension)
        weights = _product(np.r_[mass, mass] / 4, dimension).prod(axis=1)
    drawn = _product(drawing_grid(dimension), dimension)
    return np.vstack([nodes, drawn]), np.r_[weights, np.zeros(len(drawn))]


def drawing_grid(dimension: int) -> Array:
    """Return the positions, along each axis, at which fits are drawn."""
    return np.linspace(-1, 1, 160 if dimension == 1 else 44)


def _product(line: Array, dimension: int) -> Array:
    return np.stack(np.meshgrid(*[line] * dimension), axis=-1).reshape(-1, dimension)


@dataclass(frozen=True, eq=False)
class Truth:
    """The Bayes predictor at the quadrature's nodes, and its risk."""

    nodes: Array
    weights: Array
    values: Array
    bayes: float

    def excess(self, predictions: Array) -> Array:
        """Return the excess risk of each row of predictions at the nodes."""
        errors = predictions - self.values
        return np.asarray(np.square(errors, out=errors) @ self.weights)

    def error_rate(self, predictions: Array) -> float:
        """Return the mean 0-1 risk of predicting 1 where the prediction exceeds a half."""
        return float(
            np.mean(np.where(predictions > 0.5, 1 - self.values, self.values) @ self.weights)
        )


def truth_of(world: World, noise: float, tails: str, *, rough: bool = False) -> Truth:
    """Return what can be known of a world at one level of noise."""
    nodes, weights = quadrature(world.dimension, rough)
    signal = world.signal(nodes)
    if world.dimension == 1:
        return Truth(nodes, weights, signal, noise**2)
    margin = signal / noise if noise else np.where(signal > 0, np.inf, -np.inf)
    heavy = tails == "heavy"
    chance = special.stdtr(_FREEDOM, margin * _FREEDOM**0.5) if heavy else special.ndtr(margin)
    return Truth(nodes, weights, chance, float(chance * (1 - chance) @ weights))


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Return a generator of its own for a seed, or for one of that seed's numbered streams."""
    return np.random.default_rng([whole("seed", seed, 0, 2**32 - 1), *stream])


def draw(world: World, tails: str, *, n: int, draws: int, seed: int) -> tuple[Array, Array, Array]:
    """Return inputs, their signal and unit-variance noise, for ``draws`` samples of ``n`` rows.

    Every sample has its own two streams, so asking for more rows or more samples only adds to
    those drawn before. A slider then changes one thing at a time.
    """
    x, noise = np.empty((draws, n, world.dimension)), np.empty((draws, n))
    for i in range(draws):
        x[i] = generator(seed, i, 0).uniform(-1, 1, x.shape[1:])
        rng = generator(seed, i, 1)
        heavy = tails == "heavy"
        noise[i] = rng.standard_t(_FREEDOM, n) / _FREEDOM**0.5 if heavy else rng.normal(size=n)
    return x, world.signal(x), noise
