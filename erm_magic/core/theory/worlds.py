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
from erm_magic.core.theory.limits import one_of, whole

Array = NDArray[np.float64]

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
            raise InputError(
                f"The target {self.name} failed on an array of inputs ({error!r:.80}). "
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
def quadrature(dimension: int, fine: bool) -> tuple[Array, Array]:
    """Return Gauss-Legendre nodes, and weights that sum to one.

    The coarse rule is exact for the squares of all polynomials on offer. Panels meet at zero,
    so a jump there costs no accuracy.
    """
    panels = 2 if dimension == 2 else 48 if fine else 6
    nodes, weights = special.roots_legendre(40)
    line = ((nodes + 1 + 2 * np.arange(panels)[:, None]) / panels - 1).ravel()
    mass = np.tile(weights, panels) / (2 * panels)
    if dimension == 1:
        return line[:, None], mass
    return np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2), np.outer(mass, mass).ravel()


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


def truth_of(world: World, noise: float, tails: str, *, fine: bool = False) -> Truth:
    """Return what can be known of a world at one level of noise."""
    nodes, weights = quadrature(world.dimension, fine)
    signal = world.signal(nodes)
    if world.dimension == 1:
        return Truth(nodes, weights, signal, noise**2)
    margin = signal / max(noise, 1e-100)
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
