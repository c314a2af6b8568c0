"""Scores of cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.analysis.evaluation import SAMPLING, counted, discounted, with_limits
from erm_magic.core.bounds.folds import fold_limits, fold_margin
from erm_magic.core.bounds.limits import check_count, check_delta, check_share, no_limits, share
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric, as_numbers, resolve_metric
from erm_magic.core.metrics.table import UNNAMED
from erm_magic.core.results.evaluation import Evaluation, Finding, Gap
from erm_magic.core.results.report import Report

_MOST_PLAIN_FOLDS = 10


def _fold_ratio(test_sizes: Sequence[int], n: int, folds: int) -> float:
    """Return the ratio of test to training rows; that of k-fold where the sizes are not known."""
    test = float(np.mean(test_sizes)) if len(test_sizes) else 0.0
    return test / (n - test) if 0 < test < n else 1 / max(folds - 1, 1)


def evaluate_folds(
    scores: Any,
    *,
    metric: Metric,
    model: str,
    n: int,
    test_sizes: Sequence[int],
    train_scores: Any = None,
    delta: float = 0.05,
    candidates: int = 1,
    findings: Sequence[Finding] = (),
    ratio: float | None = None,
) -> Evaluation:
    """Return the mean fold score with its interval. An ``n`` of 0 means that it is not known.

    ``ratio`` is that of test to training rows, for when the sizes do not give it.
    """
    delta, scores = check_delta(delta), np.asarray(scores, dtype=float)
    ratio = ratio or _fold_ratio(test_sizes, n, len(scores))
    sizes = {
        "rows": min(n or sum(test_sizes), sum(test_sizes)),
        "smallest_fold": min(test_sizes, default=0),
    }
    limits = no_limits("a fold failed to fit or score.")
    if np.isfinite(scores).all():
        limits = discounted(fold_limits(scores, metric, test_over_train=ratio, **sizes), findings)
    assumptions = ("independent rows", SAMPLING, "every fitted step was fitted inside the folds")
    evaluation = Evaluation(
        model,
        "cv",
        metric.name,
        float(scores.mean()),
        n,
        folds=len(scores),
        assumptions=(*assumptions, counted(candidates)),
    )
    evaluation = with_limits(evaluation, limits, metric, delta, candidates)
    if train_scores is None:
        return evaluation
    train = np.asarray(train_scores, dtype=float)
    gaps, significant = (train - scores) * (1 if metric.higher_is_better else -1), None
    if evaluation.interval:
        significant = bool(gaps.mean() > fold_margin(gaps, ratio, share(delta, 2)))
    gap = Gap(float(gaps.mean()), significant)
    return replace(evaluation, train_value=float(train.mean()), gap=gap)


def unsigned(scores: Any, metric: Metric) -> Any:
    """Undo the negation that scikit-learn's scorers apply to a loss."""
    values = np.asarray(scores, dtype=float)
    return values if metric.higher_is_better or np.nanmax(values) > 0 else 0.0 - values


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

    It is Nadeau and Bengio's corrected t interval, about the learner's mean score. The usual
    sd/√k is too narrow, because the folds share their training rows.

    Parameters
    ----------
    scores : array or dict
        The result of ``cross_val_score`` or of ``cross_validate``.
    metric : str or callable, optional
        The scoring that was used. A ``neg_`` is undone.
    n : int, optional
        The rows passed to cross-validation. With it, folds that agree still get an interval.
    test_size : float, optional
        The share of rows in each test fold. Needed for repeated or shuffled splits.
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
    if isinstance(scores, Mapping):
        scores, train, metric = _from_results(scores, metric)
    resolved = UNNAMED if metric is None else resolve_metric(metric)
    values = unsigned(as_numbers(scores, "scores"), resolved)
    low, high = resolved.limits
    if values.ndim > 1 or not low <= values.min() <= values.max() <= high:
        raise InputError(f"scores must hold one {resolved.name} per fold, from {low} to {high}.")
    # More than ten scores are probably repeats, whose folds are larger than their count suggests.
    folds = len(values) if len(values) <= _MOST_PLAIN_FOLDS else 5
    part = 1 / folds if test_size is None else check_share(test_size, "test_size")
    if test_size in (0, 1):
        raise InputError(f"test_size={test_size} leaves no test or no training rows. Try 0.2.")
    rows = 0 if n is None else check_count(n, "n", least=2)
    evaluation = evaluate_folds(
        values,
        metric=resolved,
        model="Cross-validation",
        n=rows,
        test_sizes=[int(rows * part)] * len(values),
        train_scores=None if train is None else unsigned(train, resolved),
        delta=delta,
        candidates=check_count(n_models, "n_models"),
        ratio=part / (1 - part) if part < 1 else None,
    )
    if test_size is None:
        plain = f"each test fold holds 1/{folds} of the rows (else pass test_size)"
        evaluation = replace(evaluation, assumptions=(*evaluation.assumptions, plain))
    return Report(evaluations=(evaluation,))


def _from_results(results: Mapping[str, Any], metric: Any) -> tuple[Any, Any, Any]:
    """Return the test scores, training scores and metric in ``cross_validate``'s result."""
    keys = [key.removeprefix("test_") for key in results if str(key).startswith("test_")]
    key = metric if metric in keys else keys[0] if len(keys) == 1 else None
    if key is None:
        raise InputError(f"The results hold the scores {keys}. Name one of them with metric=.")
    if metric is None and key != "score":
        metric = key
    return results[f"test_{key}"], results.get(f"train_{key}"), metric
