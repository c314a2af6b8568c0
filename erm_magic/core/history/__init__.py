"""What a notebook has scored so far: each cell's card, and the summary of them all."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse

from erm_magic.core.assess.evaluation import bare
from erm_magic.core.findings import is_about_model, run_checks
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.usage import train_only
from erm_magic.core.history.card_findings import distinct
from erm_magic.core.history.cards import card
from erm_magic.core.history.entries import Entry, leading
from erm_magic.core.history.ledger import Ledger
from erm_magic.core.history.loops import as_wholes, with_inherited_leaks
from erm_magic.core.history.reruns import CheckedRows
from erm_magic.core.history.subgroups import is_loop, with_subgroups
from erm_magic.core.history.summary import summarize
from erm_magic.core.history.sweeps import RunningSweep, repeated
from erm_magic.core.history.told import Told
from erm_magic.core.history.turns import with_turns
from erm_magic.core.records.scores import Holdout, Record, Search, Tally, Usage, main_of
from erm_magic.core.results.evaluation import FOLD_SCORES, Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.summary import RepeatedSweep
from erm_magic.core.results.sweep import Setting

_MOST_KEPT = 300
# A card shows eight rows and folds the rest. Assessing each further one costs about 2 ms.
_OPEN_ROWS, _MOST_ASSESSED = 8, 150


class History:
    """Owns the ledger of one loaded extension, and the results that a summary needs."""

    def __init__(self) -> None:
        self._ledger, self._checked, self._told = Ledger(), CheckedRows(), Told()
        self._kept: list[Entry] = []
        self._last: Sequence[Entry] = ()
        self._running = RunningSweep()
        # By cell, the sweeps that have no one test set, with their findings.
        self._sweeps: dict[int, tuple[list[RepeatedSweep], list[Finding]]] = {}

    @property
    def cells(self) -> list[int]:
        """The cells whose runs the summary holds."""
        return sorted({e.score.cell for e in self._kept if e.score.cell} | self._sweeps.keys())

    def annotate(self, records: Sequence[Record], *, delta: float = 0.05) -> Report | None:
        """Return the card for a cell, or None if it scored nothing worth a word."""
        entries = leading(self._keep(self._enter(records)), _MOST_ASSESSED, _OPEN_ROWS)
        report = card(entries, delta, self._told)
        return with_subgroups(report, records, entries, self._kept, delta)

    def scores(
        self, records: Sequence[Record], settings: tuple[Setting, ...]
    ) -> tuple[Report, list[Record]]:
        """Return the bare scores of a sweep's run with the faults of their rows, and records."""
        entries = self._enter(records)
        findings = [
            replace(finding, cell=finding.cell or entry.record.site.cell)
            for entry in entries
            for finding in (*self._on_rows(entry), *entry.findings)
        ]
        own = [
            entry for entry in entries if not entry.aside and entry.score.summary_of != FOLD_SCORES
        ]
        self._running.add(own, settings)
        report = Report(evaluations=tuple(e.score for e in own), findings=distinct(findings))
        return report, [entry.record for entry in own]

    def marked(self, report: Report, cell: int) -> Report:
        """Return a magic's report on the latest rows, with what earlier cards have told."""
        rows = next((entry.usage for entry in self._last if entry.usage), None)
        # What was asked for by name is told in full for each model.
        found = (
            f if is_about_model(f) else self._told.mark(f, rows, cell) for f in report.findings
        )
        return replace(report, findings=tuple(found))

    def end_sweep(self, report: Report | None, cell: int) -> None:
        """Keep the sweep that has just ended as one entry."""
        running, self._running = self._running, RunningSweep()
        if report and report.sweep and not self._keep(running.best(report.sweep)):
            causes = [finding for finding in report.findings if finding.spoils]
            self._sweeps[cell] = repeated(report.sweep, cell, spoiled=bool(causes)), causes

    def forget(self, cells: Collection[int]) -> None:
        """Drop these cells' runs and findings. They still count as looks at their rows."""
        self._kept = [entry for entry in self._kept if entry.score.cell not in cells]
        self._last = [entry for entry in self._last if entry.score.cell not in cells]
        self._sweeps = {cell: kept for cell, kept in self._sweeps.items() if cell not in cells}
        self._told.forget(cells)

    def last(self, *, delta: float = 0.05) -> Report | None:
        """Return the card of the last cell that scored anything, as the ledger stands now."""
        return card(self._last, delta)

    def summary(self, *, delta: float = 0.05) -> Report | None:
        """Return what each test set has to report, every model, and the findings still open."""
        latest: dict[Hashable, Entry] = {}
        for entry in self._kept:
            earlier = latest.get(key := _identity(entry), entry)
            label = entry.score.label or earlier.score.label
            own = earlier if entry.score.summary_of and not earlier.score.summary_of else entry
            cell = (own if own.score.sweep_of else earlier).score.cell
            latest[key] = replace(own, score=replace(own.score, label=label, cell=cell))
        sweeps = [line for lines, _ in self._sweeps.values() for line in lines]
        findings = [finding for _, found in self._sweeps.values() for finding in found]
        if not (latest or sweeps or findings):
            return None
        return summarize([*latest.values()], sweeps, findings, delta)

    def usages(self, records: Sequence[Record], declared: Usage | None = None) -> list[Usage]:
        """Enter records that were asked about by name, and return what their rows were used for."""
        records = [getattr(record, "out_of_fold", None) or record for record in records]
        looks = [self._ledger.count(record) for record in records]
        for usage in looks:
            usage.declare(declared)
        self._keep(self._enter(records))
        return [
            usage.rivals.with_luck(
                Usage(usage.candidates, usage.adaptive, tuple(self._ledger.tunings(record))), record
            )
            for record, usage in zip(records, looks, strict=True)
        ]

    def _on_rows(self, entry: Entry) -> Sequence[Finding]:
        if not entry.usage:
            return ()
        record = with_inherited_leaks(main_of(entry.record))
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
        named = with_turns(list(entries.values()))
        self._last = leading(named, _MOST_ASSESSED) or self._last
        return named

    def _keep(self, entries: list[Entry]) -> list[Entry]:
        """Keep the entries for the summary, as far as there is room, and return them."""
        new = [entry for entry in entries if entry.usage is not None and not entry.aside]
        kept = {(entry.score.cell, _identity(entry)): entry for entry in (*self._kept, *new)}
        self._kept = leading(list(kept.values()), _MOST_KEPT)
        return entries

    def _entries(self, records: Sequence[Record]) -> Iterator[Entry]:
        tested = not all(isinstance(r, Holdout) and r.on_training_rows for r in records)
        for record in filterfalse(is_loop, as_wholes(records)):
            if isinstance(record, Holdout) and record.on_training_rows:
                alone = not (tested or self._ledger.is_tested(record.identity))
                note = (train_only(len(record.sample), record.site.cell),) if alone else ()
                if not isinstance(record.outcome, Tally):
                    yield Entry(record, _bare(record), None, findings=note)
                continue
            if not isinstance(record, Search) and record.summary_of == FOLD_SCORES:
                yield Entry(record, _bare(record), None)
                continue
            usage = self._ledger.count(record)
            if not isinstance(record, Holdout) or record.run or type(record.outcome) is not Tally:
                yield Entry(record, _bare(record), usage, tuple(self._ledger.tunings(record)))


def _bare(record: Record) -> Evaluation:
    return replace(bare(record), cell=record.site.cell)


def _identity(entry: Entry) -> Hashable:
    """Return what is the same when the same result is seen again."""
    record, score = entry.record, entry.score
    model = record.winner.learner.key if isinstance(record, Search) else record.identity
    return entry.usage, model, score.metric, score.options, f"{score.value:.6g}"
