"""Several results as one Report: each assessed, ranked within its table, each finding once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from erm_magic.core.assess import assess
from erm_magic.core.assess.evaluation import with_defaults
from erm_magic.core.assess.run import trace_run
from erm_magic.core.assess.selection import fold_standings, standings, unpaired_standing
from erm_magic.core.findings import is_about_model
from erm_magic.core.findings.usage import check_reuse
from erm_magic.core.history.ledger import TestSetUsage
from erm_magic.core.history.loops import with_inherited_leaks
from erm_magic.core.history.told import Told
from erm_magic.core.records.fits import Tuning
from erm_magic.core.records.runs import Run
from erm_magic.core.records.scores import UNKNOWN, Holdout, Record, Search, Usage, main_of
from erm_magic.core.results.evaluation import Evaluation, Finding, table_order
from erm_magic.core.results.report import Report
from erm_magic.core.results.run import TrainingRun

_MOST_ROWS_KEPT = 3_000_000
# A held-out row takes as much room as this many of a fold's predictions, at least.
_VALUES_A_ROW = 4
# The first few multiples of this lie evenly around a circle, however few they are.
_GOLDEN = 0.618034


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
    """

    record: Record
    score: Evaluation
    usage: TestSetUsage | None
    tunings: tuple[Tuning, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def run(self) -> Run | None:
        """The training run of which it is a look."""
        return self.record.run

    @property
    def aside(self) -> bool:
        """Whether it gives the card only a curve, and findings on its rows."""
        return self.run is not None and self.run.aside

    def assess(self, delta: float, *, declared: bool = False) -> Report:
        """Return the entry's report, as the count of looks at its rows stands now.

        ``declared`` adds what the user has said of those rows to ``%erm_bound``.
        """
        looks, record, cell = self.usage or TestSetUsage(candidates=1), self.record, self.score.cell
        said = looks.declared if declared else Usage()
        count, adaptive = max(looks.candidates, said.candidates), looks.adaptive or said.adaptive
        usage = Usage(count, adaptive, self.tunings, looks.longest_run[0])
        report = assess(
            with_inherited_leaks(record), looks.rivals.with_luck(usage, record), delta=delta
        )
        found = (*report.findings, *self.findings)
        causes = sorted((f for f in found if f.spoils), key=lambda f: f.severity != "invalid")
        # A threshold may be one row's own score, whose digits are not saved.
        threshold = None if isinstance(record, Search) else record.threshold
        (result,) = report.evaluations
        result = replace(
            result,
            counted=result.counted or looks.counted,
            cell=cell,
            spoiled_by=causes[0].code if causes else None,
            for_validation=isinstance(record, Holdout) and record.for_validation,
            threshold=None if threshold is None else float(f"{threshold:.4g}"),
            scored_as=self.score.scored_as,
            sweep_of=self.score.sweep_of,
            turn=self.score.turn,
            step=result.step or self.score.step,
        )
        found = tuple(replace(f, cell=f.cell or cell) for f in found)
        return replace(report, evaluations=(result,), findings=found)


def tables(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group entries by their rows and metric."""
    found: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        found[entry.usage, entry.score.metric, entry.score.options].append(entry)
    return list(found.values())


def leading(entries: Sequence[Entry], most: int, fewest: int = 1) -> list[Entry]:
    """Return, in order, as many entries as fit: the best of each table first."""
    places = {e: place for table in tables(entries) for place, e in enumerate(_by_worth(table))}
    chosen: set[Entry] = set()
    rows = 0
    for entry in sorted(entries, key=lambda entry: -places[entry])[::-1][:most]:
        rows += _rows_held(entry.record)
        if rows <= _MOST_ROWS_KEPT or len(chosen) < fewest:
            chosen.add(entry)
    return [entry for entry in entries if entry in chosen]


def _by_worth(table: list[Entry]) -> list[Entry]:
    """Order a table by merit. After its best, a curve needs thresholds from all over its range."""
    best, *rest = ranked = sorted(table, key=lambda entry: -entry.score.merit)
    cut = [e for e in rest if isinstance(e.record, Holdout) and e.record.threshold is not None]
    if len(cut) < len(table) / 2:
        return ranked
    return [best, *(rest[i] for i in sorted(range(len(rest)), key=lambda i: i * _GOLDEN % 1))]


def _rows_held(record: Record) -> int:
    if not isinstance(record, Holdout):
        folds = main_of(record).folds
        return sum(guess.size for fold in folds.outputs for guess in fold) // _VALUES_A_ROW
    looks = max(1, len(record.run.whole)) if record.run else 1
    return looks * len(record.sample) + (record.train.n if record.train else 0)


def card(entries: Sequence[Entry], delta: float, told: Told | None = None) -> Report | None:
    """Return the one report on the entries, or None if there are none."""
    if all(entry.aside for entry in entries):
        return None
    return card_of({entry: entry.assess(delta) for entry in entries}, delta, told)


def card_of(
    reports: Mapping[Entry, Report],
    delta: float,
    told: Told | None = None,
    *,
    fresh_rows: bool = False,
) -> Report:
    """Join the entries' own reports. ``fresh_rows`` says that a score on other rows came later."""
    entries = [entry for entry in reports if not entry.aside]
    usages = list(dict.fromkeys(entry.usage for entry in entries))
    results = {
        e: replace(reports[e].evaluations[0], label=e.score.label, test_set=usages.index(e.usage))
        for e in entries
    }
    for table in tables(entries):
        # A spoiled run is never crowned over a sound one.
        rivals = [entry for entry in table if not results[entry].spoiled_by] or table
        leader = max(rivals, key=lambda e: (results[e].competes, results[e].merit))
        if not results[leader].refusal:  # Else nothing says who ties with it, and no other is best.
            results |= _ranked(rivals, results, delta) | _ranked_by_folds(rivals, results, delta)
    found: dict[Finding, Entry] = {}
    for finding, entry in _findings(reports, results, told):
        found.setdefault(finding, entry)
    for usage in usages:
        if reuse := _reuse(usage, results, fresh_rows):
            found[reuse] = next(entry for entry in entries if entry.usage is usage)
    findings = distinct(found)
    if told:
        findings = tuple(told.mark(f, found[f].usage, found[f].score.cell) for f in findings)
    searches = [report.selection for report in reports.values() if report.selection]
    return Report(
        evaluations=tuple(with_defaults([*results.values()], [e.record for e in results])),
        selection=searches[0] if len(searches) == 1 else None,
        run=_leading_run(reports, delta),
        findings=findings,
    )


def _findings(
    reports: Mapping[Entry, Report], results: Mapping[Entry, Evaluation], told: Told | None
) -> Iterator[tuple[Finding, Entry]]:
    """Yield the findings, the leaders' first. Only the first metric's leader earns a warning."""
    named = (r for r in results.values() if r.threshold is None or r.model != UNKNOWN.name)
    several = len({name_of(result) for result in named}) > 1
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


def _leading_run(reports: Mapping[Entry, Report], delta: float) -> TrainingRun | None:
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
    name = evaluation.label or evaluation.model
    return f"{name}, {evaluation.turn}" if evaluation.turn else name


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
    """Compare models row by row where their rows are known, and else by their intervals."""
    records = {e: e.record for e in table if isinstance(e.record, Holdout) and results[e].interval}
    scored = {e: record.scored for e, record in records.items() if record.scored}
    if len(records) < 2 or len({records[e].sample.labels.in_order for e in scored}) > 1:
        return {}
    best = max(records, key=lambda entry: (results[entry].merit, entry in scored))
    ranks = {e: unpaired_standing(results[e], results[best]) for e in records}
    if scored:
        count, units = results[best].candidates, records[best].sample.units
        paired = standings(list(scored.values()), delta=delta, candidates=count, units=units)
        ranks |= {e: rank for e, rank in zip(scored, paired, strict=True) if rank != "best"}
    return {e: replace(results[e], standing=rank) for e, rank in ranks.items()}


def _ranked_by_folds(
    table: Sequence[Entry], results: dict[Entry, Evaluation], delta: float
) -> dict[Entry, Evaluation]:
    """Compare the cross-validations that ran on the same folds as the best of them."""
    records = {
        e: main_of(e.record)
        for e in table
        if not isinstance(e.record, Holdout) and results[e].interval
    }
    count = max((results[e].candidates for e in records), default=0)
    if len({record.pooled is None for record in records.values()}) > 1:
        # A score of all rows at once differs from the folds' mean even for one model.
        records = {e: replace(record, pooled=None) for e, record in records.items()}
    ranks = fold_standings(list(records.values()), delta=delta, candidates=count)
    return {e: replace(results[e], standing=rank) for e, rank in zip(records, ranks, strict=True)}


def _reuse(
    usage: TestSetUsage | None, results: dict[Entry, Evaluation], fresh: bool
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
        name = name_of(result)
        name = name if lost or result.label or "(" not in name else "The best model"
        said = finding.message
        message = f"{name} {said[3:]}" if said.startswith("It ") else f"{name}: {said}"
        finding = replace(finding, message=message)
    # Nobody is about to use a model that lost.
    return replace(finding, severity="note") if lost else finding
