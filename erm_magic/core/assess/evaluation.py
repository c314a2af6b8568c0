"""What all evaluations share: the bare score, its limits, and the assumptions in words."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.findings import is_invalid, signatures, voids_proof
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import Metric
from erm_magic.core.records.scores import CrossValidation, Record, Search
from erm_magic.core.results.evaluation import VOIDED, Baseline, Evaluation, Finding

SAMPLING = "the rows are drawn like future ones: not rebalanced, filtered or shifted"
IN_ADVANCE = "the number of rows, the method and δ were chosen before seeing the result"
UNSEEN = "the rows played no part in fitting, preprocessing, early stopping or setting a threshold"
TOO_LARGE = "too large to check for overlap and leaks while watching, which %erm_bound does"
_SEEN = ("overlap",)


def bare(record: Record) -> Evaluation:
    """Return the record's score, with no interval."""
    if isinstance(record, Search):
        return replace(bare(record.winner), model=record.name, kind="search")
    metric, name = record.metric, record.learner.name
    if isinstance(record, CrossValidation):
        train = None if record.train_scores is None else float(record.train_scores.mean())
        n = record.folds.n if len(record.scores) > 1 else sum(record.folds.test_sizes)
        score = Evaluation(name, "cv", metric.name, record.value, n)
        # Many folds of pooled predictions are scored as a few.
        folds = len(record.folds.test_sizes if record.predictions else ()) or len(record.scores)
        score = replace(score, folds=folds, train_value=train)
    else:
        score = Evaluation(name, "holdout", metric.name, record.outcome.value, len(record.sample))
        if record.on_training_rows:
            score = replace(score, kind="train")
        elif record.train is not None:
            score = replace(score, train_value=record.train.value)
    score = replace(score, label=record.label, evidence=record.evidence)
    return _in(metric, replace(score, summary_of=record.summary_of))


def with_defaults(results: Sequence[Evaluation], records: Sequence[Record]) -> list[Evaluation]:
    """Give each result those of its model's default settings that another's name changes."""
    changed = {
        f"{step}.{key}"
        for result in results
        for step, settings in re.findall(r"(\w+)\(([^→]*)", result.model)
        for key in re.findall(r"(\w+)=", settings)
    }
    own = (() if isinstance(record, Search) else record.learner.defaults for record in records)
    return [
        replace(result, defaults=tuple(d for d in defaults if d.partition("=")[0] in changed))
        for result, defaults in zip(results, own, strict=True)
    ]


def _in(metric: Metric, score: Evaluation) -> Evaluation:
    low, high = (end if math.isfinite(end) else None for end in metric.limits)
    return replace(
        score,
        higher_is_better=metric.higher_is_better,
        options=metric.options,
        limits=(low, high),
        evidence=score.evidence or "observed",
    )


def with_checks(result: Evaluation, case: Inspection, findings: Sequence[Finding]) -> Evaluation:
    """Return the evaluation with the checks that ran on its rows, and those that did not."""
    if case.train is None and case.whole is None:
        return result
    reading = signatures.read(case)
    doubts = any(f.is_leak or f.severity != "note" for f in findings)
    known = case.train is not None and result.fit_known and not result.unchecked
    known = known and (case.fit is None or case.fit.complete)
    return replace(
        result,
        checked=(*(_SEEN if known else ()), *reading.checked),
        skipped=reading.skipped,
        leak_free=known and not reading.skipped and not doubts,
    )


def discounted(limits: Limits, findings: Sequence[Finding], *, doubted: bool = False) -> Limits:
    """Return the limits, withheld or no longer proved where their conditions are known to fail."""
    if is_invalid(findings):
        return no_limits(VOIDED)
    if doubted or voids_proof(findings):
        return replace(limits, guarantee="approximate", proved=None)
    return limits


def with_limits(
    evaluation: Evaluation, limits: Limits, metric: Metric, delta: float, candidates: int
) -> Evaluation:
    """Return the evaluation with its interval and bound, which allow for the candidates."""
    higher = metric.higher_is_better
    worst = metric.limits[0 if higher else 1]
    if math.isfinite(worst):  # A bound that keeps a hundredth of the score says nothing either.
        worst += (evaluation.value - worst) / 100
    interval = limits.interval(delta, candidates)
    bound = limits.bound(delta, candidates, higher_is_better=higher, worst=worst)
    note = limits.note
    if interval is None and limits.method != "none":
        note = "No interval: it is unbounded at this confidence, for this many candidates."
    return replace(
        _in(metric, evaluation),
        interval=interval,
        bound=bound if interval else None,
        candidates=candidates,
        alone=limits.interval(delta) if candidates > 1 else None,
        proved=limits.proved.interval(delta, candidates) if limits.proved else None,
        notes=(note, *evaluation.notes),
    )


def with_baseline(result: Evaluation, baseline: Baseline | None) -> Evaluation:
    """Return the evaluation with its baseline, which an interval wholly ahead of it beats too.

    A constant's errors may swing so much that they hide any lead from a paired test.
    """
    if baseline and (ends := result.interval):
        clear = ends.low > baseline.value if result.higher_is_better else ends.high < baseline.value
        baseline = replace(baseline, beaten=baseline.beaten or clear)
    return replace(result, baseline=baseline)


def counted(candidates: int) -> str:
    """Return the assumption that all candidates were counted."""
    if candidates == 1:
        return "no other model was tried on these rows"
    return "every candidate is counted, and all were fixed before any was scored on these rows"
