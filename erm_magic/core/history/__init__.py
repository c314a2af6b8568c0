"""What a notebook has scored so far: each cell's card, and the summary of them all."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse

from erm_magic.core.assess.evaluation import bare
from erm_magic.core.findings import run_checks
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.usage import train_only
from erm_magic.core.history.cards import Entry, card, distinct, name_of, tables
from erm_magic.core.history.ledger import Ledger
from erm_magic.core.history.reruns import CheckedRows
from erm_magic.core.history.subgroups import is_loop, with_subgroups
from erm_magic.core.records.scores import Holdout, Record, Search, Tally, Usage
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report

_MOST_KEPT = 300
_MOST_ROWS_KEPT = 3_000_000
# A held-out row takes as much room as this many of a fold's predictions, at least.
_VALUES_A_ROW = 4
# A card shows eight rows and folds the rest. Assessing each further one costs about 2 ms.
_OPEN_ROWS, _MOST_ASSESSED = 8, 150


class History:
    """Owns the ledger of one loaded extension, and the results that a summary needs."""

    def __init__(self) -> None:
        self._ledger, self._checked = Ledger(), CheckedRows()
        self._kept: dict[Hashable, Entry] = {}
        self._last: Sequence[Entry] = ()

    def annotate(self, records: Sequence[Record], *, delta: float = 0.05) -> Report | None:
        """Return the card for a cell, or None if it scored nothing worth a word."""
        entries = _leading(self._enter(records), _MOST_ASSESSED, _OPEN_ROWS)
        kept = list(self._kept.values())
        return with_subgroups(card(entries, delta), records, entries, kept, delta)

    def scores(self, records: Sequence[Record]) -> tuple[Report, list[Record]]:
        """Return the bare scores of a sweep's run with the faults of their rows, and records."""
        entries = self._enter(records)
        findings = [
            replace(finding, cell=finding.cell or entry.record.site.cell)
            for entry in entries
            for finding in (*self._on_rows(entry), *entry.findings)
        ]
        own = [entry for entry in entries if not entry.aside]
        report = Report(evaluations=tuple(e.score for e in own), findings=distinct(findings))
        return report, [entry.record for entry in own]

    def last(self, *, delta: float = 0.05) -> Report | None:
        """Return the card of the last cell that scored anything, as the ledger stands now."""
        return card(self._last, delta)

    def summary(self, *, delta: float = 0.05) -> Report | None:
        """Return every model so far, which can be told apart, and the findings still open."""
        entries = list(self._kept.values())
        latest = {name: e.record.site.cell for e in entries for name in _names(e)}
        named = [
            replace(
                e,
                score=replace(e.score, label=f"[{e.record.site.cell}] {name_of(e.score)}"),
                closed=any(latest[name] != e.record.site.cell for name in _names(e)),
            )
            for e in entries
        ]
        if (report := card(named, delta)) is None:
            return None
        evaluations = _without_doubtful_winners(report)
        return replace(report, evaluations=evaluations, selection=None, run=None)

    def usages(self, records: Sequence[Record], declared: Usage | None = None) -> list[Usage]:
        """Enter records that were asked about by name, and return what their rows were used for."""
        records = [getattr(record, "out_of_fold", None) or record for record in records]
        looks = [self._ledger.count(record) for record in records]
        for usage in looks:
            usage.declare(declared)
        self._enter(records)
        return [
            usage.rivals.with_luck(
                Usage(usage.candidates, usage.adaptive, tuple(self._ledger.tunings(record))), record
            )
            for record, usage in zip(records, looks, strict=True)
        ]

    def _on_rows(self, entry: Entry) -> Sequence[Finding]:
        if not entry.usage:
            return ()
        record = entry.record.winner if isinstance(entry.record, Search) else entry.record
        self._checked.share(case := Inspection(record, Usage(tunings=entry.tunings)))
        return run_checks(case)

    def _enter(self, records: Sequence[Record]) -> list[Entry]:
        """Count the records' models, and return the distinct results in order."""
        entries: dict[Hashable, Entry] = {}
        for entry in self._entries(records):
            key = _identity(entry)
            # The user's own number goes before our summary of a table.
            if key not in entries or not entry.score.summary_of:
                entries[key] = entry
            if entry.usage is not None and not entry.aside:
                self._kept.pop(key, None)
                self._kept[key] = entries[key]
        self._kept = {_identity(e): e for e in _leading(list(self._kept.values()), _MOST_KEPT)}
        self._last = _leading(list(entries.values()), _MOST_ASSESSED) or self._last
        return list(entries.values())

    def _entries(self, records: Sequence[Record]) -> Iterator[Entry]:
        tested = not all(isinstance(r, Holdout) and r.on_training_rows for r in records)
        for record in filterfalse(is_loop, records):
            if isinstance(record, Holdout) and record.on_training_rows:
                alone = not (tested or self._ledger.is_tested(record.identity))
                note = (train_only(len(record.sample), record.site.cell),) if alone else ()
                if not isinstance(record.outcome, Tally):
                    yield Entry(record, bare(record), None, findings=note)
                continue
            usage = self._ledger.count(record)
            if not isinstance(record, Holdout) or record.run or type(record.outcome) is not Tally:
                yield Entry(record, bare(record), usage, tuple(self._ledger.tunings(record)))


def _names(entry: Entry) -> tuple[Hashable, Hashable]:
    """Return what is the same when a model is tried again, perhaps with its fault mended."""
    record = entry.record.winner if isinstance(entry.record, Search) else entry.record
    kind = entry.score.kind
    return (entry.score.model, kind), (entry.usage, record.learner.family, kind)


def _without_doubtful_winners(report: Report) -> tuple[Evaluation, ...]:
    """Drop the standings of a table that lacks a model which was scored in another metric."""
    cells: dict[Hashable, set[str | None]] = defaultdict(set)
    for e in report.evaluations:
        cells[e.test_set].add(e.label)
        cells[e.test_set, e.metric, e.options].add(e.label)
    return tuple(
        e
        if cells[e.test_set] == cells[e.test_set, e.metric, e.options]
        else replace(e, standing=None)
        for e in report.evaluations
    )


def _identity(entry: Entry) -> Hashable:
    """Return what is the same when the same result is seen again."""
    record, score = entry.record, entry.score
    model = record.winner.learner.key if isinstance(record, Search) else record.identity
    return entry.usage, model, score.metric, score.options, f"{score.value:.6g}"


def _leading(entries: Sequence[Entry], most: int, fewest: int = 1) -> list[Entry]:
    """Return, in order, as many entries as fit: the best of each table first."""
    places = {
        entry: place
        for table in tables(entries)
        for place, entry in enumerate(sorted(table, key=lambda entry: -entry.score.merit))
    }
    chosen: set[Entry] = set()
    rows = 0
    for entry in sorted(entries, key=lambda entry: -places[entry])[::-1][:most]:
        rows += _rows_held(entry.record)
        if rows <= _MOST_ROWS_KEPT or len(chosen) < fewest:
            chosen.add(entry)
    return [entry for entry in entries if entry in chosen]


def _rows_held(record: Record) -> int:
    if not isinstance(record, Holdout):
        folds = (record.winner if isinstance(record, Search) else record).folds
        return sum(guess.size for fold in folds.outputs for guess in fold) // _VALUES_A_ROW
    looks = max(1, len(record.run.whole)) if record.run else 1
    return looks * len(record.sample) + (record.train.n if record.train else 0)
