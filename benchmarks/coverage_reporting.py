"""The worlds whose figures are published. No method or constant is chosen by its results here.

A miss is reported as a miss. To mend one, move its world to the tuning worlds, and write a new
one of the same kind here before changing the method.
"""

import numpy as np
from coverage_worlds import Rows, World, agreement, labels, median_error, several_labels
from scipy import signal, special


def prices(rng, n):
    """Positive targets, with errors in proportion to their size."""
    prediction = rng.gamma(6, 20, n)
    return Rows(prediction * rng.gamma(25, 1 / 25, n), prediction)


def demand(rng, n):
    """Counts, some of them zero, and a forecast that is a tenth too high."""
    rate = rng.gamma(3, 2, n) + 0.5
    return Rows(rng.poisson(rate).astype(float), 1.1 * rate)


def rounded_demand(rng, n):
    rows = demand(rng, n)
    return Rows(rows.y_true, rows.y_pred.round())


def churn(rng, n, *, cut=None):
    """One row in six is positive, and the model sees its chance through noise."""
    chance = rng.beta(0.6, 3, n).clip(1e-4, 1 - 1e-4)
    guess = special.expit(special.logit(chance) + 0.7 * rng.normal(size=n))
    y = (rng.random(n) < chance).astype(int)
    return Rows(y, guess if cut is None else (guess > cut).astype(int), classes=range(2))


def churn_labels(rng, n):
    return churn(rng, n, cut=0.3)


def topics(rng, n):
    """Seven classes of falling size. The rarer ones are more often taken for the first."""
    y = rng.choice(7, n, p=1 / np.arange(1, 8) / np.sum(1 / np.arange(1, 8)))
    other = np.where(rng.random(n) < 0.5, 0, rng.integers(7, size=n))
    return Rows(y, np.where(rng.random(n) < 0.1 + 0.05 * y, other, y), classes=range(7))


def surveyed(draw):
    """Three strata, whose rows weigh 1, 3 and 8."""

    def redraw(rng, n):
        rows = draw(rng, n)
        rows.weights = rng.choice([1.0, 3, 8], n, p=[0.6, 0.3, 0.1])
        return rows

    return redraw


def patients(rng, n):
    """One to eight visits each, and some patients are harder than others."""
    groups = np.repeat(np.arange(n), rng.integers(1, 9, n))[:n]
    errors = rng.gamma(4, 0.25, n)[groups] * rng.normal(size=n)
    return Rows(errors, np.zeros(n), groups=groups)


def weekly(rng, n):
    """Each error is the sum of a week's shocks, as in a forecast seven days ahead."""
    return Rows(np.convolve(rng.normal(size=n + 6), np.ones(7), "valid"), np.zeros(n), ordered=True)


def slow_level(rng, n):
    """Noise around a level that wanders with a memory of 0.95."""
    level = signal.lfilter([0.3], [1, -0.95], rng.normal(size=n + 300))[300:]
    return Rows(level + 0.5 * rng.normal(size=n), np.zeros(n), ordered=True)


APPROXIMATE = [
    *(World("prices", metric, prices) for metric in ("mse", "mae", "mape", "r2")),
    *(World("demand", metric, demand) for metric in ("rmse", "mae", "r2")),
    *(World("churn", metric, churn) for metric in ("log_loss", "roc_auc", "average_precision")),
    *(World("churn", metric, churn_labels) for metric in ("mcc", "f1_macro")),
    *(
        World("7 topics", metric, topics)
        for metric in ("mcc", "f1_macro", "f1_weighted", "precision_macro", "recall_macro")
    ),
    World("churn, survey weights", "accuracy", surveyed(churn_labels)),
    World("churn, survey weights", "roc_auc", surveyed(churn)),
    World("prices, survey weights", "mae", surveyed(prices)),
    *(
        World(f"8 labels a row{kind}", metric, several_labels(error))
        for kind, error in (("", 0.2), (", near-perfect", 0.02))
        for metric in ("f1_micro", "f1_macro", "precision_weighted", "jaccard_macro")
    ),
    *(
        World("8 labels a row", metric, several_labels(0.2, ranked=True))
        for metric in ("roc_auc_macro", "roc_auc_micro", "average_precision_macro")
    ),
    World("patients", "mae", patients),
    World("patients", "rmse", patients),
]
FUNCTIONS = [
    World("prices", median_error, prices),
    World("20 classes", agreement, labels([0.05] * 20, 0.3)),
]
