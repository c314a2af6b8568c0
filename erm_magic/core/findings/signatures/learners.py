"""The two small learners that stand in for an honest model, and how they are compared."""

import math

import numpy as np

from erm_magic.core.findings.signatures.table import SimpleFit, Table
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions

# A ridge does without a row's group by doing without one of this many folds of groups.
FOLDS = 5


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


def apart(
    table: Table, train: Positions, places: Positions, theirs: Positions, own: Positions
) -> SimpleFit:
    """Return our best learner on some scored rows, which never sees their ``own`` group."""
    A, B, targets = table.z(train), table.z(table.test[places]), table.targets(train)
    linear = np.tile(targets.mean(axis=0), (len(places), 1))
    for fold in np.unique(own % FOLDS):
        if (rows := theirs % FOLDS != fold).any():
            linear[own % FOLDS == fold] = ridge(A[rows], targets[rows], B[own % FOLDS == fold])
    near = targets[nearest(np.where(own[:, None] == theirs, np.inf, squared_distances(B, A)), 15)]
    return table.reference(places, linear, near[:, :3].mean(axis=1), near.mean(axis=1))


def beats(better: Floats, worse: Floats, *, ratio: float, errors: float) -> bool:
    """Whether losses are at most ``ratio`` of others on the same rows, by so many errors.

    The errors are those of the gains' signed ranks: a few vast gains would hide all the others.
    """
    if not better.mean() <= ratio * worse.mean():
        return False
    sizes = np.abs(worse - better)
    gains = np.sign(worse - better) * np.searchsorted(np.sort(sizes), sizes, "right")
    return bool(gains.mean() * math.sqrt(len(gains)) > errors * gains.std())
