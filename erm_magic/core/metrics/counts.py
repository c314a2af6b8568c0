"""Metrics of the confusion counts: ratios per class, their averages, and Matthews' correlation."""

import math

import numpy as np

from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.table import Coded, Linear, Metric, heavy_weight

# A ratio's numerator and denominator, as multiples of a class's hits, true rows,
# predicted rows and all rows.
_RECALL = (1, 0, 0, 0), (0, 1, 0, 0)
_RATIOS = {
    "balanced_accuracy": _RECALL,
    "recall": _RECALL,
    "precision": ((1, 0, 0, 0), (0, 0, 1, 0)),
    "specificity": ((1, -1, -1, 1), (0, -1, 0, 1)),
    "f1": ((2, 0, 0, 0), (0, 1, 1, 0)),
    "jaccard": ((1, 0, 0, 0), (-1, 1, 1, 0)),
}
# What a true positive, a false negative and a false positive (the columns) add to those four.
_CELLS = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]])


def tally(coded: Coded, weights: Array) -> Array:
    """Return four rows with a column per class: hits, true rows, predicted rows and all rows."""
    size = len(coded.classes)
    hits = np.bincount(coded.truth, weights * (coded.truth == coded.guess), size)
    true, predicted = (np.bincount(codes, weights, size) for codes in (coded.truth, coded.guess))
    return np.array([hits, true, predicted, np.full(size, true.sum())])


def ratio_terms(base: str, counts: Array) -> Array:
    """Return each class's numerator and denominator."""
    return np.asarray(_RATIOS[base] @ counts)


def _influence(slopes: Array, coded: Coded, weights: Array) -> Array:
    """Return each row's influence, given a statistic's slopes along the tally."""
    hits, true, predicted, total = slopes
    hit = hits[coded.truth] * (coded.truth == coded.guess)
    return np.asarray(weights * (hit + true[coded.truth] + predicted[coded.guess] + total.sum()))


def ratio(metric: Metric, coded: Coded, weights: Array) -> Linear:
    """Return precision, recall or their like: for one class, or averaged as scikit-learn does."""
    counts = tally(coded, weights)
    above, below = ratio_terms(metric.base, counts)
    focus = np.isin(np.arange(len(above)), coded.focus)
    counted = focus
    if metric.base == "balanced_accuracy":
        counted = focus & (counts[1] > 0)
    elif metric.average == "macro" and metric.labels is None:
        counted = focus & (counts[1] + counts[2] > 0)
    mass = counted * {"weighted": counts[1], "micro": below}.get(str(metric.average), 1.0)
    if not (mass * below).any():
        return Linear(0.0, 0 * weights, unseen=(0.0, 1.0))
    share, safe = mass / mass.sum(), np.where(below > 0, below, np.inf)
    ratios = np.clip(above / safe, 0, 1)
    value = float(mass @ ratios / mass.sum())
    top, bottom = np.array(_RATIOS[metric.base])[:, :, None]
    slopes = share / safe * (top - bottom * (value if metric.average == "micro" else ratios))
    if metric.average == "weighted":
        slopes[1] += counted * (ratios - value) / mass.sum()
    heavy = heavy_weight(weights)
    hit = heavy * float(top[0, 0])
    reach = np.array([ratios * heavy / (safe + heavy), (1 - ratios) * hit / (safe + hit)]) * share
    left_out = 1 - counted.sum() / focus.sum()
    unseen = float(left_out), float(share[below <= 0].sum())
    down, up = np.linalg.norm(reach, axis=1).tolist()
    bias = 0.0
    if metric.average in ("macro", "weighted") and metric.base in ("f1", "jaccard", "precision"):
        row = float(weights @ weights / weights.sum())
        total = mass.sum() / (row if metric.average == "weighted" else 1)
        bias = float(_bias(metric, counts[:, counted] / row) / total)
    return Linear(value, _influence(slopes, coded, weights), (down, up), unseen, bias)


def _bias(metric: Metric, counts: Array) -> float:
    """Return the second-order bias of the classes' ratios, each times its mass, in total.

    A class of one or two rows hides its own spread, so it borrows one row from the average.
    """
    hits, true, predicted, _ = counts
    cells = np.array([hits, true - hits, predicted - hits])
    sizes = np.maximum(cells.sum(axis=0), 1)
    cells = (cells + (cells.sum(axis=1) / cells.sum())[:, None]) * sizes / (sizes + 1)
    top, bottom = _RATIOS[metric.base] @ _CELLS
    below = np.maximum(bottom @ cells, 1)
    slopes = (top[:, None] - bottom[:, None] * (top @ cells) / below) / below
    mass, gains = (_CELLS[1] @ cells, _CELLS[1]) if metric.average == "weighted" else (1, 0 * top)
    bends = slopes * (gains[:, None] - mass * bottom[:, None] / below)
    return float((cells * bends).sum(axis=0) @ (1 + 1 / sizes))


def _correlation(counts: Array) -> tuple[float, float, float]:
    hits, true, predicted = counts[:3]
    total = true.sum()
    spreads = [float(rows @ (rows.sum() - rows)) for rows in (true, predicted)]
    scale = math.sqrt(spreads[0] * spreads[1])
    value = float(hits.sum() * total - true @ predicted) / scale if scale else 0.0
    return min(max(value, -1.0), 1.0), spreads[0], spreads[1]


def mcc(metric: Metric, coded: Coded, weights: Array) -> Linear:
    """Return Matthews' correlation."""
    counts = tally(coded, weights)
    hits, true, predicted, total = counts
    value, true_spread, predicted_spread = _correlation(counts)
    if not (scale := math.sqrt(true_spread * predicted_spread)):
        return Linear(0.0, 0 * weights, unseen=(1.0, 0.0))
    slopes = [
        total / scale,
        (hits.sum() - predicted) / scale - value * (total - true) / true_spread,
        -true / scale - value * (total - predicted) / predicted_spread,
        0 * total,
    ]
    # One more row moves it most by joining, or by confusing, the rarest and the commonest class.
    order = np.lexsort((hits, predicted, true))
    moves, heavy = [0.0], heavy_weight(weights)
    for actual, guess in order[[[0, 0], [0, -1], [-1, 0]]]:
        padded = counts.copy()
        padded[[0, 1, 2], [actual, actual, guess]] += heavy * np.array([actual == guess, 1, 1])
        moves.append(_correlation(padded)[0] - value)
    return Linear(value, _influence(np.array(slopes), coded, weights), (-min(moves), max(moves)))
