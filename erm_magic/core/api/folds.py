"""Scores of cross-validation."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.assess import assess
from erm_magic.core.bounds.limits import check_count, check_share
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric, as_numbers, resolve_metric
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.table import UNNAMED
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.scores import CrossValidation, Folds, Usage
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

# More scores than this are probably repeats, whose folds are larger than their count suggests.
_MOST_PLAIN_FOLDS = 10


@heeding_signals(Exception)
def bound_cv(
    scores: Any,
    *,
    metric: Any = None,
    n: int | None = None,
    test_size: float | None = None,
    delta: float = 0.05,
    n_models: int = 1,
) -> Report:
    """Put an approximate interval on the mean of cross-validation scores.

    It is about the learner's mean score. The usual sd/√k is too narrow, because the folds share
    their training rows. An accuracy with ``n`` gets a widened Wilson interval, and other scores
    Nadeau and Bengio's corrected t interval.

    Parameters
    ----------
    scores : array or dict
        The result of ``cross_val_score`` or of ``cross_validate``.
    metric : str or callable, optional
        The scoring that was used, or its key among several. A ``neg_`` is undone.
    n : int, optional
        The rows passed to cross-validation. With it, an accuracy's interval is narrower, and
        folds that agree still get one.
    test_size : float, optional
        The share of rows in each test fold. Needed for repeated, shuffled or single splits.
    delta : float
        The chance that the interval misses.
    n_models : int
        How many learners were compared on these folds.

    Examples
    --------
    >>> report = bound_cv([0.90, 0.86, 0.93, 0.88, 0.91], metric="accuracy")
    >>> round(report.evaluations[0].interval.low, 3)
    0.846
    """
    train = None
    if isinstance(scores, Mapping) or hasattr(scores, "columns"):
        scores, train, metric = _from_results(scores, metric)
    resolved = UNNAMED if metric is None else resolve_metric(metric)
    values = _unsigned(as_numbers(scores, "scores"), resolved)
    low, high = resolved.limits
    if values.ndim > 1 or not low <= values.min() <= values.max() <= high:
        raise InputError(f"scores must hold one {resolved.name} per fold, from {low} to {high}.")
    folds = len(values) if len(values) <= _MOST_PLAIN_FOLDS else 5
    part = 1 / folds if test_size is None else check_share(test_size, "test_size")
    if test_size in (0, 1):
        raise InputError(f"test_size={test_size} leaves no test or no training rows. Try 0.2.")
    rows = 0 if n is None else check_count(n, "n", least=2)
    ratio = part / (1 - part) if part < 1 else 1
    # One split's test rows are rounded up, as scikit-learn does, and cannot be guessed.
    size = int(rows * part) if folds > 1 else math.ceil(rows * part) * (part < 1)
    sizes = [size] * len(values)
    if test_size is None and folds == len(values) > 1:
        sizes = [size + (fold < rows % folds) for fold in range(folds)]
    record = CrossValidation(
        Learner("Cross-validation"),
        Folds(rows, tuple(sizes), ratio, overlapping=test_size is not None or folds < len(values)),
        resolved,
        values,
        None if train is None else _unsigned(train, resolved),
    )
    report = assess(record, Usage(check_count(n_models, "n_models")), delta=delta)
    if test_size is not None or folds == 1:
        return report
    (result,) = report.evaluations
    plain = f"each test fold holds 1/{folds} of the rows (else pass test_size)"
    return replace(report, evaluations=(replace(result, assumptions=(*result.assumptions, plain)),))


def _unsigned(scores: Any, metric: Metric) -> Array:
    """Undo the negation that scikit-learn's scorers apply to a loss."""
    values = np.asarray(scores, dtype=float)
    return values if metric.higher_is_better or np.nanmax(values) > 0 else 0.0 - values


def _from_results(results: Any, metric: Any) -> tuple[Any, Any, Any]:
    """Return the test scores, training scores and metric in ``cross_validate``'s result."""
    names = list(getattr(results, "columns", results))
    keys = [name.removeprefix("test_") for name in names if str(name).startswith("test_")]
    if not keys and len(names) == 1:
        return results[names[0]], None, metric
    key = metric if metric in keys else keys[0] if len(keys) == 1 else None
    if key is None:
        raise InputError(f"The results hold the scores {keys}. Name one of them with metric=.")
    # A key is the user's word for any scorer, and so names a metric only if they say that it does.
    # Only scikit-learn's own names start with neg_.
    metric = key if metric is None and key.startswith("neg_") else metric
    if key != "score" and (metric is None or (metric == key and not _is_metric(key))):
        metric = replace(UNNAMED, keywords=key)
    train = results[f"train_{key}"] if f"train_{key}" in names else None
    return results[f"test_{key}"], train, metric


def _is_metric(name: str) -> bool:
    with suppress(InputError):
        return bool(resolve_metric(name))
    return False
