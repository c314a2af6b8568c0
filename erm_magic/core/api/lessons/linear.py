"""Linear models: what a likelihood and a prior amount to, and what happens past p = n."""

from collections.abc import Iterable

import numpy as np

from erm_magic.core.api.lessons import lesson_report
from erm_magic.core.results.report import Report
from erm_magic.core.theory import solvers
from erm_magic.core.theory.limits import affordable, real, whole, wholes
from erm_magic.core.theory.polynomials import powers
from erm_magic.core.theory.worlds import WORLDS, draw, generator, truth_of

_INPUTS = 300
_OUTLIER = 2.5


def likelihood_and_prior(
    *,
    degree: int = 5,
    n: int = 40,
    noise: float = 0.2,
    outliers: int = 0,
    prior_scale: float = 1.0,
    seed: int = 0,
) -> Report:
    """Fit one sample of the noisy sine by the most probable weights under four beliefs.

    A Gaussian likelihood of deviation σ gives least squares. A Gaussian prior of deviation τ
    makes that ridge with penalty σ²/τ², and a Laplace prior of scale τ makes it the lasso with
    penalty 2σ²/τ. A Laplace likelihood gives least absolute deviations.

    Parameters
    ----------
    degree, n, seed : int
        The polynomial, the training rows and the random stream.
    noise, prior_scale : float
        σ and τ. As τ grows, the prior flattens and ridge and lasso become least squares.
    outliers : int
        Training rows pushed 2.5 upward. Risk is measured on the world without them.

    Examples
    --------
    >>> [round(p, 2) for p in likelihood_and_prior().lesson.table["penalty"]]
    [0.0, 0.04, 0.08, 0.0]
    """
    degree = whole("degree", degree, 1, 15)
    n, outliers = whole("n", n, degree + 1, 5000), whole("outliers", outliers, 0, n)
    sigma, tau = real("noise", noise, 0.01, 10), real("prior_scale", prior_scale, 1e-3, 1e3)
    x, signal, errors = draw(WORLDS["sine"], "gaussian", n=n, draws=1, seed=seed)
    y = signal + sigma * errors + _OUTLIER * (np.arange(n) < outliers)
    design, truth = powers(x, degree), truth_of(WORLDS["sine"], sigma, "gaussian")
    l2, l1, slopes = sigma**2 / tau**2, 2 * sigma**2 / tau, np.arange(degree + 1) > 0
    shown = truth.weights == 0
    rows, curves = [], {"grid": truth.nodes[shown], "bayes": truth.values[shown], "x": x, "y": y}
    for method, likelihood, prior, penalty, [w] in (
        ("least squares", "Gaussian", "flat", 0.0, solvers.least_squares(design, y)),
        ("ridge", "Gaussian", "Gaussian", l2, solvers.ridge(design, y, l2 * slopes)),
        ("lasso", "Gaussian", "Laplace", l1, solvers.lasso(design, y, l1)),
        ("robust", "Laplace", "flat", 0.0, solvers.least_absolute(design, y)),
    ):
        fit = powers(truth.nodes, degree) @ w
        curves[method], curves[f"{method} weights"] = fit[shown], w
        rows.append(
            {"method": method, "likelihood": likelihood, "prior": prior, "penalty": penalty}
            | {"risk": truth.bayes + truth.excess(fit), "zeros": np.sum(w == 0)}
        )
    settings = {"degree": degree, "n": n, "noise": sigma, "outliers": outliers}
    settings |= {"prior_scale": tau, "seed": int(seed), "unit": 1.0}
    return lesson_report("likelihood_and_prior", settings, rows, curves=curves)


def double_descent(
    widths: Iterable[int] | None = None,
    *,
    n: int = 40,
    noise: float = 0.2,
    penalty: float = 0.0,
    draws: int = 20,
    seed: int = 0,
) -> Report:
    """Fit least squares on p random features, from far below p = n to far above it.

    The world is linear in 300 Gaussian inputs whose k-th variance falls as k^-1.5, and each
    feature is a random mix of them. Past p = n the shortest interpolating weights are taken.
    Risks are exact for each fit, and medians over samples: at p = n the mean is infinite.

    Parameters
    ----------
    widths : iterable of int, optional
        The values of p. By default they run from 1 to 10 n.
    n, noise, draws, seed
        The training rows, the noise's standard deviation, the samples and their stream.
    penalty : float
        A ridge penalty, which flattens the peak.

    Examples
    --------
    >>> below, peak, beyond = double_descent([10, 40, 400]).lesson.table["test"]
    >>> peak > below > beyond
    True
    """
    rng, n, draws = generator(seed), whole("n", n, 5, 200), whole("draws", draws, 1, 200)
    noise, penalty = real("noise", noise, 0, 100), real("penalty", penalty, 0, 1e6)
    ratios = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85, 1, 1.15, 1.4, 2, 3, 5, 10])
    usual = [1, *np.ceil(n * ratios).astype(int)]
    widths = wholes("width", usual if widths is None else widths, 1, 2000)
    affordable(widths[-1] * draws, 50_000, counted="The largest width × draws")
    deviations = np.arange(1, _INPUTS + 1) ** -0.75
    deviations /= np.linalg.norm(deviations)
    x = rng.normal(size=(draws, n, _INPUTS)) * deviations
    y = x.sum(axis=2) + noise * rng.normal(size=(draws, n))
    mixes = rng.normal(size=(draws, widths[-1], _INPUTS))
    features, rows = x @ mixes.mT, []
    for p in widths:
        design = features[..., :p] / p**0.5
        w = solvers.shortest_ridge(design, y, penalty)
        slopes = solvers.times(mixes[:, :p].mT, w) / p**0.5
        risk = noise**2 + (slopes - 1) ** 2 @ deviations**2
        train = np.mean((solvers.times(design, w) - y) ** 2)
        norm = np.median(np.linalg.norm(w, axis=1))
        rows.append({"width": p, "train": train, "test": np.median(risk), "norm": norm})
    settings = {"n": n, "noise": noise, "penalty": penalty, "draws": draws, "seed": int(seed)}
    return lesson_report("double_descent", settings, rows)
