"""Scores: one model in two lines, and several as a table or a curve."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from erm_magic.core.results.evaluation import FOLD_SCORES, Evaluation, table_order
from erm_magic.core.results.report import Report
from erm_magic.views import names
from erm_magic.views import phrases as say
from erm_magic.views.card import (
    Block,
    Fact,
    Facts,
    Fold,
    Headline,
    Line,
    Row,
    Table,
    Title,
    Wording,
)
from erm_magic.views.numbers import confidence, count, nearest, span
from erm_magic.views.phrases import Group
from erm_magic.views.wording import ranking, subgroups, thresholds

_MOST_GROUPS = 3
_MOST_LISTED_BRIEFLY = 3
_MOST_NOTES = 16
_LONGEST_LINE = 100


def word(report: Report) -> Wording:
    """Word each set of rows in turn, leaving out training scores that show beside a test score."""
    if report.comparison and report.comparison.called:
        pairs = zip(report.evaluations, report.comparison.called, strict=True)
        report = replace(report, evaluations=tuple(replace(e, label=name) for e, name in pairs))
    groups, brief = _groups(report), report.brief
    reused = brief and any(
        (f.code, f.severity) == ("test-reuse", "warning") for f in report.findings
    )
    several = [group for group in groups if len(by_metric(group)[0]) > 1]
    apart = groups if len(groups) <= _MOST_GROUPS else several[-1 if brief else -_MOST_GROUPS :]
    blocks: list[Block] = []
    for group in apart:
        worded = list(_group(group, brief=brief, reused=reused))
        if brief and group is not apart[-1]:  # One line of context is enough for a card.
            context = tuple(block for block in worded if isinstance(block, Facts))
            worded = [block for block in worded if block not in context]
            blocks += [Fold("", (Title(say.rows_of(group[0])), *context))] * bool(context)
        blocks += worded
    if rest := [e for group in groups if not any(group is g for g in apart) for e in group]:
        blocks += _miscellany(rest, brief=brief)
    parts = subgroups.word([e for e in report.evaluations if e.slice is not None], brief=brief)
    explained = [e for e in report.evaluations if e.slice is not None and e.notes]
    leaders = [ranking.ranked(table)[0] for group in groups for table in by_metric(group)]
    limits = [line for group in apart for line in _limits(_leader(group), brief=brief)]
    folded = [*limits, *details(leaders + explained), *parts.details]
    # With no finding to say so, a card of training scores would pass for a result.
    trained = not report.findings and all(e.kind == "train" for e in report.evaluations)
    facts = [Fact("a training score says little about new rows")] * trained
    return Wording([*blocks, *parts.blocks], folded, facts=facts)


def _groups(report: Report) -> list[list[Evaluation]]:
    beside = {(e.model, e.metric) for e in report.evaluations if e.train_value is not None}
    by_rows: dict[tuple[int, bool, int], list[Evaluation]] = defaultdict(list)
    for e in report.evaluations:
        repeats = e.summary_of == FOLD_SCORES or (
            e.kind == "train" and (e.model, e.metric) in beside
        )
        if e.slice is None and not repeats:
            by_rows[e.test_set, e.kind == "train", e.n].append(e)
    groups = sorted(by_rows.values(), key=lambda group: group[0].kind != "train")
    if report.selection and report.selection.settings:  # The search's own lines come next.
        groups.sort(key=lambda group: group[0].kind == "search")
    return groups


def by_metric(group: Group) -> list[list[Evaluation]]:
    """Split by metric. First comes a sound one of the user's own that most models have."""
    tables: dict[str, list[Evaluation]] = defaultdict(list)
    for evaluation in group:
        tables[evaluation.metric + evaluation.options].append(evaluation)
    return sorted(tables.values(), key=lambda t: (all(e.spoiled_by for e in t), table_order(t)))


def _leader(group: Group) -> Evaluation:
    return ranking.ranked(by_metric(group)[0])[0]


def _group(group: Group, *, brief: bool, reused: bool) -> Iterator[Block]:
    main, *others = tables = by_metric(group)
    best, rest = _leader(group), [e for table in others for e in ranking.ranked(table)]
    if thresholds.along(main):
        yield from thresholds.word(tables)
        rest = [e for table in others if not thresholds.along(table) for e in table]
    elif len(main) > 1:
        yield from ranking.word(main, brief=brief)
    else:
        yield from _single(best, brief=brief)
        if brief and (also := _also(best, rest)):
            yield Line(also)
    if rest:
        named = len(main) > 1 or any(e.model != best.model for e in rest)
        table = _other_metrics(rest, named=named)
        yield Fold("other metrics", (table,)) if brief or len(main) > 1 else table
    if facts := say.facts_of(best, alone=len(main) == 1, reused=reused):
        yield Facts(facts) if len(main) == 1 or not brief else Fold("", (Facts(facts),))


def _single(e: Evaluation, *, brief: bool) -> Iterator[Block]:
    subject = f"{names.short_name(e)}, {say.rows_of(e)}" + f", best {say.after(e)}" * bool(e.step)
    claim = say.claim_of(e)
    if e.interval is not None:
        yield say.headline_of(e, subject)
        if claim and not brief:
            yield Line(claim)
    elif e.bound is not None and not e.bound.vacuous:
        # Here the score is on the training rows, so the number to read is the bound.
        text = f"({confidence(e.bound.delta)}, {say.guarantee_of(e)}){say.allowing_for(e)}"
        yield Headline(say.limit_of(e), text, name=f"true {say.metric_of(e)}", subject=subject)
        seen = nearest(e.value, say.places_of(e))
        yield Line(f"It reads {seen} on these rows, on which it was fitted or picked.", quiet=True)
    else:
        yield say.headline_of(e, subject + " that it was fitted on" * (e.kind == "class"))
        yield from map(Line, [claim] if claim else say.why_withheld([e]))
    if lead := say.lead_of(e):
        yield Line(lead)


def _also(main: Evaluation, others: Group) -> str:
    """Return the model's other scores that the user computed, as many as fit on one line."""
    text = ""
    # A classification report's three would crowd out the one that was asked for alone.
    for e in sorted(others, key=lambda e: e.metric.startswith(("precision", "recall", "f1"))):
        if e.model == main.model and not (e.summary_of or e.spoiled_by):
            ends = f" ({say.interval_of(e)})" if e.interval else ""
            ends += f" {say.after(e)}" if e.step and e.step != main.step else ""
            longer = f"{text} · {say.metric_of(e)} {nearest(e.value, say.places_of(e))}{ends}"
            text = longer if len(longer) <= _LONGEST_LINE else text
    return text.removeprefix(" · ")


def _other_metrics(others: Group, *, named: bool) -> Table:
    called = names.distinct_names([replace(e, cell=place) for place, e in enumerate(others)])
    rows = (
        (
            say.metric_of(e) + f", best {say.after(e)}" * bool(e.step),
            name * named,
            nearest(e.value, say.places_of(e)),
            _interval(e),
            "" if e.train_value is None else nearest(e.train_value, say.places_of(e)),
        )
        for e, name in zip(others, called, strict=True)
    )
    header = "also", "model", "value", _interval_header(others), "train"
    return Table(header, tuple(map(Row, rows))).without_empty_columns()


def _miscellany(evaluations: Group, *, brief: bool) -> list[Block]:
    """Return scores that are not on the same rows as a plain table."""
    called = names.distinct_names([replace(e, cell=place) for place, e in enumerate(evaluations)])
    rows = [
        Row(
            (
                name,
                f"{say.metric_of(e)} {nearest(e.value, say.places_of(e))}",
                _interval(e) + say.allowing_for(e),
                say.rows_of(e),
            )
        )
        for e, name in zip(evaluations, called, strict=True)
    ]
    header = f"{count(len(rows), 'score')} on different rows", "", _interval_header(evaluations), ""
    most = _MOST_LISTED_BRIEFLY if brief and len(rows) > _MOST_LISTED_BRIEFLY + 1 else len(rows)
    shown, rest = (Table(header, tuple(part)) for part in (rows[:most], rows[most:]))
    more = Fold(count(len(rest.rows), "more score"), (rest.without_empty_columns(),))
    reasons = map(Line, say.why_withheld(evaluations[:most]))
    return [shown.without_empty_columns(), *reasons, *[more] * bool(rest.rows)]


def _interval_header(evaluations: Group) -> str:
    delta = next((e.interval.delta for e in evaluations if e.interval), None)
    return "interval" if delta is None else f"{confidence(delta)} interval"


def _interval(e: Evaluation) -> str:
    if e.interval is None:
        return "" if e.kind == "train" else "withheld"
    return f"{say.interval_of(e)} ({say.guarantee_of(e)})"


def _limits(e: Evaluation, *, brief: bool) -> Iterator[Block]:
    """Yield the whole name, and the limits that would compete with the open one."""
    if names.full_name(e) != names.short_name(e):
        yield Title(names.full_name(e))
    if e.interval and (claim := say.claim_of(e)) and (brief or e.standing):
        yield Line(claim)
    if e.interval and e.alone and e.kind != "class":
        alone = span(e.alone.low, e.alone.high, say.places_of(e))
        yield Line(
            f"The best of several looks better than it is, so the interval is widened"
            f"{say.allowing_for(e)}. For one model alone it would be {alone}."
        )


def details(leaders: Group) -> Iterator[Block]:
    """Yield the methods, the assumptions and the checks behind these scores."""
    metrics: dict[str, dict[str, None]] = defaultdict(dict)
    for e in leaders:
        for note in e.notes:
            metrics[note][say.metric_of(e)] = None
    everything = set(map(say.metric_of, leaders))
    for note, named in list(metrics.items())[:_MOST_NOTES]:
        yield Line(note if len(named) == len(everything) else f"{', '.join(named)}: {note}")
    for e in leaders[:_MOST_NOTES]:
        if proved := e.proved:
            label, ends = say.guarantee_of(replace(e, interval=proved)), (proved.low, proved.high)
            yield Line(
                f"A wider interval on {say.metric_of(e)} is {label}: "
                f"{span(*ends, say.places_of(e))}. --method {proved.method} shows it."
            )
    if assumptions := dict.fromkeys(a for e in leaders for a in e.assumptions):
        yield Line(f"Assumes: {'; '.join(assumptions)}.")
    if checked := dict.fromkeys(name for e in leaders for name in e.checked):
        yield Line(f"Checked: {', '.join(checked)}.")
    if unchecked := dict.fromkeys(text for e in leaders for text in (*e.unchecked, *e.skipped)):
        yield Line(f"Not checked: {'; '.join(unchecked)}.")
