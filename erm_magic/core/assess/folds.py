"""The mean score of a cross-validation, with its interval."""

import math
from dataclasses import replace

import numpy as np

from erm_magic.core.assess.evaluation import (
    SAMPLING,
    TOO_LARGE,
    bare,
    counted,
    discounted,
    with_checks,
    with_limits,
)
from erm_magic.core.assess.one_split import as_held_out, split_limits
from erm_magic.core.bounds.folds import excess_variance, fold_limits, fold_margin
from erm_magic.core.bounds.limits import Limits, no_limits, share
from erm_magic.core.findings import is_invalid, run_checks, unexplained
from erm_magic.core.findings.baseline import measure_fold_baseline
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import factorize
from erm_magic.core.records.scores import CrossValidation, Usage
from erm_magic.core.results.evaluation import Gap
from erm_magic.core.results.report import Report

_ASSUMED = ("independent rows", SAMPLING, "every fitted step was fitted inside the folds")


def assess_folds(
    record: CrossValidation, usage: Usage, delta: float, *, luck: float = 0.0
) -> Report:
    """Return the evaluation and its findings; ``luck`` is what picking a winner added to it."""
    metric, folds = record.metric, record.folds
    findings = run_checks(Inspection(record, usage))
    excess, single = _excess(record), len(record.scores) == 1
    in_turn = usage.adaptive and usage.candidates > 1
    limits = discounted(_limits(record, excess), findings, doubted=in_turn)
    result = replace(
        bare(record),
        assumptions=(*_ASSUMED, counted(usage.candidates)),
        unchecked=(TOO_LARGE,) if folds.sample and not folds.sample.rows.hashed else (),
        unstable=bool(excess) and limits.method != "none",
    )
    result = with_checks(result, Inspection(record, usage), findings)
    result = with_limits(result, limits, metric, delta, usage.candidates)
    if record.train_scores is not None:
        gaps = (record.train_scores - record.scores) * (1 if metric.higher_is_better else -1)
        tested = result.interval and not single
        margin = fold_margin(gaps, folds.ratio, share(delta, 2)) if tested else None
        significant = None if margin is None else bool(gaps.mean() > margin)
        result = replace(result, gap=Gap(float(gaps.mean()), significant))
    if is_invalid(findings) or not math.isfinite(result.value):
        return Report(evaluations=(result,), findings=findings)
    weighted = folds.sample is not None and folds.sample.rows.weights is not None
    if not weighted and not record.learner.family.startswith("Dummy"):
        result = replace(result, baseline=measure_fold_baseline(record, share(delta, 1), luck))
    if single:
        result = as_held_out(result, record, usage.candidates)
    findings += run_checks(Inspection(record, usage, result))
    return Report(evaluations=(result,), findings=unexplained(findings))


def _excess(record: CrossValidation) -> float:
    """Return the folds' variance beyond sampling, where that of independent rows is known."""
    folds, metric, y = record.folds, record.metric, record.folds.y
    rows = folds.sample.rows if folds.sample else None
    if rows and (rows.weights is not None or rows.groups is not None or rows.in_time):
        return 0.0
    size = float(min(folds.test_sizes, default=0))
    if metric.loss_range is None or not metric.transform.linear:
        if y is None or y.ndim > 1 or metric.family not in ("ratio", "mcc", "ranking"):
            return 0.0
        # These rest on the rarest class, or on the predictions of it, which may be fewer.
        size *= np.bincount(factorize(y)[1]).min() / len(y) / 2
    return excess_variance(record.scores, metric, size)


def _limits(record: CrossValidation, excess: float) -> Limits:
    folds, scores = record.folds, record.scores
    if not np.isfinite(scores).all():
        return no_limits("a fold failed to fit or score.")
    if (record.turns[-1] if record.turns else record).hindsight.unbroadcast is not None:
        return no_limits("this number does not score the rows one by one.")
    if len(scores) == 1:
        return split_limits(record)
    if record.pooled is not None:  # The folds give the spread, around the user's number.
        scores = scores + record.pooled - scores.mean()
    rows = min(folds.n or sum(folds.test_sizes), sum(folds.test_sizes))
    return fold_limits(scores, record.metric, test_over_train=folds.ratio, rows=rows, excess=excess)
