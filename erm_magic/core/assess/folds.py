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
    with_baseline,
    with_checks,
    with_limits,
)
from erm_magic.core.assess.fold_spread import learner_limits
from erm_magic.core.assess.one_split import as_held_out, split_limits
from erm_magic.core.bounds.folds import fold_margin
from erm_magic.core.bounds.limits import Limits, no_limits, share
from erm_magic.core.bounds.luck import picked_limits
from erm_magic.core.findings import is_invalid, run_checks, unexplained
from erm_magic.core.findings.baseline import measure_fold_baseline
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import Metric
from erm_magic.core.records.scores import CrossValidation, Usage
from erm_magic.core.results.evaluation import Evaluation, Gap
from erm_magic.core.results.report import Report

_ASSUMED = ("independent rows", SAMPLING, "every fitted step was fitted inside the folds")


def assess_folds(
    record: CrossValidation, usage: Usage, delta: float, *, luck: float = 0.0
) -> Report:
    """Return the evaluation and its findings; ``luck`` is what its own search added to it."""
    metric, folds = record.metric, record.folds
    findings = run_checks(Inspection(record, usage))
    (limits, unstable), single = _limits(record), len(record.scores) == 1
    limits = discounted(limits, findings, doubted=usage.adaptive and usage.candidates > 1)
    result = replace(
        bare(record),
        assumptions=(*_ASSUMED, counted(usage.candidates)),
        unchecked=(TOO_LARGE,) if folds.sample and not folds.sample.rows.hashed else (),
        unstable=unstable and limits.method != "none",
    )
    result = with_checks(result, Inspection(record, usage), findings)
    if single or usage.candidates == 1:
        result = with_limits(result, limits, metric, delta, usage.candidates)
    else:
        result = _as_picked(result, limits, metric, usage, delta)
    if record.train_scores is not None:
        gaps = (record.train_scores - record.scores) * metric.sign
        tested = result.interval and not single
        margin = fold_margin(gaps, folds.ratio, share(delta, 2)) if tested else None
        significant = None if margin is None else bool(gaps.mean() > margin)
        result = replace(result, gap=Gap(float(gaps.mean()), significant))
    if is_invalid(findings) or not math.isfinite(result.value):
        return Report(evaluations=(result,), findings=findings)
    weighted = folds.sample is not None and folds.sample.rows.weights is not None
    if not weighted and not record.learner.family.startswith("Dummy"):
        result = with_baseline(result, measure_fold_baseline(record, share(delta, 1), luck))
    if single:
        result = as_held_out(result, record, usage.candidates)
    findings += run_checks(Inspection(record, usage, result))
    return Report(evaluations=(result,), findings=unexplained(findings))


def _as_picked(
    result: Evaluation, limits: Limits, metric: Metric, usage: Usage, delta: float
) -> Evaluation:
    count, unseen = usage.candidates, max(0, usage.candidates - usage.compared)
    picked = picked_limits(
        limits, metric, result.value, luck=usage.luck, candidates=count, unseen=unseen
    )
    result = with_limits(result, picked, metric, delta, 1)
    return replace(result, candidates=count, alone=limits.interval(delta))


def _limits(record: CrossValidation) -> tuple[Limits, bool]:
    if not np.isfinite(record.scores).all():
        return no_limits("a fold failed to fit or score."), False
    if (record.turns[-1] if record.turns else record).hindsight.unbroadcast is not None:
        return no_limits("this number does not score the rows one by one."), False
    return (split_limits(record), False) if len(record.scores) == 1 else learner_limits(record)
