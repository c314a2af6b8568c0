"""The notebook's summary: for each test set the result to report, all models, and open findings."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from erm_magic.core.assess.evaluation import bare, with_defaults
from erm_magic.core.findings import is_about_model
from erm_magic.core.history.cards import card_of
from erm_magic.core.history.entries import Entry
from erm_magic.core.history.rescoring import in_metric
from erm_magic.core.history.told import cause_of
from erm_magic.core.metrics import Metric
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.fold_rows import division_of
from erm_magic.core.records.scores import (
    UNKNOWN,
    Holdout,
    ModelIdentity,
    main_of,
)
from erm_magic.core.results.evaluation import Evaluation, Finding, table_order
from erm_magic.core.results.report import Report
from erm_magic.core.results.summary import RepeatedSweep, Summary

Assessed = dict[Entry, Report]

_MOST_METRICS_TRIED = 6


def summarize(
    entries: Sequence[Entry],
    sweeps: Sequence[RepeatedSweep],
    of_sweeps: Sequence[Finding],
    delta: float,
) -> Report:
    """Return the summary of the entries, which are in the order of their scoring."""
    reports = {entry: entry.assess(delta, declared=True) for entry in entries}
    sets: dict[Hashable, Assessed] = defaultdict(dict)
    for entry, report in reports.items():
        sets[entry.usage][entry] = report
    evaluations: list[Evaluation] = []
    results = []
    findings: dict[Hashable, Finding] = {(cause_of(f), None): f for f in of_sweeps}
    for number, group in enumerate(sorted(sets.values(), key=_precedence)):
        sound = {e: r for e, r in group.items() if not r.evaluations[0].spoiled_by}
        found = _open(group, sound)
        if ranked := _ranked(sound, delta, fresh=_fresh_rows_follow(group, reports)):
            results.append(len(evaluations))
            evaluations += (replace(e, test_set=number) for e in ranked.evaluations)
            found += ranked.findings
        evaluations += (replace(e, test_set=number) for e in _spoiled(group))
        for finding in found:
            rows = None if finding.spoils else number
            findings.setdefault((cause_of(finding), rows), finding)
    summary = Summary(tuple(results), tuple(sweeps))
    return Report(tuple(evaluations), summary=summary, findings=tuple(findings.values()))


def _precedence(group: Assessed) -> tuple[bool, bool, bool, int]:
    """Put first what has a result, then test rows before those for choosing, then the latest."""
    results = [report.evaluations[0] for report in group.values()]
    spoiled, last = all(e.spoiled_by for e in results), results[-1]
    return spoiled, last.kind != "holdout", last.for_validation, -(last.cell or 0)


def _fresh_rows_follow(group: Assessed, reports: Assessed) -> bool:
    later = [*reports.values()][[*reports].index([*group][-1]) + 1 :]
    results = (r.evaluations[0] for r in later if not r.evaluations[0].spoiled_by)
    return any(e.kind == "holdout" and e.interval and e.candidates == 1 for e in results)


def _spoiled(group: Assessed) -> list[Evaluation]:
    """Return each spoiled model once, in the first of its metrics."""
    first: dict[Hashable, Entry] = {}
    for entry, report in group.items():
        if cause := report.evaluations[0].spoiled_by:
            first.setdefault((_model(entry), cause), entry)
    results = [replace(group[e].evaluations[0], label=e.score.label) for e in first.values()]
    return with_defaults(results, [entry.record for entry in first.values()])


def _open(group: Assessed, sound: Assessed) -> list[Finding]:
    """Return what spoils a run, until the same kind of learner passes on the same rows."""
    places = {entry: place for place, entry in enumerate(group)}

    def mended(entry: Entry, finding: Finding) -> bool:
        # A slip in one metric is mended only by a number in that metric.
        slip = finding.code in ("metric-misuse", "swapped-arguments")
        return any(
            places[later] > places[entry]
            and later.score.cell != entry.score.cell
            and main_of(later.record).learner.family == main_of(entry.record).learner.family
            and (later.score.metric == entry.score.metric if slip else r.evaluations[0].fit_known)
            for later, r in sound.items()
        )

    return [f for e, r in group.items() for f in r.findings if f.spoils and not mended(e, f)]


def _ranked(sound: Assessed, delta: float, *, fresh: bool) -> Report | None:
    """Return every model once, the best first, with the findings on that one and on the rows."""
    if not sound:
        return None
    compared = _in_one_metric(sound, delta)
    report = card_of(compared | _left_out(sound, compared), delta, fresh_rows=fresh)
    order = [*zip(compared, report.evaluations, strict=False)]
    winner, result = max(order, key=lambda p: (p[1].competes, p[1].merit, p[1].standing == "best"))
    rest = (e for e in report.evaluations if e is not result)
    own = [f for f in compared[winner].findings if is_about_model(f) and not result.scored_as]
    findings = (*own, *(f for f in report.findings if not is_about_model(f)))
    return Report((result, *rest), findings=findings)


def _in_one_metric(sound: Assessed, delta: float) -> Assessed:
    """Return the models in the metric that reaches most of them, and that the user used most."""
    users: dict[Metric, list[Entry]] = defaultdict(list)
    for entry in sound:
        users[main_of(entry.record).metric].append(entry)
    cells = {m: {e.score.cell for e in own if not e.score.summary_of} for m, own in users.items()}
    order = {m: table_order([sound[e].evaluations[0] for e in own]) for m, own in users.items()}
    liked = sorted(users, key=lambda metric: (order[metric][0], -len(cells[metric])))
    options = (_in_metric(sound, users[metric]) for metric in liked[:_MOST_METRICS_TRIED])
    chosen = max(options, key=lambda option: len({_fit(e) for e in option}))
    reports = {e: sound.get(e) or e.assess(delta, declared=True) for e in chosen}
    return {e: r for e, r in reports.items() if not r.evaluations[0].spoiled_by}


def _in_metric(entries: Assessed, own: Sequence[Entry]) -> list[Entry]:
    """Return the user's scores in one metric, and ours for the models that lack one."""
    metric, weighted = main_of(own[0].record).metric, _is_weighted(own[0])
    found = {_model(entry): entry for entry in own if _is_weighted(entry) == weighted}
    # Labels that the model itself gave go before those that we would read off its probabilities.
    for entry in sorted(
        entries, key=lambda entry: main_of(entry.record).metric.needs != metric.needs
    ):
        model, alike = _model(entry), main_of(entry.record).metric.needs == metric.needs
        known = model in found or (not alike and _fit(entry) in map(_fit, found.values()))
        if known or _is_weighted(entry) != weighted:
            continue
        if record := in_metric(entry.record, metric):
            kept = {
                name: getattr(entry.score, name) for name in ("label", "turn", "sweep_of", "cell")
            }
            step = entries[entry].evaluations[0].step
            score = replace(bare(record), scored_as=entry.score.metric, step=step, **kept)
            found[model] = replace(entry, record=record, score=score)
    once: dict[Hashable, Entry] = {}
    for entry in sorted(found.values(), key=lambda entry: entry.score.cell or 0):
        once.setdefault(_decisions(entry), entry)
    return list(once.values())


def _decisions(entry: Entry) -> Hashable:
    """Return what is the same for one fit's classes, by whichever call the user came to them."""
    scored = entry.record.scored if isinstance(entry.record, Holdout) else None
    if scored is None or scored.coded is None or scored.metric.needs != "labels":
        return entry
    return _fit(entry), digest(scored.coded.guess)


def _left_out(sound: Assessed, compared: Assessed) -> Assessed:
    """Return one score of each model that could not be compared."""
    seen, found = {_fit(entry) for entry in compared}, {}
    for entry, report in sound.items():
        if _fit(entry) not in seen:
            seen.add(_fit(entry))
            found[entry] = report
    return found


def _model(entry: Entry) -> ModelIdentity:
    """Return what tells the entry's predictions from others, whatever their metric."""
    record = main_of(entry.record)
    if isinstance(record, Holdout) or record.threshold is not None:
        return record.identity
    if (
        record.learner.name == UNKNOWN.name
    ):  # Each mix of out-of-fold predictions is a model of its own.
        return replace(record.identity, fit=None)
    return ModelIdentity(record.identity.fit or record.learner.key, "", hash(division_of(record)))


def _fit(entry: Entry) -> int | ModelIdentity:
    """Return what is the same for all the kinds of prediction of one model."""
    model = _model(entry)
    return model if model.fit is None else model.fit


def _is_weighted(entry: Entry) -> bool:
    record = main_of(entry.record)
    return isinstance(record, Holdout) and record.sample.rows.weights is not None
