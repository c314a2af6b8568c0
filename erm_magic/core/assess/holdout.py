"""One score on held-out rows, with all that can be said about it."""

from dataclasses import replace

import numpy as np

from erm_magic.core.assess.evaluation import (
    IN_ADVANCE,
    SAMPLING,
    TOO_LARGE,
    UNSEEN,
    bare,
    counted,
    discounted,
    with_baseline,
    with_checks,
    with_limits,
)
from erm_magic.core.bounds.exact import count_limits, is_zero_one
from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.bounds.limits import Limits, no_limits, share
from erm_magic.core.bounds.looks import borrowed_limits, unlike_rounds
from erm_magic.core.bounds.serial import for_memory, too_short
from erm_magic.core.bounds.tails import adaptive_log_delta
from erm_magic.core.findings import is_invalid, run_checks, unexplained
from erm_magic.core.findings.baseline import measure_baseline
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.overfit import measure_gap
from erm_magic.core.metrics import LOSS, METRICS, Scored
from erm_magic.core.records.scores import Counts, Holdout, Tally, Usage
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name

_NO_FIT = "fit not seen, so overlap and leaks were not checked"
_GROUPS_LOST = (
    "these rows come from a split by groups, and it is not known which is in which. "
    "Name their column: %erm_watch on --groups COLUMN."
)
# The coverage of the approximate intervals was measured from this many rows up.
_FEWEST_AUDITED = 30


def assess_holdout(record: Holdout, usage: Usage, delta: float, method: str | None) -> Report:
    """Return the evaluation, with the findings on its rows and then those on its result."""
    if record.on_training_rows:
        return Report(evaluations=(bare(record),))
    findings, scored = run_checks(Inspection(record, usage)), record.scored
    limits = discounted(holdout_limits(record, method), findings, doubted=is_doubted(record, usage))
    valid, seen = not is_invalid(findings), record.fit is not None and record.fit.complete
    result = replace(
        bare(record),
        fit_known=seen and record.evidence != "inferred",
        assumptions=_assumptions(record, usage.candidates) if valid else (),
        unchecked=(*_unchecked(record), *record.lacking),
        notes=_notes(record, limits, usage, delta) if valid else (),
    )
    if scored and record.train:
        # The training rows' weights may not be known, and their score is then no match.
        alike = (scored.weights is None) == (record.train.weights is None)
        gap = measure_gap(record.train, scored, limits if valid and alike else None, delta)
        result = replace(result, gap=gap)
    if valid and _has_baseline(record):
        # Counting every round of a run here would raise a warning on plainly good models.
        log_delta = share(delta, usage.candidates - usage.alike + unlike_rounds(usage.alike))
        result = replace(result, baseline=measure_baseline(record, log_delta))
    result = with_checks(result, Inspection(record, usage), findings)
    result = with_limits(result, limits, record.metric, delta, usage.candidates)
    result = with_baseline(result, result.baseline)
    findings += run_checks(Inspection(record, usage, result)) if valid else ()
    return Report(evaluations=(result,), findings=unexplained(findings))


def is_doubted(record: Holdout, usage: Usage) -> bool:
    """Whether something other than a finding keeps a theorem from applying."""
    picked_range = record.scored is not None and _range_from_rows(record.scored)
    in_turn = usage.adaptive and usage.candidates > 1
    # A loop of the user's may have stopped, or changed its step size, on what it saw.
    in_turn = in_turn or (record.run is not None and not record.run.logged)
    return in_turn or picked_range or record.sample.rows.in_time


def holdout_limits(record: Holdout, method: str | None) -> Limits:
    """Return the limits on the record's score, before any finding is held against them."""
    outcome, units = record.outcome, record.sample.units
    if record.hindsight.unbroadcast is not None:
        return no_limits("this number does not score the rows one by one.")
    if (
        record.groups_lost
        and record.sample.rows.groups is None
        and "groups" not in record.context.settled
    ):
        return no_limits(_GROUPS_LOST)
    if isinstance(outcome, Scored):
        return score_limits(outcome, units, method)
    if isinstance(outcome, Counts) and units.codes is None:
        return count_limits(outcome.n - outcome.correct, outcome.n, outcome.metric)
    if record.run and (lender := record.run.lender(record.run.best)) is not None:
        other = record.run.whole[lender]
        limits = score_limits(other, units)
        return borrowed_limits(outcome.value, other.value, limits, outcome.metric)
    if isinstance(outcome, Tally):
        return no_limits("only the score is known, and not how its rows vary. Score predictions.")
    return no_limits("the rows are not independent, and it is not known which were wrong.")


def _range_from_rows(scored: Scored) -> bool:
    """Whether the declared range ends, to the last digit, at the loss of one single row."""
    metric = scored.metric
    if metric.loss_range is None or metric.clip is not None or metric.needs == "labels":
        return False
    high = metric.loss_range[1]
    return float(f"{high:.6g}") != high and np.count_nonzero(scored.losses == high) == 1


def _has_baseline(record: Holdout) -> bool:
    """A constant says nothing against swapped arguments, nor against a model that is one."""
    if (scored := record.scored) is None:
        return record.sample.units.codes is None and record.sample.rows.weights is None
    own_constant = record.site.cell is not None and record.sample.inputs is None
    own_constant = own_constant and bool((scored.y_pred == scored.y_pred[0]).all())
    is_dummy = record.learner.family.startswith("Dummy")
    crossed = record.hindsight.unbroadcast is not None
    return record.unswapped is None and not crossed and not (own_constant or is_dummy)


def _unchecked(record: Holdout) -> tuple[str, ...]:
    if record.fit is None:
        return (_NO_FIT,)
    return () if record.fit.sample.rows.hashed and record.sample.rows.hashed else (TOO_LARGE,)


def _assumptions(record: Holdout, candidates: int) -> tuple[str, ...]:
    units, metric = record.sample.units, record.metric
    independent = "independent rows" if units.codes is None else "independent groups"
    if units.ordered:
        independent = "rows far apart in time are nearly independent, and nothing drifts"
    found = [independent, SAMPLING, UNSEEN, counted(candidates), IN_ADVANCE]
    if record.sample.rows.weights is not None:
        found[1] = "the weighted rows stand for future ones"
    if (
        metric.loss_range
        and metric.needs != "labels"
        and not METRICS.get(metric.name, LOSS).loss_range
    ):
        found.append("the loss's range or cap was fixed before seeing the losses")
    coded = record.scored.coded if record.scored else None
    if coded and not coded.declared and (metric.average or metric.base in ("brier", "cost")):
        found.append(f"there are only the {len(coded.classes):,} classes seen (else pass labels)")
    return tuple(found)


def _notes(record: Holdout, limits: Limits, usage: Usage, delta: float) -> tuple[str, ...]:
    metric, scored, units = record.metric, record.scored, record.sample.units
    notes = [note for note in (record.decoding, record.train_note) if note]
    units = for_memory(units, scored) if scored else units
    if units.codes is not None and not too_short(units):
        kind = "blocks of neighbouring rows" if units.ordered else "groups"
        notes.append(f"Each of {units.codes.max() + 1:,} {kind} counts as one observation.")
    if limits.method == "none" or scored is None:
        return tuple(notes)
    if limits.guarantee == "approximate" and units.size(scored.n) < _FEWEST_AUDITED:
        notes.append(f"With fewer than {_FEWEST_AUDITED} observations the approximation is rough.")
    if (coded := scored.coded) and metric.family in ("ratio", "ranking") and len(coded.focus) == 1:
        notes.append(f"The positive class is {coded.classes.tolist()[coded.focus[0]]!r:.40}.")
    if metric.takes_ends:
        notes.append("Wider intervals always cover more: compare this with the level you aimed at.")
    if _range_from_rows(scored):
        notes.append("No theorem applies: loss_range ends at the largest loss. Fix it in advance.")
    if metric.clip is not None:
        notes.append("This bounds the clipped loss. The unclipped risk can be any amount higher.")
    elif (limits.method == "hall" or metric.family == "r2") and metric.tail:
        notes.append("No interval on an unbounded loss allows for outliers that the rows missed.")
    if usage.adaptive and usage.candidates > 1 and is_zero_one(scored) and units.codes is None:
        notes.append(_worst_case(scored, limits, delta, usage.candidates))
    return tuple(notes)


def _worst_case(scored: Scored, limits: Limits, delta: float, look: int) -> str:
    higher = scored.metric.higher_is_better
    worst = limits.pessimistic(adaptive_log_delta(scored.n, look, delta), higher_is_better=higher)
    rounded = (worst // 0.001 if higher else -(-worst // 0.001)) / 1000
    return (
        "If each model was built to exploit the earlier scores, all that can be said is "
        f"{metric_name(scored.metric.name)} {'≥' if higher else '≤'} {min(rounded, 1):.3f}."
    )
