"""Which of a cell's numbers is which metric: the one that reproduces it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from erm_magic.capture.broadcasting import crossed
from erm_magic.capture.expressions import ADDS, COMPARES, OTHER_STATISTIC, PICKS_CLASS, SUBTRACTS
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.series import Series
from erm_magic.capture.shown import SHARP, Shown, nearest
from erm_magic.capture.source import Uses
from erm_magic.core.metrics import METRICS, Metric, Scored, resolve_metric
from erm_magic.core.metrics.arrays import MOST_FRACTIONAL_LABELS, Array, fractions
from erm_magic.core.records.scores import CrossValidation, Record

# A number that the source does not tie to both arrays may match by chance this seldom.
_MOST_CHANCE = 0.01
# One that it does must still show two digits or so: "0.9" may be any metric's rounding.
COARSEST = 0.2
# What one cell may spend on recomputing, in rows scored, with a charge for each attempt: 0.1 s.
_MOST_ROWS, _ROWS_PER_ATTEMPT = 3_000_000, 1500
_AVERAGED = [
    resolve_metric(m.name, average="macro") for m in METRICS.values() if m.ratio and m.averages
]
TRIED = [
    metric for metric in (*METRICS.values(), *_AVERAGED) if not (metric.takes_costs or metric.words)
]
_CROSSED = [m for m in TRIED if m.zero_one or (m.needs == "numbers" and m.family == "mean")]


@dataclass(eq=False)
class Suspect:
    """Labels and predictions that the cell may have scored by hand.

    A number is tied to them if it uses a clue from both sides of one of the ``spellings``.
    ``line`` is the same for the turns of a loop. ``observed`` says that a call was given both.
    ``crosses`` says that one is a column and the other a vector, which NumPy broadcasts.
    ``accuracies`` holds the clues of the calls that gave their share of hits or mistakes.
    ``is_band`` says that the predictions are a lower and an upper end.
    ``is_opposed`` says that two classes go against the labels, as the other class's mask does.
    """

    pair: LabelsAndPredictions
    spellings: list[tuple[Uses, Uses]]
    line: Hashable
    observed: bool = False
    crosses: bool = False
    accuracies: Uses = field(default_factory=Uses)
    is_band: bool = False
    is_opposed: bool = False
    _scores: dict[Metric, Scored | None] = field(default_factory=dict)

    def is_tied_to(self, uses: Uses, metric: Metric | None = None) -> bool:
        """Whether the source makes something from both arrays that may be this metric."""
        is_mean = metric is not None and metric.family == "mean"
        if self.is_opposed and not is_mean and COMPARES not in uses:
            return False  # It counts one kind of mistake, as a miss rate does.
        if is_mean and COMPARES not in uses and uses & self.accuracies:
            return False  # It is made from an accuracy, and is not one minus it.
        return any(not (uses.isdisjoint(a) or uses.isdisjoint(b)) for a, b in self.spellings)

    @property
    def is_fresh(self) -> bool:
        """Whether the predictions were made in the cell that may have scored them."""
        made = self.pair.prediction
        return made is not None and made.site.cell == self.pair.site.cell

    @cached_property
    def is_continuous(self) -> bool:
        """Whether the predictions are more than a few classes."""
        return self.pair.guess.dtype.kind == "f" and len(fractions(self.pair.guess)) > 0

    def score(self, metric: Metric) -> Scored | None:
        """Return the metric on the pair, if it applies."""
        if metric not in self._scores:
            hopeless = metric.needs == "labels" and self._is_measured
            self._scores[metric] = None if hopeless else self.pair.score(metric)
        return self._scores[metric]

    def known(self, metric: Metric) -> Scored | None:
        """Return the metric on the pair, if that has been worked out."""
        return self._scores.get(metric)

    @cached_property
    def _is_measured(self) -> bool:
        """Whether the first rows already show that the predictions are no labels."""
        return len(np.unique(fractions(self.pair.guess[:64]))) > MOST_FRACTIONAL_LABELS


@dataclass(frozen=True, eq=False)
class Match:
    """A metric that the user computed. With no ``number``, another turn of its loop showed that."""

    suspect: Suspect
    scored: Scored
    number: Shown | None
    unbroadcast: float | None = None


def quantity_of(metric: Metric) -> str:
    """Return what is the same for a mean loss, its root, and one minus it."""
    return (metric.family == "mean" and metric.as_loss) or metric.name


def match(
    suspects: Sequence[Suspect],
    numbers: Sequence[Shown],
    series: Series,
    metrics: Sequence[Metric] = TRIED,
    room: int = _MOST_ROWS,
) -> Iterator[list[Match]]:
    """Yield each line's matches in each metric. Equal ones resolve in the table's order."""
    lines: dict[Hashable, list[Suspect]] = defaultdict(list)
    for suspect in sorted(suspects, key=lambda suspect: not suspect.is_fresh):
        lines[suspect.line].append(suspect)
    left = list(numbers)
    tries = len(left) * len(suspects) * len(TRIED)
    precise = {number for number in left if number.resolution * tries <= _MOST_CHANCE}
    for metric in metrics:
        explained: set[Shown] = set()
        for turns in lines.values():
            ties = {
                uses: any(s.is_tied_to(uses, metric) for s in (turns[0], turns[-1]))
                for uses in {n.uses for n in left}
            }
            # Only continuous predictions give a value that no other count of rows could.
            fine = turns[0].is_fresh and metric.needs != "labels" and turns[0].is_continuous
            offered = [n for n in left if ties[n.uses] or (fine and n in precise)]
            # A variable may still hold an older prediction that happens to score the same.
            offered = [n for n in offered if turns[0].is_fresh or n not in explained]
            if not offered or room < 0:
                continue
            # A metric that applies to neither end of a loop is not tried on the rest.
            tried = turns if turns[0].score(metric) or turns[-1].score(metric) else turns[:1]
            room -= sum(len(s.pair.truth) + _ROWS_PER_ATTEMPT for s in tried)
            found, own = _on_line(tried, metric, offered, series)
            explained |= own
            yield from filter(None, [found])
        left = [number for number in left if number not in explained]
    yield from (
        [one] for one in _broadcast([s for s in suspects if s.crosses and metrics is TRIED], left)
    )


def _broadcast(suspects: Sequence[Suspect], numbers: Sequence[Shown]) -> Iterator[Match]:
    """Yield the formulas that set every label against every prediction, with the right values."""
    room = _MOST_ROWS
    for suspect in suspects:
        tied = [n for n in numbers if suspect.is_tied_to(n.uses)]
        tied = [n for n in tied if n.resolution * n.among <= COARSEST]
        for metric in (m for m in _CROSSED if tied and room > 0):
            room -= len(suspect.pair.truth) + _ROWS_PER_ATTEMPT
            if (scored := suspect.score(metric)) and (value := crossed(scored)):
                if value in (0, 1, scored.value):  # Then nothing shows a broadcast, or any score.
                    continue
                units = (1, 100) if metric.in_percent else (1,)
                sign = COMPARES if metric.zero_one else SUBTRACTS
                same = [n for n in tied if sign in n.uses and n.unit_for(value) in units]
                tied = [n for n in tied if n not in same]
                if number := max(same, key=lambda number: number.displayed, default=None):
                    yield Match(suspect, replace(scored, value=value), number, scored.value)


def _on_line(
    turns: Sequence[Suspect], metric: Metric, numbers: Sequence[Shown], series: Series
) -> tuple[list[Match], set[Shown]]:
    """Return a match for every turn of a loop, if numbers confirm them, and all such numbers."""
    scores = {turn: scored for turn in turns if (scored := turn.score(metric))}
    learners: dict[Hashable, list[Suspect]] = defaultdict(list)
    for turn in scores:
        learners[turn.pair.prediction and turn.pair.prediction.learner.key].append(turn)
    means = {
        turn: float(np.mean([scores[fold].value for fold in folds]))
        for folds in learners.values()
        for turn in folds[: len(folds) > 1]
    }
    values = [scored.value for scored in scores.values()]
    if len(scores) > 1:
        fine = metric.needs != "labels" and turns[0].is_continuous
        numbers = series.in_step(numbers, values, list(means.values()), fine=fine)
    near = list(nearest(numbers, [*values, *means.values()]))
    given, reach = np.array([(n.value, n.reach) for n in near]).reshape(-1, 2).T

    def confirming(value: float, suspect: Suspect) -> Shown | None:
        close = np.minimum(np.abs(given - value), np.abs(given - 100 * value)) <= reach
        fitting = (near[i] for i in np.flatnonzero(close).tolist())
        sure = (n for n in fitting if is_evidence(n, value, metric, map(suspect.score, TRIED)))
        return max(sure, key=lambda number: (number.displayed, number.looped), default=None)

    confirmed = {turn: confirming(scored.value, turn) for turn, scored in scores.items()}
    for folds in (folds for folds in learners.values() if folds[0] in means):
        mean = confirming(means[folds[0]], folds[0])
        confirmed |= {turn: confirmed[turn] or mean for turn in folds}
    if not any(confirmed.values()):
        return [], set()
    return [Match(turn, scored, confirmed[turn]) for turn, scored in scores.items()], set(near)


def is_evidence(
    number: Shown, value: float, metric: Metric, rivals: Iterable[Scored | None]
) -> bool:
    """Whether a number shows that the user computed this value, and none of the ``rivals``."""
    unit = number.unit_for(value)
    if (
        not unit
        or (unit == 100 and not metric.in_percent)
        or number.resolution * number.among > COARSEST
    ):
        return False
    if metric.zero_one and COMPARES in number.uses:
        return True
    # One cell of a confusion table is no share of all mistakes, even where the others are empty.
    one_cell = PICKS_CLASS in number.uses and number.uses.isdisjoint((COMPARES, ADDS, SUBTRACTS))
    if one_cell and metric.family == "mean":
        return False
    # Nearly every metric can be 0, a half or 1.
    if value in (0, 0.5, 1):
        return False
    if number.resolution <= SHARP:
        return True
    if OTHER_STATISTIC in number.uses:
        return False
    # When rounding leaves several metrics in the running, nothing says which was meant.
    return not any(
        r and abs(r.value - value) > 1e-12 and number.unit_for(r.value) == unit for r in rivals
    )


def as_reported(record: Record, numbers: Sequence[Shown]) -> Record:
    """Return the best turn of a loop over random splits, if the user singled that one out."""
    turns = record.turns if isinstance(record, CrossValidation) else ()
    if not isinstance(record, CrossValidation) or not turns or turns[0].sample.rows.part is None:
        return record
    scores, sure = record.scores, [n for n in numbers if n.resolution <= COARSEST]
    if any(number.unit_for(record.value) for number in sure) or not np.ptp(scores):
        return record
    best = int(np.argmax(record.metric.sign * scores))
    values, turns_with = np.unique(scores, return_counts=True)
    is_best, is_last = values == scores[best], values == scores[-1]

    def count(some: Sequence[Shown]) -> Array:
        return np.array([sum(bool(n.unit_for(value)) for n in some) for value in values.tolist()])

    # A loop may print every score, and its variable holds the last one.
    printed = count([n for n in sure if n.displayed]) / turns_with
    held = count([n for n in sure if not n.displayed and n.among == 1]) - is_last
    if all(times[is_best][0] <= max(0, times[~is_best].max()) for times in (printed, held)):
        return record
    kept = next((t for t in turns if t.scored and t.outcome.value == scores[best]), None)
    return replace(kept, best_of=scores) if kept else record
