"""Which models were scored on which rows, and which settings were tuned on which."""

import statistics
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from erm_magic.core.history.loops import all_rows
from erm_magic.core.history.rivals import FoldRivals
from erm_magic.core.records.fingerprints import digest, looks_shuffled, pair, set_digest
from erm_magic.core.records.fits import Tuning
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.runs import Run
from erm_magic.core.records.scores import (
    CallSite,
    CrossValidation,
    Holdout,
    ModelIdentity,
    Record,
    Search,
    Usage,
)
from erm_magic.core.results.spelling import look_name

Key = TypeVar("Key")
Value = TypeVar("Value")
Settings = frozenset[tuple[str, int]]

_MOST_NAMES = 20_000
_MOST_TUNINGS = 16
_MOST_TRIALS = 500
# Two cross-validations are a comparison. From three on, the best of them is a tuned model.
_FEWEST_TRIALS = 3
# People who try this many seeds for a split are looking for a lucky one.
_MANY_SPLITS = 10


@dataclass(eq=False)
class TestSetUsage:
    """The looks that one set of rows has had.

    ``longest_run`` is a count and its unit. ``logged`` counts the rounds that libraries scored on
    their way to a model.
    """

    first_cell: int | None = None
    adaptive: bool = False
    candidates: int = 0
    logged: int = 0
    longest_run: tuple[int, str] = (0, "")
    declared: Usage = field(default_factory=Usage)
    rivals: FoldRivals = field(default_factory=FoldRivals)
    _seen: set[int] = field(default_factory=set)
    _variants: Counter[int] = field(default_factory=Counter)

    @property
    def counted(self) -> str | None:
        """What the candidates are, if some were the epochs or rounds of a run."""
        count, unit = self.longest_run
        return None if not count else unit if count >= self.candidates else "look"

    def declare(self, said: Usage | None) -> None:
        """Keep the most that the user has said of these rows, as with ``--models``."""
        if said:
            most = max(said.candidates, self.declared.candidates)
            self.declared = Usage(most, said.adaptive or self.declared.adaptive)

    def add(self, model: ModelIdentity, site: CallSite) -> None:
        """Count the model, unless it is an earlier one again."""
        if hash(model) in self._seen:
            return
        self._seen.add(hash(model))
        # A fit counts as often as its most varied kind of prediction.
        kind, fit = hash((model.fit, model.method)), hash((model.fit,))
        self._variants[kind] += 1
        if self._variants[kind] > self._variants[fit]:
            self._variants[fit] += 1
            self.candidates += 1
            if self.first_cell is None:
                self.first_cell = site.cell
            elif site.steered or site.cell != self.first_cell:
                self.adaptive = True


class Ledger:
    """The record of one loaded extension. It holds hashes and counts, and no data."""

    def __init__(self) -> None:
        self._usages: OrderedDict[Hashable, TestSetUsage] = OrderedDict()
        self._tested: OrderedDict[int | None, None] = OrderedDict()
        self._searches: OrderedDict[tuple[str, Settings, int], Tuning] = OrderedDict()
        self._trials: OrderedDict[Hashable, tuple[Tuning, dict[int, float]]] = OrderedDict()
        self._latest: tuple[Sample, bool, TestSetUsage] | None = None

    def count(self, record: Record) -> TestSetUsage:
        """Count a record's models as looks at its rows, and return the usage of those."""
        if isinstance(record, Holdout) and record.run:
            return self._count_run(record, record.run)
        if isinstance(record, Holdout):
            for turn in range(1, 0 if record.best_of is None else len(record.best_of)):
                self._look(record.sample, ModelIdentity(hash((record.identity, turn))), record.site)
            return self._look(record.sample, record.identity, record.site)
        if isinstance(record, CrossValidation):
            return self._count_folds(record)
        winner, sample = record.winner, record.winner.folds.sample
        usage = self._usage(sample, record.site, folded=True)
        for setting in record.tried:
            fit = hash((winner.learner.family, sample and sample.rows.as_set, setting))
            usage.add(ModelIdentity(fit), record.site)
        usage.rivals.add(record)
        if sample is not None and len(record.tried) > 1:
            key = winner.learner.family, _chosen(winner.learner, record.tuned), sample.rows.as_set
            tuning = Tuning(sample.rows.origin, len(record.tried), record.site.cell, by_hand=False)
            _put(self._searches, key, tuning, _MOST_TUNINGS)
        return usage

    def is_tested(self, model: ModelIdentity) -> bool:
        """Whether this fit has been scored on held-out rows."""
        return model.fit in self._tested

    def tunings(self, record: Record) -> Iterator[Tuning]:
        """Yield the tunings that favoured the record's settings. A search allows for its own."""
        if isinstance(record, Search):
            return
        learner = record.learner
        for (family, chosen, _), tuning in self._searches.items():
            if family == learner.family and chosen and chosen <= _chosen(learner, None):
                yield tuning
        for tuning, merits in self._trials.values():
            enough = len(merits) >= _FEWEST_TRIALS and learner.key in merits
            if enough and merits[learner.key] >= statistics.median_high(merits.values()):
                yield replace(tuning, tried=len(merits))

    def _look(self, sample: Sample, model: ModelIdentity, site: CallSite) -> TestSetUsage:
        usage = self._usage(sample, site, folded=False)
        usage.add(model, site)
        _put(self._tested, model.fit, None, _MOST_NAMES)
        return usage

    def _count_run(self, record: Holdout, run: Run) -> TestSetUsage:
        """Count the looks as one kind of prediction of one fit, so that none counts twice."""
        usage = self._usage(record.sample, record.site, folded=False)
        kind, before = f"run of {record.metric}", usage.candidates
        for look in zip(run.steps.tolist(), np.nan_to_num(run.values).tolist(), strict=True):
            usage.add(ModelIdentity(run.model, kind, hash(look)), record.site)
        usage.logged += max(0, usage.candidates - before - 1) * run.logged
        usage.adaptive |= not run.logged  # The user's own loop may have reacted to its scores.
        usage.longest_run = max(usage.longest_run, (len(run), look_name(run.unit, run.steps)))
        _put(self._tested, run.model, None, _MOST_NAMES)
        return usage

    def _usage(
        self, sample: Sample | None, site: CallSite, *, folded: bool, among: Sample | None = None
    ) -> TestSetUsage:
        """Return the usage of these rows; cross-validation on them has its own.

        A fold is known by its own names, and by those of the rows that it is ``among``.
        """
        if sample is None:
            return TestSetUsage()
        if self._latest and self._latest[:2] == (sample, folded):
            return self._latest[2]
        names = [(folded, name) for rows in (among, sample) if rows for name in _names(rows)]
        if site.trial:  # A study keeps its best trial, even if each splits the rows afresh.
            names.append((folded, (site.trial.study, site.frames)))
        usage = next(filter(None, map(self._usages.get, names)), None) or TestSetUsage()
        for name in (*names, (folded, ("bare labels", sample.labels.in_order))):
            _put(self._usages, name, usage, _MOST_NAMES)
        self._latest = sample, folded, usage
        return usage

    def _count_folds(self, record: CrossValidation) -> TestSetUsage:
        turns, learner, sample = record.turns, record.learner, record.folds.sample
        first = turns[0].sample if turns else sample
        usage = self._usage(first, record.site, folded=True, among=all_rows(record))
        usage.add(record.identity, record.site)
        usage.rivals.add(record)
        _put(self._tested, record.identity.fit, None, _MOST_NAMES)
        sign = record.metric.sign
        rows = None if sample is None else sample.rows.origin
        if turns and turns[0].fit:
            rows = np.concatenate([turns[0].sample.rows.origin, turns[0].fit.sample.rows.origin])
        if rows is not None and learner.settings and np.isfinite(record.value):
            key = learner.family, record.metric.name, set_digest(rows)
            trial = Tuning(rows, 1, record.site.cell, by_hand=True)
            _, merits = series = self._trials.get(key, (trial, {}))
            if len(merits) < _MOST_TRIALS:
                merits[learner.key] = sign * record.value
            _put(self._trials, key, series, _MOST_TUNINGS)
        # Charge the luckiest of many random splits with them all, in case it is used again.
        if turns and len(record.scores) >= _MANY_SPLITS and turns[0].sample.rows.part is not None:
            luckiest = max(turns, key=lambda turn: sign * turn.outcome.value)
            unread = (
                ModelIdentity(hash((t.identity, i))) for t in turns for i in range(len(t.unread))
            )
            for model in (*(turn.identity for turn in turns), *unread):
                self._look(luckiest.sample, model, replace(luckiest.site, steered=True))
        return usage


def _chosen(learner: Learner, tuned: frozenset[str] | None) -> Settings:
    """Return settings by their last names, which are the same inside a pipeline and outside."""
    return frozenset(
        (name.rpartition("__")[2], value)
        for name, value in learner.settings
        if tuned is None or name in tuned
    )


def _put(table: OrderedDict[Key, Value], key: Key, value: Value, most: int) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > most:
        table.popitem(last=False)


def _names(sample: Sample) -> Iterator[Hashable]:
    """Yield the names of a set of rows. Two sets that share any name are the same rows."""
    rows, labels = sample.rows, sample.labels
    if rows.index is not None and not rows.counts_up:
        yield "index", set_digest(pair(rows.index, labels.values))
    if rows.part is not None:
        yield "split", rows.part.held_out, labels.in_order
    if looks_shuffled(labels.values):
        yield "labels", labels.in_order
        # A booster's container and a network's tensors hand labels back in single precision.
        if labels.columns is not None and labels.columns.values is not None:
            yield "single", digest(labels.columns.values.clip(-1e38, 1e38).astype(np.float32))
    if sample.inputs is None:
        yield "bare labels", labels.in_order
    else:
        yield "values", set_digest(sample.pairs)
        yield "values", set_digest(pair(rows.origin, labels.values))
