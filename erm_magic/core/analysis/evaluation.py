"""One held-out score with all that can be said about it. Every surface comes through here."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.bounds.exact import is_zero_one
from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.bounds.limits import Limits, check_count, check_delta, no_limits, share
from erm_magic.core.bounds.tails import adaptive_log_delta
from erm_magic.core.findings.baseline import check_baseline, measure_baseline
from erm_magic.core.findings.heavy_tail import check_heavy_tail
from erm_magic.core.findings.overfit import check_overfit, measure_gap
from erm_magic.core.metrics import Metric, Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.units import Units, find_units
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.spelling import metric_name

SAMPLING = "the rows are drawn like future ones: not rebalanced, filtered or shifted"
IN_ADVANCE = "the number of rows, the method and δ were chosen before seeing the result"
_UNSEEN = "the rows played no part in fitting, preprocessing, early stopping or setting a threshold"
_LEAKS = {"preprocessing-leak", "selection-leak", "transform-refit-on-test", "non-iid-time"}
_FEWEST_AUDITED = 30


def evaluate(
    scored: Scored,
    *,
    model: str,
    train: Scored | None = None,
    delta: float = 0.05,
    candidates: int = 1,
    adaptive: bool = False,
    method: str | None = None,
    groups: Any = None,
    ordered: bool | Array = False,
    fit_known: bool = True,
    findings: Sequence[Finding] = (),
) -> tuple[Evaluation, tuple[Finding, ...]]:
    """Return the evaluation, and the given findings followed by the statistical ones.

    ``adaptive`` says that the candidates were tried one after another, and ``ordered`` that
    the rows follow each other in time; it may also hold their times.
    """
    delta, candidates = check_delta(delta), check_count(candidates, "n_models")
    metric, adaptive = scored.metric, adaptive and candidates > 1
    units = find_units(scored.n, groups, ordered=ordered)
    doubted = adaptive or bool(np.any(ordered)) or range_from_rows(scored)
    limits = discounted(score_limits(scored, units, method), findings, doubted=doubted)
    valid = not is_invalid(findings)
    # The training rows' weights are not known, so their score is no match for a weighted one.
    comparable = (
        limits
        if valid and (scored.weights is None or (train and train.weights is not None))
        else None
    )
    evaluation = Evaluation(
        model,
        "holdout",
        metric.name,
        scored.value,
        scored.n,
        train_value=None if train is None else train.value,
        gap=None if train is None else measure_gap(train, scored, comparable, delta),
        baseline=measure_baseline(scored, share(delta, candidates), units) if valid else None,
        fit_known=fit_known,
        assumptions=_assumptions(scored, units, candidates) if valid else (),
        notes=_notes(scored, units, limits) if valid else (),
    )
    evaluation = with_limits(evaluation, limits, metric, delta, candidates)
    if adaptive and valid and is_zero_one(scored) and units.codes is None:
        worst = _worst_case(scored, limits, delta, candidates)
        evaluation = replace(evaluation, notes=(*evaluation.notes, worst))
    found = (
        check_baseline(evaluation.baseline, scored),
        check_heavy_tail(scored) if valid else None,
        check_overfit(evaluation.gap, metric.name),
    )
    return evaluation, (*findings, *filter(None, found))


def is_invalid(findings: Sequence[Finding]) -> bool:
    """Whether a finding rules out any interval."""
    return any(finding.severity == "invalid" for finding in findings)


def range_from_rows(scored: Scored) -> bool:
    """Whether the declared range ends, to the last digit, at the loss of one single row."""
    metric = scored.metric
    if metric.loss_range is None or metric.clip is not None or metric.needs == "labels":
        return False
    high = metric.loss_range[1]
    return float(f"{high:.6g}") != high and np.count_nonzero(scored.losses == high) == 1


def discounted(limits: Limits, findings: Sequence[Finding], *, doubted: bool = False) -> Limits:
    """Return the limits, withheld or no longer proved where their conditions are known to fail."""
    if is_invalid(findings):
        return no_limits("a finding shows that these rows cannot measure the model.")
    if doubted or any(finding.code in _LEAKS for finding in findings):
        return replace(limits, guarantee="approximate")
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
        evaluation,
        higher_is_better=higher,
        interval=interval,
        bound=bound if interval else None,
        candidates=candidates,
        alone=limits.interval(delta) if candidates > 1 else None,
        notes=(note, *evaluation.notes),
    )


def counted(candidates: int) -> str:
    """Return the assumption that all candidates were counted."""
    if candidates == 1:
        return "no other model was tried on these rows"
    return "every candidate is counted, and all were fixed before any was scored on these rows"


def _assumptions(scored: Scored, units: Units, candidates: int) -> tuple[str, ...]:
    independent = "independent rows" if units.codes is None else "independent groups"
    if units.ordered:
        independent = "rows far apart in time are nearly independent, and nothing drifts"
    found = [independent, SAMPLING, _UNSEEN, counted(candidates), IN_ADVANCE]
    metric, coded = scored.metric, scored.coded
    if scored.weights is not None:
        found[1] = "the weighted rows stand for future ones"
    if metric.loss_range and metric.needs != "labels" and metric.name != "brier":
        found.append("the loss's range or cap was fixed before seeing the losses")
    if coded and not coded.declared and (metric.average or metric.base in ("brier", "cost")):
        found.append(f"there are only the {len(coded.classes):,} classes seen (else pass labels)")
    return tuple(found)


def _notes(scored: Scored, units: Units, limits: Limits) -> tuple[str, ...]:
    metric, coded, notes = scored.metric, scored.coded, []
    if units.codes is not None:
        kind = "blocks of neighbouring rows" if units.ordered else "groups"
        notes.append(f"Each of {units.codes.max() + 1:,} {kind} counts as one observation.")
    if limits.method == "none":
        return tuple(notes)
    if limits.guarantee == "approximate" and units.size(scored.n) < _FEWEST_AUDITED:
        notes.append(f"With fewer than {_FEWEST_AUDITED} observations the approximation is rough.")
    if coded and metric.family in ("ratio", "ranking") and len(coded.focus) == 1:
        notes.append(f"The positive class is {coded.classes.tolist()[coded.focus[0]]!r:.40}.")
    if range_from_rows(scored):
        notes.append("No theorem applies: loss_range ends at the largest loss. Fix it in advance.")
    if metric.clip is not None:
        notes.append("This bounds the clipped loss. The unclipped risk can be any amount higher.")
    elif limits.method == "hall" or metric.base == "r2":
        notes.append("No interval on an unbounded loss allows for outliers that the rows missed.")
    return tuple(notes)


def _worst_case(scored: Scored, limits: Limits, delta: float, look: int) -> str:
    higher = scored.metric.higher_is_better
    worst = limits.pessimistic(adaptive_log_delta(scored.n, look, delta), higher_is_better=higher)
    rounded = (worst // 0.001 if higher else -(-worst // 0.001)) / 1000
    return (
        "If each model was built to exploit the earlier scores, all that can be said is "
        f"{metric_name(scored.metric.name)} {'≥' if higher else '≤'} {min(rounded, 1):.3f}."
    )
