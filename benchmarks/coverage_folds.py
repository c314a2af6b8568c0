"""Coverage and width of the intervals on cross-validations and searches, and their paired test.

The truth is a setting's mean score over all samples. Width is relative to 3.92 standard deviations
of the estimate's error, which no interval can beat by much.
"""

import functools

import coverage_learners as quick
import numpy as np
from coverage_learners import Task, linear, neighbours, ridge, signs, subsets, trees

from erm_magic.core.assess import assess
from erm_magic.core.metrics import METRICS, score_rows
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.scores import CrossValidation, Folds, Search


def search_of(task, rng, n):
    """Return a search of the task's settings on a fresh sample, with its folds' predictions."""
    (y, tests, guesses), metric = task.trial(rng, n), METRICS[task.metric]
    outputs = [[[guess[test]] for test in tests] for guess in guesses]
    if metric.family == "mean":
        losses = np.array([score_rows(metric, y, guess).losses for guess in guesses])
        means = np.array([losses[:, test].mean(axis=1) for test in tests]).T
        scores = np.vectorize(metric.from_loss)(means)
    else:
        scores = np.array([[score_rows(metric, y[t], g[t]).value for t in tests] for g in guesses])
    best = int(np.argmax(scores.mean(axis=1) * (1 if metric.higher_is_better else -1)))
    folds = Folds(n, tuple(map(len, tests)), 1 / (task.folds - 1), tests=tests, y=y)
    return metric, folds, scores, outputs, best


def report_on(metric, folds, scores, outputs, best, *, seen):
    outputs = outputs if seen else [()] * len(scores)
    record = CrossValidation(Learner(""), folds, metric, scores[best], outputs=outputs[best])
    if (count := len(scores)) > 1:
        names = list(map(str, range(count)))
        record = Search(record, "", names, scores, best, range(count), frozenset(), True, outputs)
    return assess(record)


@functools.lru_cache(maxsize=1)
def _searches(task, n, samples):
    rng = np.random.default_rng(n)
    return [search_of(task, rng, n) for _ in range(samples)]


def measure(task, n, samples, *, seen):
    """Return the coverage, the width, the share called unstable, and that with a wrong verdict."""
    searches = _searches(task, n, samples)
    truths = np.mean([scores.mean(axis=1) for _, _, scores, _, _ in searches], axis=0)
    truly_best = str(np.argmax(truths * (1 if METRICS[task.metric].higher_is_better else -1)))
    rows = []
    for search in searches:
        report = report_on(*search, seen=seen)
        (found,), truth = report.evaluations, truths[search[-1]]
        settings = report.selection.settings if report.selection else ()
        wronged = any(s.label == truly_best and s.standing == "worse" for s in settings)
        low, high, error = found.interval.low, found.interval.high, found.value - truth
        rows.append((low <= truth <= high, high - low, found.unstable, wronged, error))
    covered, width, unstable, wronged, _ = np.mean(rows, axis=0)
    return covered, width / (3.92 * np.std(np.array(rows)[:, -1])), unstable, wronged


PATH = ridge(*np.logspace(-2, 3, 12))
LAPLACE = linear(1, errors=lambda rng, n: rng.laplace(size=n))
TUNING = [
    Task("ridge", "accuracy", signs(linear(1)), ridge(1)),
    Task("ridge on noise", "accuracy", signs(linear(0)), ridge(1)),
    Task("1 neighbour", "accuracy", signs(linear(1, 6)), neighbours(1)),
    Task("ridge, Laplace errors", "mse", LAPLACE, ridge(1)),
    Task("ridge, 3 folds", "mse", linear(1), ridge(1), 3),
    Task("ridge", "roc_auc", signs(linear(0.5), 1), ridge(1)),
    Task("ridge", "f1", signs(linear(1), 1.5), ridge(1)),
    Task("12 penalties", "accuracy", signs(linear(1)), PATH),
    Task("12 penalties", "mse", linear(1), PATH),
    Task("100 sets of noise columns", "accuracy", signs(linear(0, 60)), subsets(100, 3), 3),
    Task("2 equal sets of columns", "accuracy", signs(linear(0, 60)), subsets(2, 10)),
    Task("2 equal sets of columns", "mse", linear(0, 60), subsets(2, 10)),
    Task("depth-4 tree on XOR", "accuracy", quick.xor, trees(4)),
    Task("depth-5 tree on quadrants", "accuracy", quick.quadrants, trees(5), 10),
]
COUNTS = neighbours(*range(1, 40, 4))
PENALTIES = ridge(*np.geomspace(0.1, 300, 20))
LEARNERS = [
    Task("credit, linear", "accuracy", quick.credit, ridge(3)),
    Task("ring, 15 neighbours", "accuracy", quick.ring, neighbours(15)),
    Task("ring, depth-5 tree", "accuracy", quick.ring, trees(5)),
    Task("credit, linear, 3 folds", "accuracy", quick.credit, ridge(3), 3),
    Task("ring, 15 neighbours, 10 folds", "accuracy", quick.ring, neighbours(15), 10),
    Task("credit, linear", "roc_auc", quick.credit, ridge(3)),
    Task("ring, 15 neighbours", "f1", quick.ring, neighbours(15)),
    Task("hills, 10 neighbours", "mse", quick.hills, neighbours(10)),
    Task("hills, linear", "r2", quick.hills, ridge(3)),
    Task("stripes, depth-3 tree (unstable)", "accuracy", quick.stripes, trees(3)),
]
SEARCHES = [
    Task("credit, 20 penalties", "accuracy", quick.credit, PENALTIES),
    Task("ring, 10 counts of neighbours", "accuracy", quick.ring, COUNTS),
    Task("credit, 60 sets of columns, 3 folds", "accuracy", quick.credit, subsets(60, 6), 3),
    Task("hills, 20 penalties", "mse", quick.hills, PENALTIES),
    Task("hills, 10 counts of neighbours", "mse", quick.hills, COUNTS),
    Task("hills, 10 counts of neighbours, 3 folds", "rmse", quick.hills, COUNTS, 3),
    Task("ring, 10 counts of neighbours", "roc_auc", quick.ring, COUNTS),
]
