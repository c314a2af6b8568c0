"""A card's findings: each once, named for its model, and a warning only where it matters."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

from erm_magic.core.findings import is_about_model
from erm_magic.core.findings.usage import check_reuse
from erm_magic.core.history.entries import Entry, tables
from erm_magic.core.history.ledger import TestSetUsage
from erm_magic.core.history.told import Told
from erm_magic.core.records.scores import UNKNOWN, Holdout, Search, main_of
from erm_magic.core.results.evaluation import Evaluation, Finding, table_order
from erm_magic.core.results.report import Report


def findings_of(
    reports: Mapping[Entry, Report],
    results: Mapping[Entry, Evaluation],
    told: Told | None,
    *,
    fresh_rows: bool,
) -> tuple[Finding, ...]:
    """Return the findings of the entries' own reports, and those on the reuse of their rows."""
    found: dict[Finding, Entry] = {}
    for finding, entry in _findings(reports, results, told):
        found.setdefault(finding, entry)
    for usage in dict.fromkeys(entry.usage for entry in results):
        if reuse := _reuse(usage, results, fresh_rows):
            found[reuse] = next(entry for entry in results if entry.usage is usage)
    findings = distinct(found)
    if told:
        return tuple(told.mark(f, found[f].usage, found[f].score.cell) for f in findings)
    return findings


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Keep the first finding of each kind and origin: a loop repeats its faults on every turn."""
    first: dict[Hashable, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity == "note"):
        is_aside = is_about_model(finding) and finding.severity == "note"
        if not (is_aside and any(finding.code == kept.code for kept in first.values())):
            first.setdefault((finding.code, finding.severity, finding.cell), finding)
    return tuple(first.values())


def _findings(
    reports: Mapping[Entry, Report], results: Mapping[Entry, Evaluation], told: Told | None
) -> Iterator[tuple[Finding, Entry]]:
    """Yield the findings, the leaders' first. Only the first metric's leader earns a warning."""
    named = (r for r in results.values() if r.threshold is None or r.model != UNKNOWN.name)
    several = len({_name_of(result) for result in named}) > 1
    leaders: dict[Hashable, Entry] = {}
    for table in sorted(tables(results), key=lambda t: table_order([results[e] for e in t])):
        best = max(table, key=lambda e: (results[e].competes, e.score.merit))
        leaders.setdefault(best.usage, best)
    for entry in sorted(results, key=lambda entry: entry is not leaders[entry.usage]):
        lost = _is_secondary(entry, told) or entry is not leaders[entry.usage]
        for finding in reports[entry].findings:
            minor = lost or (finding.code == "no-better-than-baseline" and _is_able(entry, results))
            yield _attributed(finding, results[entry], several=several, lost=minor), entry
    for entry, report in reports.items():
        yield from ((f, entry) for f in report.findings if entry.aside and not is_about_model(f))


def _is_able(entry: Entry, results: Mapping[Entry, Evaluation]) -> bool:
    """Whether a model that does not clearly beat its baseline beats that of another metric.

    If it trails, only the same kind of prediction counts: good scores may be cut at a bad place.
    """
    own, record = results[entry], entry.record
    if isinstance(record, Search) or not (own.baseline and record.identity.fit):
        return False
    leads = own.merit > own.sign * own.baseline.value
    beating = (
        main_of(other.record)
        for other, result in results.items()
        if other.usage is entry.usage and result.baseline and result.baseline.beaten
    )
    return any(
        other.identity == record.identity or (leads and other.identity.fit == record.identity.fit)
        for other in beating
    )


def _is_secondary(entry: Entry, told: Told | None) -> bool:
    score, record = entry.score, entry.record
    if told is None or score.summary_of or isinstance(record, Search) or not record.identity.fit:
        return False
    return told.is_secondary((entry.usage, record.identity.fit), score.metric, score.cell)


def _reuse(
    usage: TestSetUsage | None, results: Mapping[Entry, Evaluation], fresh: bool
) -> Finding | None:
    own = [entry for entry in results if entry.usage is usage]
    if usage is None or results[own[0]].kind != "holdout" or not results[own[0]].interval:
        return None
    if any(isinstance(e.record, Holdout) and e.record.best_of is not None for e in own):
        return None  # Its own finding names the cause.
    later = list(results.values())[list(results).index(own[-1]) + 1 :]
    fresh = fresh or any(r.kind == "holdout" and r.interval and r.candidates == 1 for r in later)
    fresh = fresh or any(isinstance(e.record, Holdout) and e.record.for_validation for e in own)
    best = next((entry for entry in own if results[entry].standing == "best"), own[0])
    cell = own[-1].record.site.cell
    found = check_reuse(results[best], logged=usage.logged, fresh_rows=fresh, cell=cell)
    if found is None or usage.longest_run[0] < usage.candidates:
        return found
    # The looks are all one run's. If they chose when it stopped, another finding says so.
    stopped = isinstance(best.record, Holdout) and best.record.fit and best.record.fit.stopped_on
    if (run := best.run) is None or stopped or found.severity == "note":
        return None
    # A run that ends on its best score leaves nothing to pick.
    return None if run.values[-1] == run.values[run.best] else found


def _attributed(finding: Finding, result: Evaluation, *, several: bool, lost: bool) -> Finding:
    if not is_about_model(finding):
        return finding
    if several:
        name = _name_of(result)
        name = name if lost or result.label or "(" not in name else "The best model"
        said = finding.message
        message = f"{name} {said[3:]}" if said.startswith("It ") else f"{name}: {said}"
        finding = replace(finding, message=message)
    # Nobody is about to use a model that lost.
    return replace(finding, severity="note") if lost else finding


def _name_of(evaluation: Evaluation) -> str:
    """Return the user's name for a model, or else its description."""
    name = evaluation.label or evaluation.model
    return f"{name}, {evaluation.turn}" if evaluation.turn else name
