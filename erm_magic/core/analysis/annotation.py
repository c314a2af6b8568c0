"""From a cell's records to its one Report, and from all cells to a summary of the notebook."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from erm_magic.core.analysis.entries import Entry, enter
from erm_magic.core.analysis.provenance import check_score
from erm_magic.core.analysis.selection import standings
from erm_magic.core.findings.usage import check_reuse
from erm_magic.core.ledger import Account, Ledger
from erm_magic.core.records.events import Record, Score
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report

_MOST_KEPT = 300
_MOST_ROWS_KEPT = 3_000_000
_MOST_EVALUATED = 150
_ABOUT_ONE_MODEL = ("no-better-than-baseline", "overfit", "heavy-tail", "not-converged")


class Annotator:
    """Owns the ledger of one loaded extension, and the results that a summary needs."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._kept: dict[int, Entry] = {}
        self._last: Sequence[Entry] = ()

    def annotate(self, records: Sequence[Record], *, delta: float = 0.05) -> Report | None:
        """Return the card for a cell, or None if it scored nothing worth a word."""
        return _report(self._enter(records, delta), delta)

    def scores(self, records: Sequence[Record]) -> Report:
        """Return the bare scores of one run of a sweep, and what is wrong with their rows."""
        entries = self._enter(records, 0.05)
        findings = (finding for entry in entries for finding in entry.findings)
        return Report(evaluations=tuple(e.plain for e in entries), findings=_distinct(findings))

    def last(self, *, delta: float = 0.05) -> Report | None:
        """Return the card of the last cell that scored anything, as the ledger stands now."""
        return _report(self._last, delta)

    def summary(self, *, delta: float = 0.05) -> Report | None:
        """Return every model so far, which can be told apart, and the findings still open."""
        entries = list(self._kept.values())
        latest = {(e.plain.model, e.plain.kind): e.cell for e in entries}
        named = [
            replace(
                entry,
                plain=replace(entry.plain, label=f"[{entry.cell}] {_name(entry.plain)}"),
                closed=entry.cell < latest[entry.plain.model, entry.plain.kind],
            )
            for entry in entries
        ]
        return _report(named, delta, summary=True)

    def review(self, scores: Sequence[Score]) -> tuple[Account, tuple[Finding, ...]]:
        """Count models that were asked about by name on one set of rows, and check those rows."""
        accounts = [self._ledger.count(s.sample, s.candidate, s.place) for s in scores]
        return accounts[-1], _distinct(f for s in scores for f in check_score(s, self._ledger))

    def _enter(self, records: Sequence[Record], delta: float) -> list[Entry]:
        entries = enter(records, self._ledger, delta)
        for entry in entries:
            if entry.account is not None:
                self._kept.pop(entry.identity, None)
                self._kept[entry.identity] = entry
        kept = _leading(list(self._kept.values()), _MOST_KEPT)
        self._kept = {entry.identity: entry for entry in kept}
        self._last = _leading(entries, _MOST_EVALUATED) or self._last
        return entries


def _leading(entries: Sequence[Entry], most: int) -> list[Entry]:
    """Return, in order, as many entries as fit: each table's best, then the newest."""
    if len(entries) <= most and sum(entry.rows_held for entry in entries) <= _MOST_ROWS_KEPT:
        return list(entries)
    leaders = {max(table, key=lambda e: e.plain.merit) for table in _tables(entries)}
    chosen: set[Entry] = set()
    rows = 0
    for entry in sorted(entries, key=leaders.__contains__)[::-1][:most]:
        rows += entry.rows_held
        if rows <= _MOST_ROWS_KEPT or not chosen:
            chosen.add(entry)
    return [entry for entry in entries if entry in chosen]


def _tables(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group entries by their rows and metric."""
    tables: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        tables[entry.account, entry.plain.metric].append(entry)
    return list(tables.values())


def _report(entries: Sequence[Entry], delta: float, *, summary: bool = False) -> Report | None:
    if len(entries) > _MOST_EVALUATED and not summary:
        entries = _leading(entries, _MOST_EVALUATED)
    if not entries:
        return None
    accounts = list(dict.fromkeys(entry.account for entry in entries))
    reports = {entry: _evaluated(entry, delta) for entry in entries}
    results = {
        entry: replace(
            report.evaluations[0], label=entry.plain.label, test_set=accounts.index(entry.account)
        )
        for entry, report in reports.items()
    }
    for table in _tables(entries):
        results |= _ranked(table, results, delta)
    several = len({_name(result) for result in results.values()}) > 1
    findings = [
        _attributed(finding, results[entry], entry.cell, several=several)
        for entry in sorted(entries, key=lambda entry: results[entry].standing != "best")
        for finding in reports[entry].findings
        if not entry.closed
    ]
    findings += filter(None, (_reuse(account, results) for account in accounts))
    searches = [report.selection for report in reports.values() if report.selection]
    return Report(
        evaluations=tuple(results.values()),
        selection=searches[0] if len(searches) == 1 and not summary else None,
        findings=_distinct(findings),
    )


def _evaluated(entry: Entry, delta: float) -> Report:
    if entry.report is None or entry.account is None:
        return Report(evaluations=(entry.plain,), findings=entry.findings)
    return entry.report(entry.account, delta)


def _ranked(
    table: Sequence[Entry], results: dict[Entry, Evaluation], delta: float
) -> dict[Entry, Evaluation]:
    """Compare models row by row, where their rows are sound and in one order."""
    sound = [(e, e.scored) for e in table if e.scored is not None and results[e].interval]
    if len(sound) < 2 or len({entry.row_order for entry, _ in sound}) > 1:
        return {}
    first = sound[0][0]
    ranks = standings(
        [scored for _, scored in sound],
        delta=delta,
        candidates=results[first].candidates,
        units=first.units,
    )
    return {e: replace(results[e], standing=r) for (e, _), r in zip(sound, ranks, strict=True)}


def _reuse(account: Account | None, results: dict[Entry, Evaluation]) -> Finding | None:
    own = [entry for entry in results if entry.account is account]
    if account is None or results[own[0]].kind != "holdout" or not results[own[0]].interval:
        return None
    later = list(results.items())[list(results).index(own[-1]) + 1 :]
    fresh = any(r.kind == "holdout" and r.interval and r.candidates == 1 for _, r in later)
    fresh = fresh or any(entry.for_validation for entry in own)
    best = next((entry for entry in own if results[entry].standing == "best"), own[0])
    return check_reuse(results[best], fresh_rows=fresh, cell=own[-1].cell)


def _name(evaluation: Evaluation) -> str:
    return evaluation.label or evaluation.model


def _attributed(finding: Finding, result: Evaluation, cell: int, *, several: bool) -> Finding:
    if several and finding.code in _ABOUT_ONE_MODEL:
        finding = replace(finding, message=f"{_name(result)}: {finding.message}")
    # Nobody is about to use a model that lost.
    if finding.code in _ABOUT_ONE_MODEL and result.standing in ("tied", "worse"):
        finding = replace(finding, severity="note")
    return replace(finding, cell=cell) if finding.cell is None else finding


def _distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Keep the first finding of each kind and origin: a loop repeats its faults on every turn."""
    first: dict[Hashable, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity == "note"):
        is_aside = finding.code in _ABOUT_ONE_MODEL and finding.severity == "note"
        if not (is_aside and any(finding.code == kept.code for kept in first.values())):
            first.setdefault((finding.code, finding.severity, finding.cell), finding)
    return tuple(first.values())
