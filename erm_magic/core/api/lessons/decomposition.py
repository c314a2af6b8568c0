"""The risk taken apart, in a world where every term is known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.api.lessons import lesson_report
from erm_magic.core.results.diagnosis import Advice, BiasVariance, Decomposition
from erm_magic.core.results.report import Report
from erm_magic.core.theory.families import FAMILIES
from erm_magic.core.theory.limits import one_of
from erm_magic.core.theory.simulation import DRAWS, Setup, Simulator, set_up

SPLITS = ("errors", "bias-variance")
_REMEDIES: dict[str, Advice] = {
    "approximation": "model",
    "estimation": "data",
    "optimization": "train",
}


def decompose(
    world: str | Callable[..., Any] = "sine",
    *,
    family: str = "polynomial",
    capacity: int | None = None,
    n: int = 30,
    noise: float | None = None,
    tails: str = "gaussian",
    penalty: float | None = None,
    steps: int | None = None,
    against: str = "capacity",
    split: str = "errors",
    draws: int = DRAWS,
    seed: int = 0,
) -> Report:
    """Split the mean risk into Bayes risk, approximation, estimation and optimization error.

    Each fit's risk is an integral over the known world. The terms are means over ``draws``
    samples, keep their signs and add up to the risk. So do noise, bias² and variance.

    Parameters
    ----------
    world : str or callable
        "sine", "cubic", "step", "bump" or "chirp" for regression; "disc", "wave" or "xor" for
        classification on the plane; or a function of an array of x between -1 and 1.
    family : str
        "polynomial", "ridge", "lasso", "least absolute", "tree", "knn" or "random features".
    capacity : int, optional
        The family's degree, depth, number of neighbours or number of features.
    n : int
        Rows in each sample.
    noise : float, optional
        The noise's standard deviation: 0.2, or in proportion for a function of your own.
    tails : {"gaussian", "heavy"}
        Heavy noise is Student's t with three degrees of freedom.
    penalty : float, optional
        What multiplies the penalty, beside the sum of squared errors.
    steps : int, optional
        Where the optimizer stops. By default it reaches the exact minimizer.
    against : {"capacity", "n", "noise", "penalty", "steps"}
        The setting that varies down the table and along the picture.
    split : {"errors", "bias-variance"}
        The decomposition to show. The table holds both.
    draws, seed : int
        How many samples are drawn, and from which stream.

    Examples
    --------
    >>> terms = decompose("sine", capacity=1, n=1000).lesson.values
    >>> round(terms["bayes"], 3), round(terms["approximation"], 3)
    (0.04, 0.165)
    """
    asked = {"capacity": capacity, "n": n, "noise": noise, "penalty": penalty, "steps": steps}
    setup = set_up(world, family, **asked, tails=tails, seed=seed, draws=draws)
    return survey(Simulator(), setup, against=against, split=split)


def bias_variance(world: str | Callable[..., Any] = "sine", **settings: Any) -> Report:
    """Split the mean risk into noise, bias² and variance. The settings are those of `decompose`.

    Examples
    --------
    >>> terms = bias_variance(family="knn", capacity=1, n=1000).lesson.values
    >>> round(terms["variance"], 2)
    0.04
    """
    return decompose(world, split="bias-variance", **settings)


def sweep(setup: Setup, against: str) -> list[Setup]:
    """Return the setups along one setting, in an order that covers its range early."""
    values = setup.grids[one_of(f"against, for {setup.family},", against, setup.grids)]
    order = dict.fromkeys([*values[::4], values[-1], *values[::2], *values])
    return [replace(setup, **{against: value}) for value in order]


def survey(
    simulator: Simulator,
    setup: Setup,
    *,
    against: str,
    split: str,
    carry_on: Callable[[int, int], bool] = lambda done, total: True,
) -> Report:
    """Run the setup, and then its sweep for as long as ``carry_on(done, total)`` says so."""
    one_of("split", split, SPLITS)
    points, outcome = sweep(setup, against), simulator.run(setup)
    terms = {getattr(setup, against): outcome.terms}
    for done, point in enumerate(points):
        if not done or simulator.knows(point) or carry_on(done, len(points)):
            terms[getattr(point, against)] = simulator.run(point).terms
    rows = [{against: x, **terms[x]} for x in sorted(terms.keys() - {None})]
    settings = vars(setup) | {
        "world": setup.world.name,
        "dimension": setup.world.dimension,
        "unit": setup.world.unit,
        "capacity_name": FAMILIES[setup.family].capacity_name,
        "against": against,
        "split": split,
    }
    span = setup.grids[against]
    unused = {"others", "mean"} if split == "errors" else {"best", "exact", "found"}
    unused |= {"wildest", "found"} if setup.steps is None else {"wildest"}
    # The curves are saved with the notebook, and a picture needs few digits.
    places = max(4, 4 - round(np.log10(setup.world.unit)))
    curves = {name: c.round(places) for name, c in outcome.curves.items() if name not in unused}
    curves["span"] = np.array([span[0], span[-1]])
    report = lesson_report("decompose", settings, rows, values=outcome.terms, curves=curves)
    return replace(report, **_standard_parts(setup, outcome.terms))


def _standard_parts(setup: Setup, terms: dict[str, float]) -> dict[str, Any]:
    """Return the terms as a diagnosis reports them, so that one reader serves both."""
    risk, variance = terms["risk"], terms["variance"]
    shared: dict[str, Any] = {"model": setup.family, "risk": risk}
    shared["metric"] = "mse" if setup.world.dimension == 1 else "brier"
    errors: dict[str, Any] = {name: terms[name] for name in _REMEDIES}
    largest = max(errors, key=errors.__getitem__)
    return {
        "decomposition": Decomposition(
            **shared | errors,
            n=setup.n,
            floor=terms["bayes"],
            excess_risk=risk - terms["bayes"],
            advice=_REMEDIES[largest] if errors[largest] > 0.1 * risk else "none",
            forecast={},
        ),
        "bias_variance": BiasVariance(**shared, variance=variance, rest=risk - variance),
    }
