"""Several results as one Report: each assessed, ranked within its table, each finding once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from erm_magic.core.assess import assess
from erm_magic.core.assess.run import trace_run
from erm_magic.core.assess.selection import fold_standings, standings
from erm_magic.core.findings import is_about_model, voids_proof
from erm_magic.core.findings.usage import check_reuse
from erm_magic.core.history.ledger import TestSetUsage
from erm_magic.core.records.fits import Tuning
from erm_magic.core.records.runs import Run
from erm_magic.core.records.scores import Holdout, Record, Search, Usage
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.run import TrainingRun


@dataclass(frozen=True, eq=False)
class Entry:
    """One result of a cell. It is assessed when shown, so that all candidates are counted.

    Attributes
    ----------
    score
        The result without any interval.
    usage
        The looks at its rows; None for a training score.
    findings
        Those that depend on the rest of the notebook.
    closed
        Whether the same model was scored again later, which supersedes these findings.
    """

    record: Record
    score: Evaluation
    usage: TestSetUsage | None
    tunings: tuple[Tuning, ...] = ()
    findings: tuple[Finding, ...] = ()
    closed: bool = False

    @property
    def run(self) -> Run | None:
        """The training run of which it is a look."""
        return self.record.run

    @property
    def aside(self) -> bool:
        """Whether it gives the card only a curve, and findings on its rows."""
        return self.run is not None and self.run.aside

    def assess(self, delta: float) -> Report:
        """Return the entry's report, as the count of looks at its rows stands now."""
        looks = self.usage or TestSetUsage(candidates=1)
        usage = Usage(looks.candidates, looks.adaptive, self.tunings, looks.longest_run[0])
        report = assess(self.record, looks.rivals.with_luck(usage, self.record), delta=delta)
        found = (*report.findings, *self.findings)
        (result,) = report.evaluations
        result = replace(result, counted=result.counted or looks.counted)
        report = replace(report, evaluations=(result,))
        cell = self.record.site.cell
        return replace(report, findings=tuple(replace(f, cell=f.cell or cell) for f in found))


def tables(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group entries by their rows and metric."""
    found: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        found[entry.usage, entry.score.metric, entry.score.options].append(entry)
    return list(found.values())


def card(entries: Sequence[Entry], delta: float) -> Report | None:
    """Return the one report on the entries, or None if there are none."""
    reports = {entry: entry.assess(delta) for entry in entries}
    if not (entries := [entry for entry in entries if not entry.aside]):
        return None
    usages = list(dict.fromkeys(entry.usage for entry in entries))
    results = {
        entry: replace(
            report.evaluations[0], label=entry.score.label, test_set=usages.index(entry.usage)
        )
        for entry, report in reports.items()
        if not entry.aside
    }
    # A leaky run whose finding is no longer shown must not be crowned.
    hidden = {
        e
        for e in entries
        if e.closed and voids_proof([f for f in reports[e].findings if f.severity != "note"])
    }
    for table in tables(entry for entry in entries if entry not in hidden):
        results |= _ranked(table, results, delta) | _ranked_by_folds(table, results, delta)
    several = len({name_of(result) for result in results.values()}) > 1
    leaders = {
        max(t, key=lambda e: (bool(results[e].interval), e.score.merit)) for t in tables(entries)
    }
    lost = {e for e, r in results.items() if r.standing or r.kind != "holdout"} - leaders
    findings = [
        _attributed(finding, results[entry], several=several, lost=entry in lost)
        for entry in sorted(entries, key=lambda entry: entry not in leaders)
        for finding in reports[entry].findings
        if not entry.closed
    ]
    findings += (
        f for e, r in reports.items() if e.aside for f in r.findings if not is_about_model(f)
    )
    findings += filter(None, (_reuse(usage, results) for usage in usages))
    searches = [report.selection for report in reports.values() if report.selection]
    return Report(
        evaluations=tuple(results.values()),
        selection=searches[0] if len(searches) == 1 else None,
        run=_leading_run(reports, delta),
        findings=distinct(findings),
    )


def _leading_run(reports: dict[Entry, Report], delta: float) -> TrainingRun | None:
    """Return the run that did best in the first run's metric, with one more of its metrics."""
    runs = {entry: entry.run.key for entry in reports if entry.run}
    if not runs:
        return None
    first = max(tables(runs)[0], key=lambda entry: entry.score.merit)
    same = [e for e in runs if e is not first and (runs[e], e.usage) == (runs[first], first.usage)]
    main, *others = (trace_run(e.record, reports[e], delta) for e in (first, *same[-1:]))
    return replace(main, beside=next(iter(others), None))


def name_of(evaluation: Evaluation) -> str:
    """Return the user's name for a model, or else its description."""
    return evaluation.label or evaluation.model


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Keep the first finding of each kind and origin: a loop repeats its faults on every turn."""
    first: dict[Hashable, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity == "note"):
        is_aside = is_about_model(finding) and finding.severity == "note"
        if not (is_aside and any(finding.code == kept.code for kept in first.values())):
            first.setdefault((finding.code, finding.severity, finding.cell), finding)
    return tuple(first.values())


def _ranked(
    table: Sequence[Entry], results: dict[Entry, Evaluation], delta: float
) -> dict[Entry, Evaluation]:
    """Compare models row by row, where their rows are sound and in one order."""
    records = {e: e.record for e in table if isinstance(e.record, Holdout) and results[e].interval}
    scored = {e: record.scored for e, record in records.items() if record.scored}
    if len(scored) < 2 or len({records[e].sample.labels.in_order for e in scored}) > 1:
        return {}
    first = next(iter(scored))
    count, units = results[first].candidates, records[first].sample.units
    ranks = standings(list(scored.values()), delta=delta, candidates=count, units=units)
    return {e: replace(results[e], standing=rank) for e, rank in zip(scored, ranks, strict=True)}


def _ranked_by_folds(
    table: Sequence[Entry], results: dict[Entry, Evaluation], delta: float
) -> dict[Entry, Evaluation]:
    """Compare the cross-validations that ran on the same folds as the best of them."""
    records = {
        e: e.record.winner if isinstance(e.record, Search) else e.record
        for e in table
        if not isinstance(e.record, Holdout) and results[e].interval
    }
    count = max((results[e].candidates for e in records), default=0)
    ranks = fold_standings(list(records.values()), delta=delta, candidates=count)
    return {e: replace(results[e], standing=rank) for e, rank in zip(records, ranks, strict=True)}


def _reuse(usage: TestSetUsage | None, results: dict[Entry, Evaluation]) -> Finding | None:
    own = [entry for entry in results if entry.usage is usage]
    if usage is None or results[own[0]].kind != "holdout" or not results[own[0]].interval:
        return None
    if any(isinstance(e.record, Holdout) and e.record.best_of is not None for e in own):
        return None  # Its own finding names the cause.
    later = list(results.values())[list(results).index(own[-1]) + 1 :]
    fresh = any(r.kind == "holdout" and r.interval and r.candidates == 1 for r in later)
    fresh = fresh or any(isinstance(e.record, Holdout) and e.record.for_validation for e in own)
    best = next((entry for entry in own if results[entry].standing == "best"), own[0])
    found = check_reuse(results[best], fresh_rows=fresh, cell=own[-1].record.site.cell)
    if found is None or usage.longest_run[0] < usage.candidates:
        return found
    # The looks are all one run's. If a library let them choose, another finding says so.
    by_hand = best.run is not None and not best.run.logged
    return found if by_hand and found.severity != "note" else None


def _attributed(finding: Finding, result: Evaluation, *, several: bool, lost: bool) -> Finding:
    if not is_about_model(finding):
        return finding
    if several:
        finding = replace(finding, message=f"{name_of(result)}: {finding.message}")
    # Nobody is about to use a model that lost.
    return replace(finding, severity="note") if lost else finding
