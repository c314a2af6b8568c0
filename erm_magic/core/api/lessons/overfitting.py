"""Training error against test error, as capacity, sample size, penalty and labels change."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from erm_magic.core.api.lessons import lesson_report
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals
from erm_magic.core.theory import solvers
from erm_magic.core.theory.limits import affordable, real, several, whole, wholes
from erm_magic.core.theory.polynomials import arnoldi_fit, legendre, powers
from erm_magic.core.theory.worlds import WORLDS, Array, generator


def _sine(rng: np.random.Generator, n: int, noise: float, *, sort: bool = True) -> Array:
    """Return a row of inputs above a row of their noisy targets."""
    x = rng.uniform(-1, 1, n)
    x = np.sort(x) if sort else x
    return np.array(
        [x, WORLDS["sine"].target(x) + real("noise", noise, 0, 100) * rng.normal(size=n)]
    )


def _errors(predictions: Array, y: Array, n: int) -> dict[str, Any]:
    """Score predictions whose last axis holds n training rows and then the test rows."""
    squares = (predictions - y) ** 2
    train, test = squares[..., :n].mean(axis=-1), squares[..., n:].mean(axis=-1)
    return {"train": train, "test": test, "gap": test - train}


def degree_gap(
    degrees: Iterable[int] = (1, 3, 9, 20, 40), *, n: int = 60, noise: float = 0.2, seed: int = 2
) -> Report:
    """Fit one sample of the noisy sine at each degree, and test on 2,000 fresh rows.

    Every degree is fitted twice: exactly, and by ``np.polyfit``. A gap that the exact fit has
    is overfitting. A difference between the two fits is ill-conditioning.

    Parameters
    ----------
    degrees : iterable of int
        Each below ``n``, and at most 60.
    n, noise, seed
        The training rows, the noise's standard deviation and the random stream.

    Examples
    --------
    >>> round(degree_gap([3]).lesson.table["test"][0], 5)
    0.04448
    """
    rng, n = generator(seed), whole("n", n, 2, 10_000)
    x, y = np.hstack([_sine(rng, n, noise), _sine(rng, 2000, noise)])
    rows = []
    for degree in wholes("degree", degrees, 0, min(n - 1, 60)):
        coefficients, _, rank, singular, _ = np.polyfit(x[:n], y[:n], degree, full=True)
        naive = _errors(np.asarray(np.polyval(coefficients, x)), y, n)
        rows.append(
            {"degree": degree}
            | _errors(arnoldi_fit(x[:n], y[:n], degree, x), y, n)
            | {f"polyfit_{name}": value for name, value in naive.items()}
            | {"condition": singular[0] / singular[-1], "ill_conditioned": rank <= degree}
        )
    return lesson_report("degree_gap", {"n": n, "noise": float(noise), "seed": int(seed)}, rows)


def learning_curve(
    sizes: Iterable[int] = (15, 30, 60, 250, 1000),
    *,
    degree: int = 9,
    noise: float = 0.2,
    draws: int = 200,
    seed: int = 0,
) -> Report:
    """Fit one degree to many samples of each size, and test on 5,000 fresh rows.

    Training error is a mean. Test error and gap are medians, since a few wild fits decide the
    mean; ``mean_test`` is in the table too.

    Parameters
    ----------
    sizes : iterable of int
        Each above the degree.
    degree, noise, draws, seed
        The polynomial, the noise's standard deviation, the samples per size and their stream.

    Examples
    --------
    >>> round(learning_curve().lesson.table["gap"][-1], 4)
    0.0011
    """
    rng, degree, draws = (
        generator(seed),
        whole("degree", degree, 0, 20),
        whole("draws", draws, 1, 1000),
    )
    x_test, y_test = _sine(rng, 5000, noise)
    basis, rows = legendre(x_test[:, None], degree), []
    sizes = wholes("size", sizes, degree + 1, 100_000)
    affordable(sum(sizes) * draws, 2_000_000, counted="The sum of sizes × draws")
    for n in sizes:
        x, y = np.stack([_sine(rng, n, noise, sort=False) for _ in range(draws)], axis=1)
        design = legendre(x[..., None], degree)
        weights = solvers.least_squares(design, y)
        train = ((solvers.times(design, weights) - y) ** 2).mean(axis=1)
        test = ((weights @ basis.T - y_test) ** 2).mean(axis=1)
        medians = {"test": np.median(test), "gap": np.median(test - train)}
        rows.append({"n": n, "train": train.mean(), **medians, "mean_test": test.mean()})
    settings = {"degree": degree, "noise": float(noise), "draws": draws, "seed": int(seed)}
    return lesson_report("learning_curve", settings, rows)


def ridge_path(
    penalties: Iterable[float] = (0, 1e-12, 1e-6, 1e-3, 1e-1, 10),
    *,
    degree: int = 15,
    n: int = 30,
    noise: float = 0.2,
    seed: int = 1,
) -> Report:
    """Fit one polynomial class to one sample at each ridge penalty; test on 5,000 fresh rows.

    Parameters
    ----------
    penalties : iterable of float
        As scikit-learn's ``alpha``, on the coefficients of x, x², ... but not the intercept.
    degree, n, noise, seed
        The polynomial, the training rows, the noise's standard deviation and the stream.

    Examples
    --------
    >>> round(ridge_path([1e-3]).lesson.table["test"][0], 4)
    0.0484
    """
    rng, degree = generator(seed), whole("degree", degree, 1, 20)
    n = whole("n", n, degree + 1, 10_000)
    x, y = np.hstack([_sine(rng, n, noise), _sine(rng, 5000, noise)])
    design, rows = powers(x[:, None], degree), []
    for penalty in sorted({real("penalty", p, 0, 1e12) for p in several("penalties", penalties)}):
        prior = penalty * (np.arange(degree + 1) > 0)
        [w] = solvers.ridge(design[None, :n], y[None, :n], prior)
        rows.append(
            {"penalty": penalty, **_errors(design @ w, y, n), "norm": np.linalg.norm(w[1:])}
        )
    settings = {"degree": degree, "n": n, "noise": float(noise), "seed": int(seed)}
    return lesson_report("ridge_path", settings, rows)


@heeding_signals(Exception)
def random_labels(model: Any = None, *, n: int = 500, seed: int = 0) -> Report:
    """Train one classifier on labels that follow a rule, and on coin flips.

    The inputs are ten Gaussian columns, and the rule is the sign of the first two's sum. To try
    your own data, use ``erm_magic.random_labels``.

    Parameters
    ----------
    model : classifier, optional
        Cloned before fitting. The default is a forest of 200 trees.
    n, seed : int
        The rows, of which 40% are held out, and the random stream.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> random_labels(DecisionTreeClassifier()).lesson.table["train"]
    (1.0, 1.0)
    """
    from sklearn.base import clone
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    rng, n = generator(seed), whole("n", n, 20, 20_000)
    model = RandomForestClassifier(200, random_state=seed) if model is None else model
    X, rows = rng.normal(size=(n, 10)), []
    for name, y in {"real": 1 * (X[:, 0] + X[:, 1] > 0), "random": rng.integers(0, 2, n)}.items():
        train, test = train_test_split(np.arange(n), test_size=0.4, random_state=seed)
        try:
            with kept_random_state():
                predictions = clone(model).fit(X[train], y[train]).predict(X)
        except Exception as error:
            raise InputError(
                f"Cannot train the model ({type(error).__name__}). Pass a classifier."
            ) from error
        if not np.isin(predictions, (0, 1)).all():
            raise InputError("The model does not predict the labels 0 and 1. Pass a classifier.")
        right = np.ravel(predictions) == y
        rows.append({"labels": name, "train": right[train].mean(), "test": right[test].mean()})
    settings = {"model": type(model).__name__, "n": n, "n_test": len(test), "seed": int(seed)}
    return lesson_report("random_labels", settings, rows)
