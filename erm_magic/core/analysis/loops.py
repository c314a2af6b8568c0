"""See the loops behind a cell's scores: folds written by hand, and scores of mere batches."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from erm_magic.core.records.events import Record, Score, Search
from erm_magic.core.records.fingerprints import digest, locate, looks_shuffled

# One line that scores more sets of rows than this is going through batches or resamples.
_MOST_SETS = 12
_MOST_SETS_OF_UNKNOWN_MODELS = 3
_FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class FoldLoop:
    """One learner's scores, fitted afresh and scored on each fold of the same rows."""

    folds: Sequence[Score]

    @property
    def varies(self) -> bool:
        """Whether the folds differ in their settings, as when each has its own search."""
        return len({fold.learner.key for fold in self.folds}) > 1

    @property
    def n(self) -> int:
        """The number of rows that were divided into folds."""
        first, last = self.folds[0], self.folds[-1]
        splitting = first.place.splitting
        if splitting and splitting == last.place.splitting and splitting[1]:
            return splitting[1]
        sizes = [len(fold.sample) + len(fold.fit.sample) for fold in self.folds if fold.fit]
        return max(sizes, default=sum(len(fold.sample) for fold in self.folds))


def gather(records: Sequence[Record]) -> list[Record | FoldLoop]:
    """Return the records in order, with each fold loop as one and without scores of batches."""
    loops: dict[Record, FoldLoop] = {}
    dropped: set[Record] = set()
    for run in (run for scores in _series(records) for run in _runs(scores)):
        if _are_folds(run):
            loops[run[0]] = FoldLoop(run)
            dropped.update(run)
        elif _are_batches(run):
            dropped.update(run)
    in_loop = {score.fit for score in dropped if isinstance(score, Score)}
    passes = {score.place.splitting for loop in loops.values() for score in loop.folds} - {None}
    searches = Counter(record.place.site for record in records if isinstance(record, Search))

    def is_kept(record: Record) -> bool:
        if isinstance(record, Search):  # One search per fold is a part of the learner.
            return record.place.splitting not in passes or searches[record.place.site] < 2
        if not isinstance(record, Score):
            return True
        if record.on_training_rows and record.fit in in_loop:
            return False
        return record not in dropped and len(record.sample) >= _FEWEST_ROWS

    return [loops.get(r, r) for r in records if r in loops or is_kept(r)]


def _series(records: Sequence[Record]) -> Iterable[list[Score]]:
    """Group held-out scores by line, metric and learner. A fold may have settings of its own."""
    scores = [
        r for r in records if isinstance(r, Score) and r.place.site and not r.on_training_rows
    ]
    passes: dict[Hashable, list[Score]] = defaultdict(list)
    for score in scores:
        if score.place.splitting and score.sample.rows.part is None:
            key = score.place.site, score.metric.name, score.learner.family, score.place.splitting
            passes[key].append(score)
    learners = {
        score: run[0].learner.key
        for run in passes.values()
        if len({digest(score.sample.pairs) for score in run}) == len(run)
        for score in run
    }
    series: dict[Hashable, list[Score]] = defaultdict(list)
    for score in scores:
        learner = learners.get(score, score.learner.key)
        series[score.place.site, score.metric.name, learner].append(score)
    return series.values()


def _runs(scores: Sequence[Score]) -> Iterator[list[Score]]:
    """Cut a line's scores wherever an outer loop starts its folds again."""
    run: list[Score] = []
    seen: set[int] = set()
    for score in scores:
        rows = digest(score.sample.pairs)
        same_pass = bool(run) and score.place.splitting == run[-1].place.splitting
        # Within one pass of a splitter, only the labels or a few rows can be equal by chance.
        telling = score.sample.inputs is not None and len(score.sample) >= _FEWEST_ROWS
        repeats = rows in seen and (telling or not (same_pass and score.place.splitting))
        repeats = repeats or bool(run and _same_rows(run[-1], score))
        if repeats or (run and not same_pass and not _share_rows(run[-1], score)):
            yield run
            run, seen = [], set()
        run.append(score)
        seen.add(rows)
    yield run


def _same_rows(first: Score, second: Score) -> bool:
    """Whether two scores are on one set of rows, whatever their features or targets."""
    one, other = first.sample, second.sample
    if len(one) < _FEWEST_ROWS:
        return False
    if one.labels.in_order != other.labels.in_order:
        return one.inputs is not None and one.rows.in_order == other.rows.in_order
    # Stratified folds of sorted rows have the same labels.
    return one.rows.part is not None or looks_shuffled(one.labels.values)


def _are_folds(run: Sequence[Score]) -> bool:
    fits = [score.fit for score in run if score.fit is not None]
    if len(run) < 2 or len(set(fits)) < len(fits):
        return False
    sizes = [len(score.sample) for score in run]
    shared = all(_share_rows(*pair) for pair in pairwise(run[:_MOST_SETS]))
    splitting = run[0].place.splitting
    if splitting is None:
        return shared and max(sizes) <= 1.2 * min(sizes) + 1
    divided = sizes[-1] + len(fits[-1].sample) if fits else 0
    return shared or splitting[1] in (divided, sum(sizes)) or not fits


def _share_rows(first: Score, second: Score) -> bool:
    """Whether two fits divide the same rows differently."""
    parts = first.sample.rows.part, second.sample.rows.part
    if parts[0] and parts[1]:
        return parts[0].source == parts[1].source
    if second.fit is None:
        return False
    trained = locate(first.sample.rows.origin, second.fit.sample.rows.origin) >= 0
    return bool(np.mean(trained) > 0.3)


def _are_batches(run: Sequence[Score]) -> bool:
    if run[0].sample.inputs is None:
        return len(run) > _MOST_SETS_OF_UNKNOWN_MODELS
    return len(run) > _MOST_SETS and len({score.fit for score in run} - {None}) <= 1
