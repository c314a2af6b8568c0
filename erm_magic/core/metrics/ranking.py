"""Metrics of how scores rank the rows, or each row's classes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.counts import labels_together
from erm_magic.core.metrics.forecasts import SECANT
from erm_magic.core.metrics.metric import Linearization, Scored, heavy_weight

OneClass = Callable[[Array, Array, Array], Linearization]
# Average precision leans high on few positives, so it must allow for more on the low side.
_LOW_SIDE = 1.5


def roc_auc(rows: Scored) -> Linearization:
    """Return the chance that a positive row outranks a negative one."""
    return _over_classes(rows, _one_auc, absent_is_zero=False)


def average_precision(rows: Scored) -> Linearization:
    """Return the mean precision at each positive row's score."""
    return _over_classes(rows, _one_average_precision, absent_is_zero=rows.codes.multilabel)


def beyond_top(rows: Scored) -> Array:
    """Return 1 for each row whose class is not among the k highest. The later class wins a tie."""
    scores, truth, k = rows.codes.guess, rows.codes.truth, rows.metric.level
    if scores.shape[1] == 2 and k == 1:
        second = scores[:, 1]
        cut = 0.5 if 0 <= second.min() <= second.max() <= 1 else 0
        return np.asarray((second > cut) != truth, dtype=float)
    own, later = scores[np.arange(rows.n), truth, None], np.arange(scores.shape[1]) > truth[:, None]
    return np.asarray(((scores > own) | ((scores == own) & later)).sum(axis=1) >= k, dtype=float)


def positives_and_scores(rows: Scored) -> tuple[Array, Array]:
    """Return which rows are positive, and their scores for being so."""
    coded = rows.codes
    if len(coded.focus) > 1:
        raise InputError(
            f"{rows.metric.name} is for two classes, and there are {len(coded.classes):,}. "
            "Name a class with pos_label=."
        )
    return coded.truth == coded.focus[0], coded.guess[:, coded.focus[0]]


def sensitivity_at(rows: Scored) -> Linearization:
    """Return the highest sensitivity of a threshold that has at least the given specificity."""
    (positive, scores), weights, wanted = positives_and_scores(rows), rows.mass, rows.metric.level
    negatives, positives, cell = _levels(positive, scores, weights)
    if not (negatives.any() and positives.any()):
        raise InputError(
            f"{rows.metric.name} is undefined, since y_true lacks positive or negative rows. "
            "Score rows of both kinds."
        )
    cleared = np.minimum(np.cumsum(negatives) / negatives.sum(), 1)
    found = np.clip(1 - np.cumsum(positives) / positives.sum(), 0, 1)
    of_negatives = weights[~positive]
    error = math.sqrt(wanted * (1 - wanted) * (of_negatives @ of_negatives)) / negatives.sum()
    shares = wanted + SECANT * error * np.array([-1, 0, 1])
    lax, cut, strict = np.searchsorted(cleared, shares - 1e-12).clip(max=len(found) - 1).tolist()
    value, above = float(found[cut]), cell // 2 > cut
    # The threshold is itself estimated. Past the highest negative, nothing shows where it lies.
    fall = max(found[lax] - value, value - found[strict] * (shares[2] < 1))
    spread = math.sqrt(cleared[cut] * (1 - cleared[cut]) / (wanted * (1 - wanted)))
    slope = fall / (SECANT * error * spread) if spread else 0.0
    influence = np.where(
        positive,
        (above - value) / positives.sum(),
        slope * (1 - cleared[cut] - above) / negatives.sum(),
    )
    step = _step(weights[positive])
    reach = max(value * step, fall * (not spread)), (1 - value) * step
    return Linearization(value, weights * influence, reach)


def _over_classes(rows: Scored, one_class: OneClass, *, absent_is_zero: bool) -> Linearization:
    """Return the metric of the positive class, or its average over each class against the rest."""
    coded, weights = rows.codes, rows.mass
    marks = coded.truth.T[coded.focus] if coded.multilabel else coded.truth == coded.focus[:, None]
    live = marks if weights.all() else marks[:, weights > 0]
    present = np.flatnonzero(live.any(axis=1) & (absent_is_zero | ~live.all(axis=1)))
    if not len(present):
        raise InputError(
            f"{rows.metric.name} is undefined, since y_true lacks positive or negative rows. "
            "Score rows of both kinds."
        )
    if rows.metric.average == "micro":
        scores = coded.guess.T[coded.focus].ravel()
        pooled = one_class(marks.ravel(), scores, np.tile(weights, len(marks)))
        down, up = (reach * labels_together(coded) ** 2 for reach in pooled.reach)
        influence = pooled.influence.reshape(marks.shape).sum(axis=0)
        return replace(pooled, influence=influence, reach=(down, up))
    weighted = rows.metric.average == "weighted"
    mass = marks[present] @ weights if weighted else np.ones(len(present))
    total = len(marks) if absent_is_zero and not weighted else mass.sum()
    values, influence, reaches, bias = np.zeros(len(present)), np.zeros(rows.n), [], 0.0
    for i, (c, share) in enumerate(zip(present, mass / total, strict=True)):
        one = one_class(marks[c], coded.guess[:, coded.focus[c]], weights)
        values[i] = one.value
        influence += share * one.influence
        reaches.append(share * np.array(one.reach))
        bias += share * one.bias
    value = min(float(mass @ values / total), 1.0)
    if weighted:
        influence += weights * ((values - value) @ marks[present]) / total
    down, up = (np.linalg.norm(reaches, axis=0) * labels_together(coded)).tolist()
    absent = 0.0 if weighted else 1 - len(present) / len(marks)
    unseen = (0.0, absent) if absent_is_zero else (absent, 0.0)
    # One class's reach already allows for its bias.
    return Linearization(value, influence, (down, up), unseen, bias * (len(present) > 1))


def _levels(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the negatives and the positives at each distinct score, and each row's cell."""
    levels, rank = np.unique(scores, return_inverse=True)
    cell = 2 * rank + positive
    negatives, positives = np.bincount(cell, weights, 2 * len(levels)).reshape(-1, 2).T
    return negatives, positives, cell


def _step(weights: Array) -> float:
    """Return the share that one more row would have among these."""
    return float(1 / (1 + weights.sum() / heavy_weight(weights)))


def _one_auc(positive: Array, scores: Array, weights: Array) -> Linearization:
    negatives, positives, cell = _levels(positive, scores, weights)
    value, slopes = _auc(negatives, positives)
    step = _step(weights[positive if positives.sum() <= negatives.sum() else ~positive])
    value, influence = min(float(value), 1.0), weights * np.column_stack(slopes).ravel()[cell]
    return Linearization(value, influence, (value * step, (1 - value) * step))


def _one_average_precision(positive: Array, scores: Array, weights: Array) -> Linearization:
    negatives, positives, cell = _levels(positive, scores, weights)
    value, slopes = _average_precision(negatives, positives)
    step, bias = _step(weights[positive]), _self_credit(negatives, positives)
    value, influence = min(float(value), 1.0), weights * np.column_stack(slopes).ravel()[cell]
    reach = value * min(1.0, _LOW_SIDE * step), (1 - value) * step
    return Linearization(value, influence, reach, bias=bias * heavy_weight(weights))


def _auc(negatives: Array, positives: Array) -> tuple[float, tuple[Array, Array]]:
    """Return the value, and the slopes along each score's negatives and positives (DeLong's)."""
    beaten = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    beating = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    value = positives @ beaten / positives.sum()
    return value, ((beating - value) / negatives.sum(), (beaten - value) / positives.sum())


def _precisions(negatives: Array, positives: Array) -> tuple[Array, Array]:
    """Return the precision at each score, and the rows that reach it."""
    found, flagged = (np.cumsum(rows[::-1])[::-1] for rows in (positives, positives + negatives))
    flagged = np.where(flagged > 0, flagged, np.inf)
    return found / flagged, flagged


def _self_credit(negatives: Array, positives: Array) -> float:
    """Return average precision's bias: each positive counts itself among the rows flagged.

    The sample's own precisions hide up to half of it.
    """
    precision, flagged = _precisions(negatives, positives)
    return 2 * float(positives @ ((1 - precision) / flagged) / positives.sum())


def _average_precision(negatives: Array, positives: Array) -> tuple[float, tuple[Array, Array]]:
    (precision, flagged), total = _precisions(negatives, positives), positives.sum()
    value = positives @ precision / total
    diluted = np.cumsum(positives * precision / flagged)
    enriched = np.cumsum(positives / flagged) - diluted
    return value, (-diluted / total, (precision - value + enriched) / total)
