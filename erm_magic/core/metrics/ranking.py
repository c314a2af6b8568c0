"""ROC AUC and average precision, each from one sort."""

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.table import Coded, Linear, Metric, heavy_weight


def ranking(metric: Metric, coded: Coded, weights: Array) -> Linear:
    """Return the metric of the positive class, or its average over each class against the rest."""
    support = np.bincount(coded.truth, weights, len(coded.classes))
    present = [c for c in coded.focus if support[c] > 0]
    if np.count_nonzero(support) < 2 or not present:
        raise InputError(
            f"{metric.name} is undefined, since y_true lacks positive or negative rows. "
            "Score rows of both kinds."
        )
    weighted = metric.average == "weighted"
    mass = support[present] if weighted else np.ones(len(present))
    shares, values = mass / mass.sum(), np.zeros(len(support))
    influence, reaches, bias = np.zeros(len(weights)), [], 0.0
    for c, share in zip(present, shares, strict=True):
        one = _one_class(metric.base, coded.truth == c, coded.guess[:, c], weights)
        values[c] = one.value
        influence += share * one.influence
        reaches.append(share * np.array(one.reach))
        bias += share * one.bias
    value = float(mass @ values[present] / mass.sum())
    if weighted:
        counted = np.isin(coded.truth, present)
        influence += weights * counted * (values[coded.truth] - value) / mass.sum()
    down, up = np.linalg.norm(reaches, axis=0).tolist()
    left_out = 0.0 if weighted else 1 - len(present) / len(coded.focus)
    # One class's reach already allows for its bias.
    return Linear(value, influence, (down, up), (left_out, 0.0), bias * (len(present) > 1))


def _one_class(base: str, positive: Array, scores: Array, weights: Array) -> Linear:
    levels, rank = np.unique(scores, return_inverse=True)
    cell = 2 * rank + positive
    negatives, positives = np.bincount(cell, weights, 2 * len(levels)).reshape(-1, 2).T
    value, slopes = (_auc if base == "roc_auc" else _average_precision)(negatives, positives)
    rare = positive if base != "roc_auc" or positives.sum() <= negatives.sum() else ~positive
    step = 1 / (1 + weights[rare].sum() / heavy_weight(weights[rare]))
    value = min(float(value), 1.0)
    influence = weights * np.column_stack(slopes).ravel()[cell]
    # Average precision leans high on few positives, so it must allow for more on the low side.
    down = min(1.0, step if base == "roc_auc" else 1.5 * step)
    bias = 0.0 if base == "roc_auc" else _self_credit(negatives, positives) * heavy_weight(weights)
    return Linear(value, influence, (value * down, (1 - value) * step), bias=bias)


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
