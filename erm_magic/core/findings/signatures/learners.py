"""The two small learners that stand in for an honest model, and how they are compared."""

import math

import numpy as np

from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions


def ridge(train: Floats, targets: Floats, test: Floats, penalty: float = 1.0) -> Floats:
    """Return the predictions of a ridge regression."""
    centre, mean = train.mean(axis=0), targets.mean(axis=0)
    train = train - centre
    if train.shape[1] > len(train):
        gram = train @ train.T + penalty * np.eye(len(train))
        weights = train.T @ np.linalg.solve(gram, targets - mean)
    else:
        gram = train.T @ train + penalty * np.eye(train.shape[1])
        weights = np.linalg.solve(gram, train.T @ (targets - mean))
    return np.asarray((test - centre) @ weights + mean)


def squared_distances(test: Floats, train: Floats) -> Floats:
    """Return the squared distance from each test row to each training row."""
    squares: Floats = (-2 * test) @ train.T
    squares += np.einsum("ij,ij->i", train, train)
    squares += np.einsum("ij,ij->i", test, test)[:, None]
    return squares


def nearest(distances: Floats, count: int) -> Positions:
    """Return the places of each row's smallest distances, nearest first."""
    count = min(count, distances.shape[1])
    places = np.argpartition(distances, count - 1, axis=1)[:, :count]
    order = np.take_along_axis(distances, places, axis=1).argsort(axis=1, kind="stable")
    return np.take_along_axis(places, order, axis=1)


def beats(better: Floats, worse: Floats, *, ratio: float, errors: float) -> bool:
    """Whether losses are at most ``ratio`` of others on the same rows, by so many errors."""
    gains = worse - better
    sure = gains.mean() * math.sqrt(len(gains)) > errors * gains.std()
    return bool(sure and better.mean() <= ratio * worse.mean())
