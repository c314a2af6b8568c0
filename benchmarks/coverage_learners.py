"""Data and quick learners for the audit of cross-validation.

A learner takes training rows, their labels and test rows, and returns one row of predictions for
each of its settings.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sklearn
from scipy import spatial, special
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


@dataclass(frozen=True)
class Task:
    name: str
    metric: str
    draw: Callable
    learner: Callable
    folds: int = 5

    def trial(self, rng, n):
        """Return the labels, each fold's test rows, and each setting's out-of-fold predictions."""
        X, y = self.draw(rng, n)
        tests = np.array_split(np.arange(n), self.folds)
        with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
            parts = [self.learner(np.delete(X, t, 0), np.delete(y, t), X[t]) for t in tests]
        guesses = np.hstack(parts)
        return y, tests, (guesses > 0.5).astype(int) if self.metric in LABELS else guesses


LABELS = ("accuracy", "f1")


def linear(signal, d=20, errors=None):
    def draw(rng, n):
        X = rng.normal(size=(n, d))
        return X, signal * X[:, :5].sum(1) + (errors(rng, n) if errors else rng.normal(size=n))

    return draw


def signs(draw, cut=0):
    def redraw(rng, n):
        X, y = draw(rng, n)
        return X, (y > cut).astype(int)

    return redraw


def xor(rng, n):
    X = rng.normal(size=(n, 6))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def quadrants(rng, n):
    X = rng.uniform(-1, 1, (n, 8))
    return X, ((X[:, 0] * X[:, 1] > 0) ^ (rng.random(n) < 0.05)).astype(int)


def stripes(rng, n):
    """The label is the sign of a product of two waves, so neither column helps alone."""
    X = rng.uniform(0, 1, (n, 4))
    product = np.sin(3 * np.pi * X[:, 0]) * np.cos(np.pi * X[:, 1])
    return X, (product + 0.1 * rng.normal(size=n) > 0).astype(int)


def ring(rng, n):
    X = rng.normal(size=(n, 4))
    return X, (rng.random(n) < special.expit(2 * (X[:, 0] ** 2 + X[:, 1] ** 2 - 2))).astype(int)


def hills(rng, n):
    X = rng.uniform(-1, 1, (n, 5))
    return X, np.sin(3 * X[:, 0]) + 2 * X[:, 1] ** 2 + X[:, 2] + 0.4 * rng.logistic(size=n)


def credit(rng, n):
    """Twelve correlated columns, and a quarter of the rows positive."""
    X = rng.normal(size=(n, 12)) + 0.7 * rng.normal(size=(n, 1))
    return X, (rng.random(n) < special.expit(X @ 0.6 ** np.arange(12) - 1.7)).astype(int)


def ridge(*alphas):
    def learn(X, y, new):
        centre = X.mean(0)
        values, vectors = np.linalg.eigh((X - centre).T @ (X - centre))
        weights = (y @ (X - centre) @ vectors) / (values + np.array(alphas)[:, None])
        return weights @ ((new - centre) @ vectors).T + y.mean()

    return learn


def neighbours(*counts):
    def learn(X, y, new):
        nearest = spatial.KDTree(X).query(new, np.arange(1, max(counts) + 1))[1]
        return np.array([y[nearest[:, :count]].mean(1) for count in counts])

    return learn


def trees(*depths):
    def learn(X, y, new):
        kind = DecisionTreeRegressor if y.dtype.kind == "f" else DecisionTreeClassifier
        return np.array([kind(max_depth=d, random_state=0).fit(X, y).predict(new) for d in depths])

    return learn


def subsets(count, size):
    """Least squares on each of many fixed sets of columns: settings that are hardly alike."""

    def learn(X, y, new):
        order = np.random.default_rng(0).random((count, X.shape[1])).argsort(1)[:, :size]
        centred, new = X - X.mean(0), new - X.mean(0)
        grams = (centred.T @ centred)[order[:, :, None], order[:, None]]
        weights = np.linalg.solve(grams, (y @ centred)[order][..., None])[..., 0]
        return np.einsum("nms,ms->mn", new[:, order], weights) + y.mean()

    return learn
