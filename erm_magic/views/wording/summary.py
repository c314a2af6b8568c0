"""A notebook's summary: what to report for each test set, all models, and the open findings."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from erm_magic.core.results.evaluation import UNTRACED, Evaluation
from erm_magic.core.results.report import Report
from erm_magic.core.results.summary import RepeatedSweep
from erm_magic.views import names
from erm_magic.views import phrases as say
from erm_magic.views.card import Block, Fold, Line, Quote, Row, Table, Title, Wording
from erm_magic.views.numbers import confidence, count, nearest
from erm_magic.views.phrases import Group
from erm_magic.views.wording import evaluations, findings, ranking

_MOST_SETS, _MOST_MODELS, _MOST_SPOILED = 4, 8, 4
# A cell that scores more models of one class than this is a sweep, which takes one row.
_LONGEST_LOOP = 5
_MARKS = re.compile(r"(, best of [\d,]+)?\*?$")


def word(report: Report) -> Wording:
    """Word each test set in turn, and then what is still wrong."""
    assert report.summary is not None
    results = {(e := report.evaluations[i]).test_set: e for i in report.summary.results}
    sets: dict[int, list[Evaluation]] = defaultdict(list)
    for e in report.evaluations:
        sets[e.test_set].append(e)
    worded = [list(_test_set(sets[number], results.get(number))) for number in sorted(sets)]
    blocks = [block for section in worded[:_MOST_SETS] for block in section]
    if rest := worded[_MOST_SETS:]:
        more = tuple(block for section in rest[: 2 * _MOST_SETS] for block in section[:2])
        blocks.insert(0, Fold(count(len(rest), "more test set"), more))
    if sweeps := report.summary.sweeps:
        blocks += [Title("Sweeps with no one test set"), _sweeps(sweeps)]
    if grave := list(findings.open_findings(report)):
        hint = "Mend a cell and run it again, or drop its runs: %erm_watch forget CELL."
        blocks += [Title("Open findings"), *grave, Line(hint, quiet=True)]
    else:
        blocks.append(Line("No open findings.", quiet=True))
    notes = [findings.notice(f, report) for f in report.findings if f.severity == "note"]
    codes = [findings.codes(report.findings)] * bool(report.findings)
    return Wording(
        blocks, [*notes[:_MOST_MODELS], *evaluations.details([*results.values()]), *codes]
    )


def sentence(result: Evaluation) -> str:
    """Return a result as one sentence that can be pasted into a paper or a ticket."""
    places, interval = say.places_of(result), result.interval
    name = names.own_name(result) or names.kind_of(result.model, settings=True)
    if _is_setting(result):
        name = f"{names.kind_of(result.model)} with {result.label}"
    if trial := names.trial_of(result):
        name = f"{names.kind_of(result.model)} ({trial})"
    elif result.turn not in (None, name):
        name += f" ({result.turn})"
    if result.threshold not in (None, 0.5, 0.0):
        name += f" at threshold {result.threshold:.3g}"
    name += f" {say.after(result)}" * bool(result.step)
    ends = ""
    if interval:
        kind = "approximate " * (interval.guarantee != "proved")
        ends = f" ({kind}{confidence(interval.delta)} interval {say.interval_of(result)})"
    where = f"on {say.rows_of(result)}"
    if (result.folds or 0) > 1:
        where = f"in a cross-validation with {say.rows_of(result)}"
    tried = ""
    if interval and result.candidates > 1:
        tried = say.allowing_for(result) + (" at them" if result.counted == "look" else " tried")
    unseen = "" if result.fit_known else ", if it never saw these rows"
    return (
        f"{name} has {say.metric_of(result)} {nearest(result.value, places)}{ends} "
        f"{where}{tried}{unseen}."
    )


def _test_set(group: Group, result: Evaluation | None) -> Iterator[Block]:
    sound, spoiled = ([e for e in group if bool(e.spoiled_by) is flag] for flag in (False, True))
    rows = say.rows_of(result or group[0])
    if len({e.folds for e in group}) > 1 and group[0].n:
        rows = f"Folds of {count(group[0].n, 'row')}"
    cells = sorted({e.cell for e in group if e.cell is not None})
    where = f"cell{'s' * (len(cells) > 1)} {names.listed([*map(str, cells)], 6)}" if cells else ""
    yield Title(rows, where)
    if result is None:
        yield Line("Nothing to report yet: every run on these rows is spoiled.")
    else:
        yield Quote(sentence(result))
        same = [e for e in sound if (e.metric, e.options) == (result.metric, result.options)]
        yield from _compared(same, result) if len(same) > 1 else ()
        if others := [e for e in sound if not any(e is one for one in same)]:
            why = f"not compared: no {say.metric_of(result)} can be had from what was kept"
            yield from _apart(why, others, [say.interval_of(e) * bool(e.interval) for e in others])
        if result.for_validation:
            yield Line("If these rows chose the model, report a score on fresh ones.", quiet=True)
    if spoiled := _without_loops(spoiled):
        kinds = (findings.heading(str(e.spoiled_by), _severity(e)) for e in spoiled)
        yield from _apart("spoiled, and so not ranked", spoiled, [kind.lower() for kind in kinds])


def _severity(e: Evaluation) -> str:
    return "warning" if e.interval else "invalid"


def _compared(table: Group, best: Evaluation) -> Iterator[Block]:
    # Training scores are on the cells' own cards, and would not fit a narrow window here.
    order = [replace(e, train_value=None) for e in ranking.ranked(_without_loops(table))]
    called = _names(order)
    if len(order) > 1:
        yield _with_cells(
            ranking.rows("model", order[:_MOST_MODELS], called[:_MOST_MODELS], best), order
        )
        plain = [_MARKS.sub("", name) for name in called]
        apart = [
            f"{name} of cell {e.cell}" if plain.count(name) > 1 else name
            for name, e in zip(plain, order, strict=True)
        ]
        if conclusion := ranking.verdict(order, apart):
            yield Line(conclusion)
    if ours := dict.fromkeys(say.metric_name(e.scored_as) for e in order if e.scored_as):
        yield Line(
            f"* {say.metric_of(best)} recomputed from the predictions that you scored in "
            f"{names.listed([*ours], 3)}.",
            quiet=True,
        )
    if rest := order[_MOST_MODELS:]:
        folded = ranking.rows("model", rest, called[_MOST_MODELS:], best, drawn=False)
        yield Fold(count(len(rest), "more model"), (_with_cells(folded, rest),))


def _is_setting(e: Evaluation) -> bool:
    """Whether the label is a sweep's setting, which does not say what the model is."""
    return bool(e.sweep_of) and "=" in (names.own_name(e) or "")


def _names(table: Group) -> list[str]:
    plain = names.distinct_names([replace(e, label=None) if _is_setting(e) else e for e in table])
    return [
        (names.qualified(names.kind_of(e.model), str(e.label)) if _is_setting(e) else name)
        + f", best of {e.sweep_of or 0:,}" * bool(e.sweep_of)
        + "*" * bool(e.scored_as)
        for e, name in zip(table, plain, strict=True)
    ]


def _without_loops(table: Group) -> list[Evaluation]:
    """Return the models with each cell's loop over one class as its best alone."""
    loops: dict[Hashable, list[Evaluation]] = defaultdict(list)
    cut = {e.cell: e for e in table if e.threshold is not None and e.model != UNTRACED}
    for e in table:
        like = cut.get(e.cell, e) if e.threshold is not None and e.model == UNTRACED else e
        loops[e.cell, names.kind_of(like.model), e.metric].append(e)
    found = []
    for loop in loops.values():
        if len(loop) <= _LONGEST_LOOP or len({names.own_name(e) for e in loop}) > 1:
            found += loop
            continue
        order = ranking.ranked(loop)
        setting = names.distinct_names(order, with_kind=False)[0].partition(", run ")[0]
        named = order[0].turn or names.trial_of(order[0])
        label = setting if "=" in setting and not named else order[0].label
        found.append(replace(order[0], label=label, sweep_of=len(loop)))
    return found


def _with_cells(table: Table, shown: Group) -> Table:
    rows = (
        replace(row, cells=(row.cells[0], str(e.cell or ""), *row.cells[1:]))
        for row, e in zip(table.rows, shown, strict=False)
    )
    return Table((table.header[0], "cell", *table.header[1:]), tuple(rows))


def _apart(title: str, group: Group, remarks: Sequence[str]) -> Iterator[Block]:
    rows = tuple(
        Row((name, str(e.cell or ""), f"{say.metric_of(e)} {nearest(e.value)}", remark))
        for e, name, remark in zip(group, _names(group), remarks, strict=True)
    )
    header = title, "cell", "reads", ""
    yield Table(header, rows[:_MOST_SPOILED])
    if rest := rows[_MOST_SPOILED:]:
        yield Fold(count(len(rest), "more run"), (Table(header, rest),))


def _sweeps(sweeps: Sequence[RepeatedSweep]) -> Table:
    rows = (
        (
            names.kind_of(s.model) + f"({s.setting})" * bool(s.setting),
            str(s.cell),
            f"{say.metric_name(s.metric)} {nearest(s.value)}",
            f"{s.statistic} of {count(s.runs, 'run')}" + ", spoiled" * s.spoiled,
        )
        for s in sweeps
    )
    return Table(("best setting", "cell", "", ""), tuple(map(Row, rows)))
