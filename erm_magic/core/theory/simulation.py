"""The terms of the risk, averaged over repeated samples from a known world."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.theory.families import DEGREES, FAMILIES, Fits, Samples, SimulatedLearner
from erm_magic.core.theory.limits import affordable, one_of, real, whole
from erm_magic.core.theory.worlds import (
    TAILS,
    Array,
    Truth,
    World,
    as_world,
    draw,
    drawing_grid,
    truth_of,
)

SIZES = (10, 15, 20, 30, 40, 60, 100, 150, 250, 400, 600, 1000)
DRAWS = 40
_MOST_PLANE_DEGREE = 8
_FITS_DRAWN = 10
_OUTCOMES_KEPT = 150


@dataclass(frozen=True)
class Setup:
    """Everything that decides a simulation's result."""

    world: World
    family: str
    capacity: int
    n: int
    noise: float
    tails: str
    penalty: float
    steps: int | None
    seed: int
    draws: int

    @property
    def grids(self) -> dict[str, tuple[Any, ...]]:
        """The settings that can vary here, each with its usual values."""
        return _grids(self.world, self.family)


def _grids(world: World, family: str) -> dict[str, tuple[Any, ...]]:
    own = dict(FAMILIES[family].grids)
    if world.dimension == 2 and FAMILIES[family].polynomial:
        own["capacity"] = DEGREES[: _MOST_PLANE_DEGREE + 1]
    noises = tuple(float(f"{step * world.unit / 20:.2g}") for step in range(11))
    return {"capacity": own.pop("capacity"), "n": SIZES, "noise": noises, **own}


def set_up(world: str | Callable[..., Any], family: str, **asked: Any) -> Setup:
    """Check a request. A capacity, noise or penalty of None takes its usual value."""
    place, kind = as_world(world), FAMILIES[one_of("family", family, FAMILIES)]
    usual = _grids(place, family)
    for name, unset in (("penalty", (None, 0)), ("steps", (None,))):
        if name not in usual and asked[name] not in unset:
            having = ", ".join(repr(key) for key, f in FAMILIES.items() if name in f.grids)
            raise InputError(f"The {family} family has no {name}. Leave it out, or use {having}.")
    least, *_, largest = usual["capacity"]
    most = largest if place.dimension == 2 else kind.most_capacity
    capacity, noise, penalty, steps = map(asked.get, ("capacity", "noise", "penalty", "steps"))
    capacity = min(kind.capacity, most) if capacity is None else capacity
    setup = Setup(
        world=place,
        family=family,
        capacity=whole(kind.capacity_name, capacity, least, most),
        n=whole("n", asked["n"], 2, 10_000),
        noise=usual["noise"][4] if noise is None else real("noise", noise, 0, 1e6 * place.unit),
        tails=one_of("tails", asked["tails"], TAILS),
        penalty=kind.penalty
        if penalty is None or "penalty" not in usual
        else real("penalty", penalty, usual["penalty"][0], 1e6),
        steps=None if steps is None else whole("steps", steps, 0, usual["steps"][-1]),
        seed=whole("seed", asked["seed"], 0, 2**32 - 1),
        draws=whole("draws", asked["draws"], 2, 1000),
    )
    affordable(setup.n * setup.draws, 1_000_000, counted="n × draws")
    return setup


@dataclass(frozen=True, eq=False)
class Outcome:
    """The terms of the mean risk, and the curves that picture the first samples' fits."""

    terms: dict[str, float]
    curves: dict[str, Array]


class Simulator:
    """Runs setups, and remembers recent work so that a slider seldom repeats any."""

    def __init__(self) -> None:
        self._outcomes: dict[Setup, Outcome] = {}
        self._draw = lru_cache(maxsize=2)(draw)
        self._truth = lru_cache(maxsize=2)(truth_of)
        self._samples = lru_cache(maxsize=2)(self._sample)

    def knows(self, setup: Setup) -> bool:
        """Return whether running the setup would cost nothing."""
        return setup in self._outcomes

    def run(self, setup: Setup) -> Outcome:
        """Fit every sample, and decompose the mean risk."""
        if outcome := self._outcomes.get(setup):
            return outcome
        family, usual = FAMILIES[setup.family], setup.grids["capacity"][-1]
        truth = self._truth(setup.world, setup.noise, setup.tails, rough=not family.polynomial)
        degree = max(setup.capacity, usual) if family.polynomial else 0
        samples = self._samples(replace(setup, capacity=degree, penalty=0.0, steps=None))
        fits = family.fit(
            SimulatedLearner(setup.capacity, setup.penalty, setup.steps), samples, truth
        )
        if len(self._outcomes) >= _OUTCOMES_KEPT:
            self._outcomes = {}
        outcome = self._outcomes[setup] = Outcome(
            _terms(fits, truth), _curves(fits, truth, samples)
        )
        return outcome

    def _sample(self, setup: Setup) -> Samples:
        rows = max(setup.n, SIZES[-1])
        drawn = self._draw(setup.world, setup.tails, n=rows, draws=setup.draws, seed=setup.seed)
        x, signal, noise = (array[:, : setup.n] for array in drawn)
        y = signal + setup.noise * noise
        return Samples(x, y if setup.world.dimension == 1 else 1.0 * (y > 0), setup.capacity)


def _terms(fits: Fits, truth: Truth) -> dict[str, float]:
    best = float(truth.excess(fits.best)) + fits.scatter
    exact, found = truth.excess(fits.exact), truth.excess(fits.found)
    draws, excess = len(found), found.mean()
    variance = _variance(fits.found, found, truth)
    terms = {
        "risk": truth.bayes + excess,
        "bayes": truth.bayes,
        "approximation": best,
        "estimation": exact.mean() - best,
        "optimization": excess - exact.mean(),
        "bias_squared": excess - variance,
        "variance": variance,
        "median_risk": truth.bayes + np.median(found),
        "exact_median_risk": truth.bayes + np.median(exact),
        "exact_bias_squared": exact.mean() - _variance(fits.exact, exact, truth),
        "empirical_risk": fits.empirical_risk.mean(),
        "risk_error": found.std(ddof=1) / draws**0.5,
        "estimation_error": exact.std(ddof=1) / draws**0.5,
    }
    if truth.nodes.shape[1] == 2:
        terms["error_rate"] = truth.error_rate(fits.found)
        terms["bayes_error_rate"] = truth.error_rate(truth.values)
    return {name: float(value) for name, value in terms.items()}


def _variance(predictions: Array, excesses: Array, truth: Truth) -> float:
    # Without Bessel's correction, bias² would take in a share of the variance.
    draws, spread = len(excesses), excesses.mean() - truth.excess(predictions.mean(axis=0))
    return float(spread * draws / (draws - 1))


def _curves(fits: Fits, truth: Truth, samples: Samples) -> dict[str, Array]:
    dimension = truth.nodes.shape[1]
    grid = drawing_grid(dimension)
    shown = np.arange(-(len(grid) ** dimension), 0)
    return {
        "grid": grid,
        "bayes": truth.values[shown],
        "best": fits.best[shown],
        "exact": fits.exact[0, shown],
        "found": fits.found[0, shown],
        "others": fits.found[1 : _FITS_DRAWN // dimension, shown],
        "wildest": fits.found[truth.excess(fits.found).argmax(), shown],
        "mean": fits.found.mean(axis=0)[shown],
        "x": samples.x[0, : SIZES[-1]].flatten(),
        "y": samples.y[0, : SIZES[-1]].copy(),
    }
