"""The best look of a training run, and what the other looks say about it."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from erm_magic.core.assess.holdout import assess_holdout, holdout_limits
from erm_magic.core.bounds.exact import count_limits, is_zero_one
from erm_magic.core.bounds.heldout import beats, score_limits
from erm_magic.core.bounds.limits import Limits, share
from erm_magic.core.bounds.looks import borrowed_limits
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.runs import Run, late_look, merits
from erm_magic.core.records.scores import Counts, Holdout, Usage
from erm_magic.core.results.report import Report
from erm_magic.core.results.run import Look, TrainingRun, Trend
from erm_magic.core.results.spelling import step_name

# A picture a few hundred pixels wide shows no more looks than this.
_MOST_SAVED = 60
# One bad look is a blip, so a run has worsened only if this many at its end are clearly worse.
_TAIL = 2
# A run is still improving only if its best look lies in this last share of it.
_END = 0.1
# The median absolute second difference of independent Gaussian noise, in standard deviations.
_SECOND_DIFFERENCE = 0.6745 * math.sqrt(6)


def assess_run(record: Holdout, run: Run, usage: Usage, delta: float) -> Report:
    """Return the best look's evaluation, which allows for all looks, with the run's curve."""
    usage = replace(usage, candidates=max(usage.candidates, len(run)))
    report = assess_holdout(record, usage, delta, None)
    result = replace(report.evaluations[0], step=step_name(run.unit, run.steps[run.best]))
    curve = _Curve(record, run, delta, bounded=result.interval is not None)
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
        result.interval,
        None if run.held is None else looks[run.held],
    )
    if result.interval is not None:
        tied = run.steps[~(worse := curve.worse())].tolist()
        found = replace(
            found,
            tied=len(tied) - 1,
            tied_span=(tied[0], tied[-1]),
            paired=len(run.whole) > 1,
            gap_from=_gap_from(found, result.n / len(record.fit.sample) if record.fit else 1),
            trend=curve.trend(worse),
        )
    if result.train_value is None:
        result = replace(result, train_value=found.best.train)
    return replace(report, evaluations=(result,), run=found)


class _Curve:
    """Compares the looks of a run: row by row where both are known so, else as if independent."""

    def __init__(self, record: Holdout, run: Run, delta: float, *, bounded: bool) -> None:
        self._record, self._run, self._delta, self._bounded = record, run, delta, bounded
        self._merit, self._units = merits(run.values, record.metric), record.sample.units
        self._known: dict[int, Limits] = {}
        counts = is_zero_one(record.scored) if record.scored else type(record.outcome) is Counts
        self._counts = counts and self._units.codes is None

    def look(self, at: int) -> Look:
        value, train = float(self._run.values[at]), float(self._run.train[at])
        band = self._bounded and math.isfinite(value) and self._limits(at).interval(self._delta)
        ends = (band.low, band.high) if band else (None, None)
        return Look(float(self._run.steps[at]), value, None if math.isnan(train) else train, *ends)

    def worse(self) -> Array:
        """Return which looks are worse than the best. The truly best is among them at most δ."""
        run, log_delta = self._run, share(self._delta, len(self._run))
        behind = self._merit[run.best] - self._merit
        worse = behind > self._unpaired_margin(run.best, log_delta)
        paired = {
            i: self._beats(run.best, i, log_delta) for i in run.whole if run.best in run.whole
        }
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
        tail, jitter = slice(-_TAIL, None), _jitter(merit)
        lucky = -special.ndtri(self._delta / len(run)) * jitter * math.sqrt(1 + 1 / _TAIL)
        if worse[tail].all() and merit[run.best] - merit[tail].mean() > lucky:
            train = merits(run.train, self._record.metric)
            return "overfitting" if train[tail].min() > train[run.best] > -np.inf else "worsening"
        late, log_delta = late_look(len(run)), share(self._delta, 2)
        rising = merit[last] > merit[late] - special.ndtri(self._delta / 2) * jitter * math.sqrt(2)
        stopped = run.best < last and self._record.fit and self._record.fit.stopped_on
        at_end = run.best >= (1 - _END) * last and not stopped
        return (
            "improving" if at_end and rising and self._beats(last, late, log_delta) else "unclear"
        )

    def _beats(self, one: int, other: int, log_delta: float) -> bool:
        whole = self._run.whole
        if one in whole and other in whole:
            return beats(whole[one], whole[other], log_delta, self._units)
        return bool(self._merit[one] - self._merit[other] > self._unpaired_margin(one, log_delta))

    def _unpaired_margin(self, at: int, log_delta: float) -> float:
        """Looks of one run err on much the same rows, so independence is the worst case."""
        higher = self._record.metric.higher_is_better
        worst = self._limits(at).pessimistic(log_delta, higher_is_better=higher)
        return math.sqrt(2) * abs(worst - float(self._run.values[at]))

    def _limits(self, at: int) -> Limits:
        run, metric, n = self._run, self._record.metric, len(self._record.sample)
        value = float(run.values[at])
        if self._counts:
            return count_limits(round(metric.transform.to_loss(value) * n), n, metric)
        nearest = min(run.whole or [run.best], key=lambda known: abs(known - at))
        if nearest not in self._known:
            whole = run.whole.get(nearest)
            limits = score_limits(whole, self._units) if whole else holdout_limits(self._record)
            self._known[nearest] = limits
        return borrowed_limits(value, float(run.values[nearest]), self._known[nearest], metric)


def _jitter(merit: Array) -> float:
    """Estimate how much the score moves from look to look, apart from its trend."""
    settled = merit[len(merit) // 4 :]
    settled = settled[np.isfinite(settled)]
    if len(settled) < 3:
        return 0.0
    return float(np.median(np.abs(np.diff(settled, 2)))) / _SECOND_DIFFERENCE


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
