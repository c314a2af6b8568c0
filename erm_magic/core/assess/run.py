"""The best look of a training run, and what the other looks say about it."""

import math
from dataclasses import replace

import numpy as np

from erm_magic.core.assess.fold_spread import learner_limits
from erm_magic.core.assess.folds import assess_folds
from erm_magic.core.assess.holdout import assess_holdout
from erm_magic.core.bounds.approximate import student
from erm_magic.core.bounds.exact import count_limits, is_zero_one
from erm_magic.core.bounds.folds import fold_margin
from erm_magic.core.bounds.heldout import beats, score_limits
from erm_magic.core.bounds.limits import Limits, share
from erm_magic.core.bounds.looks import borrowed_limits, path_length, rounds_worth
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.runs import Run, late_look, merits, worth_keeping
from erm_magic.core.records.scores import Counts, CrossValidation, Holdout, Record, Search, Usage
from erm_magic.core.records.units import ROWS
from erm_magic.core.results.report import Report
from erm_magic.core.results.run import Look, TrainingRun, Trend
from erm_magic.core.results.spelling import step_name

# A picture a few hundred pixels wide shows no more looks than this.
_MOST_SAVED = 60
# One bad look is a blip, so a run has worsened only if this many at its end are clearly worse.
_TAIL = 2
# A run is still improving only if its best look lies in this last share of it.
_END = 0.1
# A library's share in single precision is this close to the count that it stands for.
_SINGLE_PRECISION = 1e-6
# The median absolute second difference of independent Gaussian noise, in standard deviations.
_SECOND_DIFFERENCE = 0.6745 * math.sqrt(6)
# Two looks give that median about one degree of freedom. A short run's bend inflates it anyway.
_LEAST_FREEDOM = 6


def assess_run(record: Holdout | CrossValidation, run: Run, usage: Usage, delta: float) -> Report:
    """Return the evaluation of a run's look, which allows for all its looks."""
    value = record.outcome.value if isinstance(record, Holdout) else record.value
    is_best = math.isclose(value, run.values[run.best], rel_tol=_SINGLE_PRECISION)
    if isinstance(record, Holdout):
        usage = replace(usage, candidates=max(usage.candidates, len(run)))
        report = assess_holdout(record, usage, delta, None)
    elif is_best:
        report = _best_of_folds(record, run, usage, delta)
    else:
        report = assess_folds(record, usage, delta)
    (result,) = report.evaluations
    if is_best:
        result = replace(result, step=step_name(run.unit, run.steps[run.best]))
    if result.train_value is None and math.isfinite(
        train := run.train[run.best if is_best else -1]
    ):
        result = replace(result, train_value=float(train))
    return replace(report, evaluations=(result,))


def _best_of_folds(record: CrossValidation, run: Run, usage: Usage, delta: float) -> Report:
    alike = _worth(record, run, delta / usage.candidates)
    report = assess_folds(record, replace(usage, candidates=usage.candidates * alike), delta)
    (result,), counted = report.evaluations, "round" if usage.candidates == 1 else "look"
    note = (
        f"Picking among these {len(run):,} rounds costs as much as among {alike:,} unlike models."
    )
    result = replace(result, candidates=usage.candidates * len(run), counted=counted)
    return replace(report, evaluations=(replace(result, notes=(*result.notes, note)),))


def _worth(record: CrossValidation, run: Run, delta: float) -> int:
    length = math.inf if run.folds is None else path_length(run.folds)
    return rounds_worth(len(run), max(2, len(record.scores)), length, delta / 2)


def trace_run(record: Record, report: Report, delta: float) -> TrainingRun:
    """Return the curve of an assessed run. It takes a few milliseconds, so a card asks for one."""
    assert not isinstance(record, Search)
    (result,), run = report.evaluations, record.run
    assert run is not None
    curve = _Looks(record, run, delta, bounded=result.interval is not None)
    spaced = np.linspace(0, len(run) - 1, min(len(run), _MOST_SAVED)).round().astype(int).tolist()
    looks = {i: curve.look(i) for i in sorted({*spaced, run.best, run.held or 0})}
    found = TrainingRun(
        result.label or result.model,
        result.metric,
        result.higher_is_better,
        run.unit,
        len(run),
        result.n,
        tuple(looks.values()),
        looks[run.best],
        result.interval if result.step else None,
        None if run.held is None else looks[run.held],
        folds=result.folds,
    )
    if result.interval is None:
        return found
    tied = run.steps[~(worse := curve.worse())].tolist()
    fit = record.fit if isinstance(record, Holdout) else None
    return replace(
        found,
        tied=len(tied) - 1,
        tied_span=(tied[0], tied[-1]),
        paired=len(curve.paired) > 1,
        gap_from=_gap_from(found, result.n / len(fit.sample) if fit else 1),
        trend=curve.trend(worse),
    )


class _Looks:
    """Compares a run's looks: in pairs where rows or folds are known, else as if independent."""

    def __init__(
        self, record: Holdout | CrossValidation, run: Run, delta: float, *, bounded: bool
    ) -> None:
        self._record, self._run, self._delta, self._bounded = record, run, delta, bounded
        self._merit, self._known = merits(run.values, record.metric), dict[int, Limits]()
        self._units, self._counts = ROWS, 0
        self._looks = len(run) if isinstance(record, Holdout) else _worth(record, run, delta)
        self.paired = list(run.whole) if run.best in run.whole else []
        if isinstance(record, Holdout):
            counts = is_zero_one(record.scored) if record.scored else type(record.outcome) is Counts
            self._units = record.sample.units
            self._counts = len(record.sample) * (counts and self._units.codes is None)
        elif run.folds is not None:
            self.paired = worth_keeping(len(run), run.best, 1)

    def look(self, at: int) -> Look:
        value, train = float(self._run.values[at]), float(self._run.train[at])
        known = self._counts or not self._run.whole or self._run.lender(at) is not None
        banded = self._bounded and known and math.isfinite(value)
        band = banded and self._limits(at).interval(self._delta)
        ends = (band.low, band.high) if band else (None, None)
        return Look(float(self._run.steps[at]), value, None if math.isnan(train) else train, *ends)

    def worse(self) -> Array:
        """Return which looks are worse than the best. The truly best is among them at most δ."""
        run, log_delta = self._run, share(self._delta, self._looks)
        behind = self._merit[run.best] - self._merit
        worse = behind > self._unpaired_margin(run.best, log_delta)
        paired = {i: self._beats(run.best, i, log_delta) for i in self.paired}
        # A look whose rows were not kept is worse if one that was kept is, though less far behind.
        for side in (range(run.best), range(run.best + 1, len(run))):
            tied = max((behind[i] for i in paired if i in side and not paired[i]), default=0)
            told = (behind[i] for i in paired if i in side and paired[i] and behind[i] > tied)
            worse[side] |= behind[side] >= min(told, default=math.inf)
        worse[list(paired)] = list(paired.values())
        return np.asarray(worse)

    def trend(self, worse: Array) -> Trend:
        """Return the verdict. It must stand out from the rows' luck, and from the run's jitter."""
        run, merit, last = self._run, self._merit, len(self._run) - 1
        if last < _TAIL:
            return "unclear"
        tail = slice(-_TAIL, None)
        lucky = _jitter(merit, share(self._delta, 2 * len(run))) * math.sqrt(1 + 1 / _TAIL)
        if worse[tail].all() and merit[run.best] - merit[tail].mean() > lucky:
            train = merits(run.train, self._record.metric)
            return "overfitting" if train[tail].min() > train[run.best] > -np.inf else "worsening"
        late, log_delta = late_look(len(run)), share(self._delta, 2)
        rising = merit[last] > merit[late] + _jitter(merit, log_delta) * math.sqrt(2)
        fit = self._record.fit if isinstance(self._record, Holdout) else None
        stopped = run.best < last and fit and fit.stopped_on
        at_end = run.best >= (1 - _END) * last and not stopped
        return (
            "improving" if at_end and rising and self._beats(last, late, log_delta) else "unclear"
        )

    def _beats(self, one: int, other: int, log_delta: float) -> bool:
        whole, folds, record = self._run.whole, self._run.folds, self._record
        if one in whole and other in whole:
            return beats(whole[one], whole[other], log_delta, self._units)
        if folds is not None and isinstance(record, CrossValidation):
            margin = float(fold_margin(folds[one] - folds[other], record.folds.ratio, log_delta))
        else:
            margin = self._unpaired_margin(one, log_delta)
        return bool(self._merit[one] - self._merit[other] > margin)

    def _unpaired_margin(self, at: int, log_delta: float) -> float:
        """Looks of one run err on much the same rows, so independence is the worst case."""
        higher = self._record.metric.higher_is_better
        worst = self._limits(at).pessimistic(log_delta, higher_is_better=higher)
        return math.sqrt(2) * abs(worst - float(self._run.values[at]))

    def _limits(self, at: int) -> Limits:
        run, record, metric = self._run, self._record, self._record.metric
        value = float(run.values[at])
        if n := self._counts:
            return count_limits(round(metric.transform.to_loss(value) * n), n, metric)
        if isinstance(record, CrossValidation):
            scores = record.scores + value - record.value if run.folds is None else run.folds[at]
            return learner_limits(replace(record, scores=scores))[0]
        nearest = max(run.whole) if (lender := run.lender(at)) is None else lender
        if nearest not in self._known:
            self._known[nearest] = score_limits(run.whole[nearest], self._units)
        return borrowed_limits(value, run.whole[nearest].value, self._known[nearest], metric)


def _jitter(merit: Array, log_delta: float) -> float:
    """Return how far one look may stray from the run's trend by chance."""
    settled = merit[len(merit) // 4 :]
    settled = settled[np.isfinite(settled)]
    if len(settled) < 3:
        return 0.0
    spread = float(np.median(np.abs(np.diff(settled, 2)))) / _SECOND_DIFFERENCE
    return spread * student(log_delta, max(_LEAST_FREEDOM, len(settled) // 2))


def _gap_from(run: TrainingRun, test_over_train: float) -> float | None:
    """Return the step from which the training score stays beyond the band, widened for its own."""
    sign, opened = 1 if run.higher_is_better else -1, []
    for look in reversed(run.looks):
        end = look.high if run.higher_is_better else look.low
        if look.train is None or end is None:
            continue
        margin = abs(end - look.value) * math.sqrt(1 + test_over_train)
        if sign * (look.train - look.value) <= margin:
            break
        opened.append(look.step)
    return opened[-1] if len(opened) >= _TAIL else None
