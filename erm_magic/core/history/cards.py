"""Several results as one Report: each assessed, and ranked within its table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from erm_magic.core.assess.evaluation import with_defaults
from erm_magic.core.assess.run import trace_run
from erm_magic.core.assess.selection import fold_standings, standings, unpaired_standing
from erm_magic.core.history.card_findings import findings_of
from erm_magic.core.history.entries import Entry, tables
from erm_magic.core.history.told import Told
from erm_magic.core.records.scores import Holdout, main_of
from erm_magic.core.results.evaluation import Evaluation
from erm_magic.core.results.report import Report
from erm_magic.core.results.run import TrainingRun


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
    searches = [report.selection for report in reports.values() if report.selection]
    return Report(
        evaluations=tuple(with_defaults([*results.values()], [e.record for e in results])),
        selection=searches[0] if len(searches) == 1 else None,
        run=_leading_run(reports, delta),
        findings=findings_of(reports, results, told, fresh_rows=fresh_rows),
    )


def _leading_run(reports: Mapping[Entry, Report], delta: float) -> TrainingRun | None:
    """Return the run that did best in the first run's metric, with one more of its metrics."""
    runs = {entry: entry.run.key for entry in reports if entry.run}
    if not runs:
        return None
    first = max(tables(runs)[0], key=lambda entry: entry.score.merit)
    same = [e for e in runs if e is not first and (runs[e], e.usage) == (runs[first], first.usage)]
    main, *others = (trace_run(e.record, reports[e], delta) for e in (first, *same[-1:]))
    return replace(main, beside=next(iter(others), None))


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
