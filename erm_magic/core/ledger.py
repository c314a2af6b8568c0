"""Which models were scored on which rows, and which settings were tuned on which."""

import statistics
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from erm_magic.core.records.events import Candidate, Learner, Place
from erm_magic.core.records.fingerprints import Hashes, looks_shuffled, pair, set_digest
from erm_magic.core.records.rows import Sample
from erm_magic.core.results.evaluation import Evaluation

Key = TypeVar("Key")
Value = TypeVar("Value")
Settings = frozenset[tuple[str, str]]

_MOST_NAMES = 20_000
_MOST_TUNINGS = 16
_MOST_TRIALS = 500
_FEWEST_TRIALS = 3


@dataclass(eq=False)
class Account:
    """The looks that one set of rows has had."""

    first_cell: int | None = None
    adaptive: bool = False
    candidates: int = 0
    _seen: set[int] = field(default_factory=set)
    _variants: Counter[int] = field(default_factory=Counter)

    def add(self, candidate: Candidate, place: Place) -> None:
        """Count the candidate, unless it is an earlier one again."""
        if hash(candidate) in self._seen:
            return
        self._seen.add(hash(candidate))
        # A fit counts as often as its most varied kind of prediction.
        kind, fit = hash((candidate.fit, candidate.method)), hash((candidate.fit,))
        self._variants[kind] += 1
        if self._variants[kind] > self._variants[fit]:
            self._variants[fit] += 1
            self.candidates += 1
            if self.first_cell is None:
                self.first_cell = place.cell
            elif place.steered or place.cell != self.first_cell:
                self.adaptive = True


@dataclass(frozen=True, eq=False)
class Tuning:
    """Settings that were chosen by their scores on some rows.

    ``by_hand`` is True for a series of cross-validations, and False for a ``*SearchCV``.
    """

    rows: Hashes
    tried: int
    cell: int
    by_hand: bool


class Ledger:
    """The record of one loaded extension. It holds hashes and counts, and no data."""

    def __init__(self) -> None:
        self._accounts: OrderedDict[Hashable, Account] = OrderedDict()
        self._tested: OrderedDict[int | None, None] = OrderedDict()
        self._searches: OrderedDict[tuple[str, Settings, int], Tuning] = OrderedDict()
        self._trials: OrderedDict[Hashable, tuple[Tuning, dict[int, float]]] = OrderedDict()

    def find(self, sample: Sample, *, folded: bool = False) -> Account | None:
        """Return the account of these rows; cross-validation on them has its own."""
        found = (self._accounts.get((folded, name)) for name in _names(sample))
        return next((account for account in found if account), None)

    def count(
        self, sample: Sample, candidate: Candidate, place: Place, *, folded: bool = False
    ) -> Account:
        """Count a look at these rows, and return their account."""
        account = self.find(sample, folded=folded) or Account()
        for name in (*_names(sample), ("bare labels", sample.labels.in_order)):
            _put(self._accounts, (folded, name), account, _MOST_NAMES)
        account.add(candidate, place)
        _put(self._tested, candidate.fit, None, _MOST_NAMES)
        return account

    def is_tested(self, candidate: Candidate) -> bool:
        """Whether this fit has been scored on held-out rows."""
        return candidate.fit in self._tested

    def add_search(self, winner: Learner, tuned: frozenset[str], tuning: Tuning) -> None:
        """Remember which values a search chose for the ``tuned`` parameters."""
        key = winner.family, _chosen(winner, tuned), set_digest(tuning.rows)
        _put(self._searches, key, tuning, _MOST_TUNINGS)

    def add_trial(self, learner: Learner, result: Evaluation, tuning: Tuning) -> None:
        """Remember a learner's cross-validated score."""
        key = learner.family, result.metric, set_digest(tuning.rows)
        _, merits = series = self._trials.get(key, (tuning, {}))
        if len(merits) < _MOST_TRIALS and np.isfinite(result.value):
            merits[learner.key] = result.merit
        _put(self._trials, key, series, _MOST_TUNINGS)

    def tunings(self, learner: Learner) -> Iterator[Tuning]:
        """Yield the tunings that favoured this learner's settings."""
        for (family, chosen, _), tuning in self._searches.items():
            if family == learner.family and chosen and chosen <= _chosen(learner, None):
                yield tuning
        for tuning, merits in self._trials.values():
            enough = len(merits) >= _FEWEST_TRIALS and learner.key in merits
            if enough and merits[learner.key] >= statistics.median_high(merits.values()):
                yield Tuning(tuning.rows, len(merits), tuning.cell, by_hand=True)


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
    if sample.inputs is None:
        yield "bare labels", labels.in_order
    else:
        yield "values", set_digest(sample.pairs)
        yield "values", set_digest(pair(rows.origin, labels.values))
