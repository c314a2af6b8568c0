"""Scores: one model as a headline, and several as one table with a forest plot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from erm_magic.core.results.evaluation import Evaluation
from erm_magic.core.results.report import Report
from erm_magic.views import phrases as say
from erm_magic.views.card import Block, Fold, Headline, Line, Row, Table, Title, Wording
from erm_magic.views.numbers import confidence, count, nearest, span
from erm_magic.views.wording import subgroups

Group = Sequence[Evaluation]

_MOST_GROUPS = 3
_MOST_SHOWN = 8
_MOST_NOTES = 16
_STAR = "(proved*)"


def word(report: Report) -> Wording:
    """Word each set of rows in turn, leaving out training scores that show beside a test score."""
    beside = {(e.model, e.metric) for e in report.evaluations if e.train_value is not None}
    wholes = (e for e in report.evaluations if e.slice is None)
    shown = [e for e in wholes if e.kind != "train" or (e.model, e.metric) not in beside]
    by_rows: dict[tuple[int, bool, int], list[Evaluation]] = defaultdict(list)
    for evaluation in shown:
        by_rows[evaluation.test_set, evaluation.kind == "train", evaluation.n].append(evaluation)
    groups = sorted(by_rows.values(), key=lambda group: group[0].kind == "train")
    if report.selection and report.selection.settings:  # The search's own table comes next.
        groups.sort(key=lambda group: group[0].kind == "search")
    several = [group for group in groups if len(_by_metric(group)[0]) > 1]
    apart = groups if len(groups) <= _MOST_GROUPS else several[-_MOST_GROUPS:]
    blocks = [block for group in apart for block in _group(group)]
    if rest := [e for group in groups if not any(group is g for g in apart) for e in group]:
        blocks += _miscellany(rest)
    if any(_STAR in cell for cell in _cells(blocks)):
        blocks.append(Line("* if the model never saw these rows", quiet=True))
    parts = subgroups.word([e for e in report.evaluations if e.slice is not None])
    explained = [e for e in report.evaluations if e.slice is not None and e.notes]
    details = _details([e for group in groups for e in _leaders(group)] + explained)
    return Wording([*blocks, *parts.blocks], [*details, *parts.details])


def _cells(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Fold):
            yield from _cells(block.blocks)
        elif isinstance(block, Table):
            yield from (cell for row in block.rows for cell in row.cells)


def _by_metric(group: Group) -> list[list[Evaluation]]:
    """Split by metric, with the one that most models have first."""
    tables: dict[str, list[Evaluation]] = defaultdict(list)
    for evaluation in group:
        tables[evaluation.metric + evaluation.options].append(evaluation)
    return sorted(tables.values(), key=len, reverse=True)


def _ranked(table: Group) -> list[Evaluation]:
    return sorted(table, key=lambda e: (e.interval is None, e.standing != "best", -e.merit))


def _leaders(group: Group) -> list[Evaluation]:
    return [_ranked(table)[0] for table in _by_metric(group)]


def _group(group: Group) -> Iterator[Block]:
    main, *others = _by_metric(group)
    rest = [e for table in others for e in _ranked(table)]
    yield from _several(main) if len(main) > 1 else _single(main[0])
    if rest and len(main) > 1:
        yield Fold("Other metrics", (_other_metrics(rest, named=True),))
    elif rest:
        yield _other_metrics(rest, named=any(e.model != main[0].model for e in rest))


def _single(e: Evaluation) -> Iterator[Block]:
    name = f"{e.label}: {e.model}" if e.label and e.model not in e.label else say.name_of(e)
    yield Title(name, f"{say.metric_of(e)} {say.rows_of(e)}" + f", best at {e.step}" * bool(e.step))
    places, claim = say.places_of(e), say.claim_of(e)
    if e.interval is not None:
        label = f"({say.guarantee_of(e)}){say.allowing_for(e)}"
        text = f"{confidence(e.interval.delta)} interval {say.interval_of(e)} {label}"
        strip = say.strip_of(e, say.axis_of([e]), labelled=True)
        yield Headline(nearest(e.value, places), text, strip)
        if e.alone is not None and e.kind != "class":
            alone = span(e.alone.low, e.alone.high, places)
            claim = f"{claim or ''} For one model alone the interval would be {alone}.".strip()
        if claim:
            yield Line(claim)
    elif e.bound is not None and not e.bound.vacuous:
        # Here the score is on the training rows, so the number to read is the bound.
        text = f"the true {say.metric_of(e)}, with {confidence(e.bound.delta)} confidence"
        yield Headline(say.limit_of(e), f"{text} ({say.guarantee_of(e)}){say.allowing_for(e)}")
        yield Line(f"observed {nearest(e.value, places)}", quiet=True)
    else:
        reason = "No interval: a training score." if e.kind == "train" else "No interval."
        reason = next((note for note in e.notes if note.startswith("No interval")), reason)
        yield (
            Line(f"Observed {nearest(e.value)}. {claim}")
            if claim
            else Headline(nearest(e.value), reason)
        )
    if lead := say.lead_of(e):
        yield Line(lead)
    if context := say.context_of(e):
        yield Line(context, quiet=True)


def _other_metrics(others: Group, *, named: bool) -> Table:
    rows = (
        (
            say.metric_of(e) + f", best at {e.step}" * bool(e.step),
            say.name_of(e) * named,
            nearest(e.value, say.places_of(e)),
            _interval(e),
            _train(e, say.places_of(e)),
        )
        for e in others
    )
    return _table(
        ("also", "model", "value", _interval_header(others), "train"), [Row(row) for row in rows]
    )


def _several(table: Group) -> Iterator[Block]:
    ranked = _ranked(table)
    best, metric, names = ranked[0], say.metric_of(table[0]), _names(table)
    yield Title(count(len(table), "model"), f"{metric} {say.rows_of(best)}")
    places, axis = say.places_of(best), say.axis_of(ranked[:_MOST_SHOWN])
    uniform = len({say.guarantee_of(e) for e in table if e.interval}) == 1
    header = "model", metric, _interval_header(table), "train", ""

    def row(e: Evaluation, *, drawn: bool) -> Row:
        interval = say.interval_of(e, places) if uniform else _interval(e, places)
        cells = names[id(e)], nearest(e.value, places), interval, _train(e, places)
        strip = say.strip_of(e, axis, labelled=False) if drawn else None
        return Row((*cells, e.standing or ""), strip, strong=e.standing == "best")

    yield _table(header, [row(e, drawn=True) for e in ranked[:_MOST_SHOWN]])
    if verdict := _verdict(ranked, names[id(best)]):
        yield Line(verdict)
    if lead := say.lead_of(best, names[id(best)]):
        yield Line(lead)
    if best.interval is not None:
        label = f"Intervals are {say.guarantee_of(best) if uniform else 'as labelled'}"
        legend = ["▲ train"] * any(e.train_value is not None for e in table)
        if best.baseline is not None:
            legend.append(f"┆ {best.baseline.name} {nearest(best.baseline.value, places)}")
        yield Line(" · ".join([label + say.allowing_for(best), *legend]), quiet=True)
    if rest := ranked[_MOST_SHOWN:]:
        folded = _table(header, [row(e, drawn=False) for e in rest])
        yield Fold(count(len(rest), "more model"), (folded,))


def _names(table: Group) -> dict[int, str]:
    """Name each model, numbering those of one name in the order that they were scored."""
    totals, seen, names = Counter(map(say.name_of, table)), Counter[str](), {}
    for evaluation in table:
        name = say.name_of(evaluation)
        seen[name] += 1
        names[id(evaluation)] = name if totals[name] == 1 else f"{name} #{seen[name]}"
        if re.fullmatch(r"\[\d+]", name):  # A place in a list does not say what the model is.
            names[id(evaluation)] += f" {evaluation.model}"
    # Pipelines that all begin alike differ in their last steps.
    firsts = {e.model.rpartition(" → ")[0] for e in table}
    shared = f"{firsts.pop()} → " if len(firsts) == 1 else None
    return {key: name.replace(shared, "") if shared else name for key, name in names.items()}


def _verdict(ranked: Group, winner: str) -> str | None:
    if ranked[0].standing != "best":
        return None
    others = [e.standing for e in ranked[1:] if e.standing]
    tied = others.count("tied")
    rest = "the other" if len(others) == 1 else f"the other {len(others):,}"
    unit = "fold" if ranked[0].folds else "row"
    if not tied:
        return f"Compared {unit} by {unit}, {winner} is better than {rest}."
    which = rest if tied == len(others) else f"{tied:,} of {rest}"
    return f"{winner} leads, but these {unit}s cannot tell it from {which}."


def _miscellany(evaluations: Group) -> list[Block]:
    """Return scores that are not on the same rows as a plain table."""
    rows = (
        (
            say.name_of(e),
            f"{say.metric_of(e)} {say.rows_of(e)}",
            nearest(e.value, say.places_of(e)),
            _interval(e) + say.allowing_for(e).replace("allowing for ", ""),
        )
        for e in evaluations
    )
    table = _table(("model", "score", "value", _interval_header(evaluations)), list(map(Row, rows)))
    return [Title(count(len(evaluations), "score")), table]


def _table(header: tuple[str, ...], rows: Sequence[Row]) -> Table:
    return Table(header, tuple(rows)).without_empty_columns()


def _interval_header(evaluations: Group) -> str:
    delta = next((e.interval.delta for e in evaluations if e.interval), None)
    return "interval" if delta is None else f"{confidence(delta)} interval"


def _interval(e: Evaluation, places: int | None = None) -> str:
    if e.interval is None:
        return "" if e.kind == "train" else "withheld"
    condition = "*" if e.interval.guarantee == "proved" and not e.fit_known else ""
    return f"{say.interval_of(e, places)} ({e.interval.guarantee}{condition})"


def _train(e: Evaluation, places: int | None) -> str:
    return "" if e.train_value is None else nearest(e.train_value, places)


def _details(leaders: Group) -> Iterator[Block]:
    metrics: dict[str, dict[str, None]] = defaultdict(dict)
    for e in leaders:
        for note in e.notes:
            metrics[note][say.metric_of(e)] = None
    everything = set(map(say.metric_of, leaders))
    for note, names in list(metrics.items())[:_MOST_NOTES]:
        yield Line(note if len(names) == len(everything) else f"{', '.join(names)}: {note}")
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
