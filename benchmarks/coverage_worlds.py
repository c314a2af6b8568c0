"""Synthetic test sets for the coverage audit, and the share of samples that a method covers."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import signal, special

from erm_magic import InputError
from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.metrics import resolve_metric, score_rows
from erm_magic.core.records.units import find_units

DELTA = 0.05
POPULATION = 3_000_000
# An error of a tenth of an interval's standard error in the truth moves coverage by a point.
POPULATIONS = 10


@dataclass
class Rows:
    y_true: np.ndarray
    y_pred: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    classes: range | None = None
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class World:
    name: str
    metric: str | Callable
    draw: Callable[[np.random.Generator, int], Rows]
    options: dict = field(default_factory=dict)
    method: str | None = None

    def score(self, rows):
        metric = resolve_metric(self.metric, **self.options)
        return score_rows(
            metric, rows.y_true, rows.y_pred, weights=rows.weights, classes=rows.classes
        )

    @functools.cached_property
    def truth(self):
        rng, draws = np.random.default_rng(1), POPULATIONS if self in PROVED else 1
        return np.mean([self.score(self.draw(rng, POPULATION)).value for _ in range(draws)])

    def coverage(self, n, samples):
        """Return the coverage of the interval and of the bound, and the commonest label.

        A withheld interval counts as a miss. Samples on which the metric is undefined (an AUC
        with no positive row) are drawn again.
        """
        rng, hits, labels = np.random.default_rng(n), [], []
        while len(hits) < samples:
            rows = self.draw(rng, n)
            try:
                scored = self.score(rows)
            except InputError:
                continue
            units = find_units(n, rows.groups, ordered=rows.ordered)
            limits = score_limits(scored, units, self.method)
            interval, higher = limits.interval(DELTA), scored.metric.higher_is_better
            bound = limits.pessimistic(math.log(DELTA), higher_is_better=higher)
            holds = bound <= self.truth if higher else bound >= self.truth
            hits.append(
                (interval.low <= self.truth <= interval.high, holds) if interval else (0, 0)
            )
            labels.append(limits.guarantee)
        return *np.mean(hits, axis=0), max(set(labels), key=labels.count)


ERRORS = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "Laplace": lambda rng, size: rng.laplace(size=size),
    "t₃": lambda rng, size: rng.standard_t(3, size),
    "outliers": lambda rng, size: rng.normal(size=size) * np.where(rng.random(size) < 0.005, 20, 1),
}


def regression(errors, outputs=1, spread=2):
    def draw(rng, n):
        prediction = spread * rng.normal(size=(n, outputs))
        return Rows(prediction + ERRORS[errors](rng, (n, outputs)), prediction)

    return draw


def labels(shares, error):
    """Each row's label is replaced by another with probability ``error``."""

    def draw(rng, n):
        y = rng.choice(len(shares), n, p=shares)
        wrong = (rng.random(n) < error) * rng.integers(1, len(shares), n)
        return Rows(y, (y + wrong) % len(shares), classes=range(len(shares)))

    return draw


def probabilities(sharpness, *, shift=0.0, boast=1.0, noise=0.0, sort=False):
    """A calibrated model, whose logits are then multiplied by ``boast``."""

    def draw(rng, n):
        logits = sharpness * rng.normal(size=n) + shift
        logits = np.sort(logits) if sort else logits
        y = ((rng.random(n) < special.expit(logits)) ^ (rng.random(n) < noise)).astype(int)
        return Rows(y, special.expit(boast * logits), classes=range(2))

    return draw


def scores(prevalence, separation, mislabelled=0.0):
    def draw(rng, n):
        y = rng.random(n) < prevalence
        shown = y & (rng.random(n) >= mislabelled)
        return Rows(y.astype(int), rng.normal(size=n) + separation * shown)

    return draw


def class_scores(rng, n):
    y = rng.choice(3, n, p=[0.7, 0.25, 0.05])
    return Rows(y, rng.normal(size=(n, 3)) + 1.5 * np.eye(3)[y], classes=range(3))


def several_labels(error, *, ranked=False):
    """Labels from common to rare that come together. A row that goes wrong spoils many of them."""

    def draw(rng, n):
        def marks():
            leaning = (rng.normal(size=(n, 1)) + rng.normal(size=(n, 8))) / math.sqrt(2)
            return leaning < special.ndtri(np.geomspace(0.5, 0.03, 8))

        y = marks()
        guess = np.where(rng.random((n, 1)) < error, marks(), y)
        return Rows(y, 2 * guess + rng.normal(size=y.shape) if ranked else guess)

    return draw


def skewed_targets(rng, n):
    prediction = 2 * rng.lognormal(0, 0.7, n)
    return Rows(prediction + rng.normal(size=n), prediction)


def weighted(draw):
    def redraw(rng, n):
        rows = draw(rng, n)
        rows.weights = rng.lognormal(size=n)
        return rows

    return redraw


def rebalanced(rng, n):
    """The rare class weighs ten times as much, and is also where the errors are."""
    y = rng.random(n) < 0.1
    return Rows(y, y ^ (rng.random(n) < np.where(y, 0.3, 0.02)), np.where(y, 10.0, 1.0))


def grouped(rng, n, *, equal=False):
    groups = np.arange(n) // 5 if equal else np.cumsum(rng.random(n) < 0.2)
    wrong = rng.random(n) < rng.beta(0.3, 2, groups.max() + 1)[groups]
    return Rows(np.zeros(n, int), wrong.astype(int), groups=groups)


def grouped_errors(rng, n):
    groups = np.cumsum(rng.random(n) < 0.2)
    errors = rng.normal(size=n) + rng.normal(size=groups.max() + 1)[groups]
    return Rows(errors, np.zeros(n), groups=groups)


def serial(rng, n):
    errors = signal.lfilter([1], [1, -0.7], rng.normal(size=n + 50))[50:]
    return Rows(errors, np.zeros(n), ordered=True)


def serial_labels(rng, n):
    return Rows(serial(rng, n).y_true > 1.8, np.zeros(n, bool), ordered=True)


def median_error(y_true, y_pred):
    return np.median(np.abs(y_true - y_pred))


def squared_error(y_true, y_pred):
    return np.mean((y_true - y_pred) ** 2)


def agreement(y_true, y_pred):
    return np.mean(y_true == y_pred)


RARE = [0.6, 0.3, 0.08, 0.02]
PROVED = [
    World("skewed, sorted", "brier", probabilities(3, sort=True)),
    World("near-perfect", "brier", probabilities(30)),
    World("t₃ errors", "mse", regression("t₃"), {"clip": 25}),
    World("imbalanced", "cost", labels([0.9, 0.1], 0.1), {"costs": [[0, 1], [10, 0]]}),
    World("imbalanced", "precision", labels([0.9, 0.1], 0.1)),
    World("imbalanced", "recall", labels([0.9, 0.1], 0.1)),
    World("near-perfect", "specificity", labels([0.5, 0.5], 0.01)),
    World("imbalanced", "f1", labels([0.9, 0.1], 0.1)),
    World("absent classes", "balanced_accuracy", labels(RARE, 0.2), method="clopper-pearson"),
    World("10 classes", "balanced_accuracy", labels([0.1] * 10, 0.2), method="kl"),
    World("8 labels a row", "f1_samples", several_labels(0.2)),
]
UNCOVERED = [
    World("t₃ errors", "mse", regression("t₃")),
    World("0.5% outliers, 20 times as large", "mse", regression("outliers")),
]
