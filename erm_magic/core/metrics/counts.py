"""Metrics of the confusion counts: ratios per class, their averages, MCC and kappa."""

import math
from dataclasses import replace

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.metric import Coded, Linearization, Metric, Scored, Terms, heavy_weight

# What a true positive, a false negative and a false positive (the columns) add to a tally.
_CELLS = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]])
# Weighted kappa holds a number for each pair of classes: 32 MB for this many.
_MOST_GRADES = 2000


def tally(coded: Coded, weights: Array) -> Array:
    """Return four rows with a column per class: hits, true rows, predicted rows and all rows."""
    size = len(coded.classes)
    if coded.multilabel:
        marks = coded.truth & coded.guess, coded.truth, coded.guess
        # Unlike @, einsum makes no copy of the marks as floats.
        sums = (np.einsum("i,ij->j", weights, mark) for mark in marks)
        return np.array([*sums, np.full(size, weights.sum())])
    hits = np.bincount(coded.truth, weights * (coded.truth == coded.guess), size)
    true, predicted = (np.bincount(codes, weights, size) for codes in (coded.truth, coded.guess))
    return np.array([hits, true, predicted, np.full(size, true.sum())])


def _influence(slopes: Array, coded: Coded, weights: Array) -> Array:
    """Return each row's influence, given a statistic's slopes along the tally."""
    hits, true, predicted, total = slopes
    if coded.multilabel:
        marks = coded.truth & coded.guess, coded.truth, coded.guess
        moves = sum(np.einsum("ij,j->i", *pair) for pair in zip(marks, slopes[:3], strict=True))
        return np.asarray(weights * (moves + total.sum()))
    hit = hits[coded.truth] * (coded.truth == coded.guess)
    return np.asarray(weights * (hit + true[coded.truth] + predicted[coded.guess] + total.sum()))


def ratio(rows: Scored) -> Linearization:
    """Return precision, recall or their like: for one class, or averaged as scikit-learn does."""
    metric, coded, weights = rows.metric, rows.codes, rows.mass
    assert metric.ratio is not None
    counts = tally(coded, weights)
    above, below = metric.ratio.terms @ counts
    counted = _counted(metric, coded, counts)
    mass = counted * {"weighted": counts[1], "micro": below}.get(str(metric.average), 1.0)
    if not (mass * below).any():
        undefined = 1.0 if mass.any() else np.mean(below[counted] <= 0)
        return Linearization(float(metric.zero_division * undefined), 0 * weights, unseen=(0, 1))
    share, safe = mass / mass.sum(), np.where(below > 0, below, np.inf)
    ratios = np.where(below > 0, np.clip(above / safe, 0, 1), metric.zero_division)
    value = float(mass @ ratios / mass.sum())
    top, bottom = np.array(metric.ratio.terms)[:, :, None]
    slopes = share / safe * (top - bottom * (value if metric.average == "micro" else ratios))
    if metric.average == "weighted":
        slopes[1] += counted * (ratios - value) / mass.sum()
    heavy = heavy_weight(weights)
    hit, miss = heavy * float(top[0, 0]), heavy * max(1.0, float(bottom[1, 0]))
    reach = np.array([ratios * miss / (safe + miss), (1 - ratios) * hit / (safe + hit)]) * share
    unseen = float(1 - counted.sum() / len(coded.focus)), float(share[below <= 0].sum())
    down, up = (np.linalg.norm(reach, axis=1) * labels_together(coded)).tolist()
    bias = 0.0
    if metric.average in ("macro", "weighted") and metric.ratio.leans:
        row = float(weights @ weights / weights.sum())
        total = mass.sum() / (row if metric.average == "weighted" else 1)
        bias = float(_bias(metric, metric.ratio.terms, counts[:, counted] / row) / total)
    reaches = min(down, value), min(up, 1 - value)
    return Linearization(value, _influence(slopes, coded, weights), reaches, unseen, bias)


def _counted(metric: Metric, coded: Coded, counts: Array) -> Array:
    """Return which classes enter the average."""
    focus = np.zeros(len(coded.classes), bool)
    focus[coded.focus] = True
    if metric.ratio and metric.ratio.every_class:
        return np.asarray(focus & (counts[1] > 0))
    if metric.average == "macro" and metric.labels is None and not coded.multilabel:
        # A class counts if any row shows it, even one that weighs nothing.
        shown = counts[1] + counts[2] > 0
        if not shown.all():
            shown[coded.truth] = shown[coded.guess] = True
        return np.asarray(focus & shown)
    return focus


def labels_together(coded: Coded) -> float:
    """Return how many times further a row reaches for moving several classes at once."""
    return math.sqrt(max(coded.truth.sum() / len(coded.truth), 1)) if coded.multilabel else 1.0


def row_shortfall(rows: Scored) -> Array:
    """Return 1 minus the ratio among each row's own labels."""
    assert rows.metric.ratio is not None
    focus = rows.codes.focus if rows.metric.labels else slice(None)
    truth, guess = (marks[:, focus] for marks in (rows.codes.truth, rows.codes.guess))
    counts = [marks.sum(axis=1) for marks in (truth & guess, truth, guess)]
    counts.append(np.full(rows.n, truth.shape[1]))
    above, below = rows.metric.ratio.terms @ np.array(counts)
    ratios = np.where(below > 0, above / np.where(below > 0, below, 1), rows.metric.zero_division)
    return np.asarray(1 - ratios)


def seen_from_one(rows: Scored, mirror: Metric) -> Scored:
    """Return a metric of the class 0 or −1 as ``mirror``, the same metric of the class 1."""
    metric, coded = rows.metric, rows.codes
    if metric.average or coded.focus[0] or coded.classes.tolist() not in ([0, 1], [-1, 1]):
        return rows
    mirror = replace(mirror, labels=metric.labels, zero_division=metric.zero_division)
    return replace(rows, metric=mirror, coded=replace(coded, focus=np.array([1])))


def _bias(metric: Metric, terms: Terms, counts: Array) -> float:
    """Return the second-order bias of the classes' ratios, each times its mass, in total.

    A class of one or two rows hides its own spread, so it borrows one row from the average.
    """
    hits, true, predicted, _ = counts
    cells = np.array([hits, true - hits, predicted - hits])
    sizes = np.maximum(cells.sum(axis=0), 1)
    cells = (cells + (cells.sum(axis=1) / cells.sum())[:, None]) * sizes / (sizes + 1)
    top, bottom = terms @ _CELLS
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


def mcc(rows: Scored) -> Linearization:
    """Return Matthews' correlation."""
    coded, weights = rows.codes, rows.mass
    counts = tally(coded, weights)
    hits, true, predicted, total = counts
    value, true_spread, predicted_spread = _correlation(counts)
    if not (scale := math.sqrt(true_spread * predicted_spread)):
        return Linearization(0.0, 0 * weights, unseen=(1.0, 0.0))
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
    return Linearization(
        value, _influence(np.array(slopes), coded, weights), (-min(moves), max(moves))
    )


def kappa(rows: Scored) -> Linearization:
    """Return Cohen's kappa: 1 minus the disagreement, as a share of what chance would give."""
    coded, weights = rows.codes, rows.mass
    _, true, predicted, _ = tally(coded, weights)
    total, power = weights.sum(), {None: 0, "linear": 1, "quadratic": 2}[rows.metric.level]
    # As in scikit-learn, a class's grade is its place among the classes that the rows show.
    shown = np.zeros(len(true), bool)
    shown[coded.truth] = shown[coded.guess] = True
    grades = np.cumsum(shown).astype(float)
    apart = (coded.truth != coded.guess) * np.abs(
        grades[coded.truth] - grades[coded.guess]
    ) ** power
    from_true, from_predicted = (_distances(s / total, grades, power) for s in (true, predicted))
    if (chance := float(true @ from_predicted / total)) <= 1e-15:
        raise InputError(
            "cohen_kappa is undefined, since the rows hold one class. Score more rows."
        )
    left = float(weights @ apart / total) / chance
    by_chance = from_predicted[coded.truth] + from_true[coded.guess] - chance
    # One more row moves it most by confusing the two end classes, or by hitting the rarest.
    step, far = (
        heavy_weight(weights) / (total + heavy_weight(weights)),
        np.ptp(grades[shown]) ** power,
    )
    most = float((from_true + from_predicted)[shown].max())
    worse = ((1 - step) * left * chance + step * far) / (chance + step * max(far - 2 * chance, 0))
    better = (1 - step) * left * chance / (chance + step * (most - 2 * chance))
    reach = min(max(worse - left, 0.0), 2 - left), max(left - better, 0.0)
    return Linearization(1 - left, weights * (left * by_chance - apart) / (chance * total), reach)


def _distances(shares: Array, grades: Array, power: int) -> Array:
    """Return each class's mean disagreement with a class that is drawn by these shares."""
    if not power:
        return np.asarray(shares.sum() - shares)
    if len(grades) > _MOST_GRADES:
        raise InputError(f"There are {len(grades):,} classes, too many to be grades. Choose mae.")
    return np.asarray(np.abs(grades[:, None] - grades) ** power @ shares)
