"""What the running cell has left so far. Long loops are only counted, so that they stay quick."""

import math
import numbers
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from erm_magic.capture.backlog import LONG_LOOP, Backlog
from erm_magic.capture.facts import Measured
from erm_magic.capture.scoring import LabelsAndPredictions, merit
from erm_magic.capture.shown import Shown
from erm_magic.capture.source import Uses
from erm_magic.capture.turns import Turns
from erm_magic.core.metrics import Metric
from erm_magic.core.records.scores import (
    CallSite,
    CrossValidation,
    Holdout,
    ModelIdentity,
    Record,
    Tally,
    Trial,
)

Stack = tuple[tuple[str, int, int], ...]

# Past these, a cell's score is kept whole only if it is the best so far.
_MOST_WHOLE, _MOST_WHOLE_ROWS = 400, 2_000_000
# A long sweep of thresholds is read again whenever it has grown by this factor, for its curve.
_SPACING = 1.15


@dataclass(frozen=True, eq=False)
class Observed:
    """A record that a call gave, and what stands for the call in the source.

    The numbers of a ``report`` are all accounted for. A ``wrapped`` call's record holds only if
    the user got that number. A line that was read ``in_part`` has turns that were only counted.
    """

    record: Holdout | CrossValidation
    clues: Uses
    pair: LabelsAndPredictions | None = None
    report: bool = False
    wrapped: bool = False
    in_part: bool = False


@dataclass
class _Streak:
    """The latest score of one line, and how many in a row were on the same rows, or on batches."""

    record: Holdout
    truth: Any
    asked: Any
    same_rows: int = 0
    batches: int = 0
    counted: int = 0


class CellScores:
    """A cell's records and printed numbers. ``splitting`` is as on a `CallSite`."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.printed: list[Shown] = []
        self.splitting: tuple[int, int] | None = None
        self.trial: Trial | None = None
        self.calls_since_fit: Counter[Stack] = Counter()
        self._observed: list[Observed] = []
        self._lines: dict[Stack, _Streak] = {}
        self._thinned: set[Stack] = set()
        self._best: dict[tuple[Stack, Metric], float] = {}
        self._gaps: set[tuple[Stack, tuple[int, int] | None]] = set()
        self._rows = 0
        self._latest: tuple[Any, Holdout] | None = None
        self._turns = Turns()

    @property
    def observed(self) -> list[Observed]:
        """The records of the calls that were read whole."""
        in_part = self._thinned | self._turns.lines
        # The scores of batches that were passed over are that line's too.
        return [
            replace(
                seen,
                report=seen.report or self.goes_through_batches(seen.record.site.frames),
                in_part=seen.record.site.frames in in_part,
            )
            for seen in self._observed
        ]

    def has_room_for(self, site: CallSite, metric: Metric, value: float, n: int) -> bool:
        """Whether a score is to be kept whole, which the best so far of its line always is."""
        self._rows += n
        if self._is_best(site.frames, metric, value):
            self._best[site.frames, metric] = merit(value, metric)
            return True
        room = len(self.records) < _MOST_WHOLE and self._rows <= _MOST_WHOLE_ROWS
        self._thinned |= set() if room else {site.frames}
        return room

    def add(self, seen: Observed, fact: Measured | None = None) -> None:
        """Keep the record of a call."""
        record = seen.record
        self.records.append(record)
        if not isinstance(record, Holdout) or not isinstance(record.outcome, Tally):
            self._observed.append(seen)
        if fact is None or not isinstance(record, Holdout) or len(fact.values or ()) != 1:
            return
        self._turns.add(record)
        self._latest = fact.guess, record
        line = _Streak(record, fact.truth, _asked(fact))
        if (last := self._lines.get(record.site.frames)) and last.asked == line.asked:
            same = last.record.sample.labels.in_order == record.sample.labels.in_order
            refitted = record.fit is not last.record.fit and record.fit and not record.fit.earlier
            turns = last.same_rows + last.counted + 1
            line.same_rows = turns * (same and last.truth is fact.truth)
            line.batches = (last.batches + 1) * (
                not (same or refitted or record.site.splitting or record.sample.rows.part)
                and not record.site.subgroup
            )
        self._lines[record.site.frames] = line

    def missed(self, fact: Measured, site: CallSite) -> None:
        """Take note of a call whose number could not be reproduced."""
        if any(isinstance(v, numbers.Real) and math.isfinite(v) for v in fact.values or ()):
            self._gaps.add((site.frames, site.splitting))

    def lacks_folds(self, record: Record) -> bool:
        """Whether a loop has a fold that was missed, so that its mean is not the user's."""
        turns = record.turns if isinstance(record, CrossValidation) else ()
        return any((turn.site.frames, turn.site.splitting) in self._gaps for turn in turns)

    def goes_through_batches(self, frames: Stack) -> bool:
        """Whether a line has long been scoring batches or resamples, which get no card."""
        return frames in self._lines and self._lines[frames].batches >= LONG_LOOP - 1

    def counts(self, fact: Measured, site: CallSite, backlog: Backlog) -> bool:
        """Count a score and say so, if it is one more of a long loop and not its best."""
        line = self._lines.get(site.frames)
        if line is None or line.same_rows < LONG_LOOP - 1 or fact.truth is not line.truth:
            if self.goes_through_batches(site.frames):
                return True
            return self._turns.counts(fact, site, _asked(fact), backlog)
        value, metric = (fact.values or [None])[0], line.record.metric
        if not isinstance(value, numbers.Real) or _asked(fact) != line.asked:
            return False
        value = float(value) if metric.higher_is_better else abs(float(value))
        due = line.record.threshold is not None and line.counted > (_SPACING - 1) * line.same_rows
        if due or self._is_best(site.frames, metric, value):
            return False
        identity = self._identity(fact, line.record)
        self.records.append(
            tally := replace(line.record, outcome=Tally(metric, value), identity=identity)
        )
        self._latest = fact.guess, tally
        self._thinned.add(site.frames)
        line.counted += 1
        return True

    def _identity(self, fact: Measured, earlier: Holdout) -> ModelIdentity:
        """Count a new model, unless another line has just scored these very predictions."""
        guess, latest = self._latest or (None, earlier)
        if guess is not None and guess is fact.guess and latest.site.frames != earlier.site.frames:
            return latest.identity
        # Models that score alike are counted apart, which can only widen the interval.
        return replace(earlier.identity, outputs=hash((earlier.identity, len(self.records))))

    def is_latest_score(self, number: Shown) -> bool:
        """Whether a number is one that a call has just given."""
        latest = (record for record in self.records[-8:] if isinstance(record, Holdout))
        return any(number.unit_for(r.outcome.value) and not r.summary_of for r in latest)

    def _is_best(self, frames: Stack, metric: Metric, value: float) -> bool:
        return merit(value, metric) > self._best.get((frames, metric), -math.inf)


def with_own_training_scores(records: Sequence[Record]) -> list[Record]:
    """Give a held-out score that lacks a training score the one that the user computed."""
    own = {
        (r.identity.fit, r.metric): r.scored
        for r in records
        if isinstance(r, Holdout) and r.on_training_rows and r.unswapped is None
        if r.fit and not r.fit.earlier and len(r.sample) == len(r.fit.sample)
    }
    return [
        replace(r, train=train, train_note=None)
        if isinstance(r, Holdout)
        and not (r.train or r.on_training_rows or r.unswapped)
        and (train := own.get((r.identity.fit, r.metric)))
        else r
        for r in records
    ]


def _asked(fact: Measured) -> Any:
    """Return what is the same when a line asks for the same metric again."""
    first = fact.metrics[0]
    options = (
        tuple((name, id(value)) for name, value in getattr(first, "keywords", {}).items())
        if callable(first)
        else ()
    )
    return getattr(first, "func", first), options
