"""Subgroups: one table with a forest plot, and which of them are really worse."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from erm_magic.core.results.evaluation import Evaluation
from erm_magic.views import phrases as say
from erm_magic.views.card import Block, Fold, Line, Row, Table, Title, Wording
from erm_magic.views.names import listed, short_name
from erm_magic.views.numbers import confidence, count, nearest
from erm_magic.views.phrases import Group

_MOST_SHOWN, _MOST_SHOWN_BRIEFLY, _MOST_NAMED = 12, 6, 4
_VERDICTS = {"worse": "worse", "better": "better", "small": "too few rows", "unclear": ""}
_METHOD = (
    "A subgroup is called worse or better against the mean of the other subgroups, each weighing "
    "by its rows. The intervals and these verdicts allow for the number of subgroups."
)


def word(slices: Group, *, brief: bool) -> Wording:
    """Show the first table of each column, and fold those of other metrics and models."""
    tables = split(slices)
    firsts = {column_of(table[0]): table for table in reversed(tables)}
    blocks: list[Block] = []
    for table in tables:
        title, *rest = _table(table, _MOST_SHOWN_BRIEFLY if brief else _MOST_SHOWN)
        assert isinstance(title, Title)
        shown = table is firsts[column_of(table[0])]
        blocks += (
            [title, *rest] if shown else [Fold(f"{title.subject} · {title.context}", (*rest,))]
        )
    return Wording(blocks, [Line(_METHOD)] * bool(tables))


def split(slices: Group) -> list[list[Evaluation]]:
    """Return the subgroups of each table."""
    tables: dict[tuple[int, str, str], list[Evaluation]] = defaultdict(list)
    for e in slices:
        tables[e.test_set, e.metric, e.options].append(e)
    return list(tables.values())


def column_of(e: Evaluation) -> str:
    """Return the column that a subgroup is a value of."""
    return str(e.slice).partition(" = ")[0]


def value_of(e: Evaluation) -> str:
    """Return that value."""
    return str(e.slice).partition(" = ")[2]


def ranked(table: Group, most: int) -> list[Evaluation]:
    """Put the worst first. Of too many to show, the really worse lead, and then the largest."""

    def worst(e: Evaluation) -> float:
        return math.inf if math.isnan(e.value) else e.merit

    notable = sorted(table, key=lambda e: (0, worst(e)) if e.verdict == "worse" else (1, -e.n))
    shown = sorted(notable[:most], key=lambda e: (e.verdict != "worse", worst(e)))
    return shown + notable[most:]


def mean_of(table: Group) -> float:
    """Return the subgroups' mean score, in which each weighs by its rows."""
    known = [e for e in table if not math.isnan(e.value)]
    return sum(e.n * e.value for e in known) / sum(e.n for e in known) if known else math.nan


def _table(table: Group, most: int) -> Iterator[Block]:
    first, rows = table[0], ranked(table, most)
    sizes = count(len(table), "subgroup")
    yield Title(f"{say.metric_of(first)} by {column_of(first)}", f"{short_name(first)}, {sizes}")
    bounded = [e for e in table if e.interval]
    places = say.places_of(max(bounded, key=lambda e: e.n)) if bounded else None
    yield _rows(rows[:most], table, places, drawn=True)
    if sentences := " ".join(_sentences(rows, places)):
        yield Line(sentences)
    if bounded and (interval := bounded[0].interval):
        labels = {say.guarantee_of(e) for e in bounded}
        label = labels.pop() if len(labels) == 1 else "approximate"
        together = f"All intervals hold together with {confidence(interval.delta)} confidence"
        mean = nearest(mean_of(table), places)
        yield Line(
            f"{together} ({label}){say.allowing_for(first)} · ┆ mean of the subgroups {mean}",
            quiet=True,
        )
    if rest := rows[most:]:
        yield Fold(count(len(rest), "more subgroup"), (_rows(rest, table, places, drawn=False),))


def _rows(shown: Group, table: Group, places: int | None, *, drawn: bool) -> Table:
    # The interval of a tiny subgroup would squash the others, so it may run off the axis.
    on_axis = (
        replace(e, baseline=None, interval=None if e.verdict == "small" else e.interval)
        for e in shown
    )
    all_small = all(e.verdict in ("small", None) for e in shown)
    axis, mean = say.axis_of(shown if all_small else on_axis), mean_of(table)
    rival = next((e.baseline.name for e in table if e.baseline), "")
    header = column_of(shown[0]), "rows", say.metric_name(shown[0].metric), "interval", rival, ""
    rows = []
    for e in shown:
        interval = say.interval_of(e, places) if e.interval else ""
        verdict = (
            "undefined on these rows" if math.isnan(e.value) else _VERDICTS.get(str(e.verdict), "")
        )
        cells = (
            value_of(e),
            count(e.n),
            nearest(e.value, places),
            interval,
            _baseline(e, places),
            verdict,
        )
        strip = say.strip_of(e, axis) if drawn else None
        rows.append(Row(cells, strip and replace(strip, reference=mean), e.verdict == "worse"))
    return Table(header, tuple(rows)).without_empty_columns()


def _baseline(e: Evaluation, places: int | None) -> str:
    if (baseline := e.baseline) is None:
        return ""
    wins = baseline.lead is not None and baseline.lead.high < 0
    return nearest(baseline.value, places) + " loses" * baseline.beaten + " wins" * wins


def _sentences(table: Group, places: int | None) -> Iterator[str]:
    if not any(e.verdict for e in table) or sum(e.interval is not None for e in table) < 2:
        return
    if worse := [e for e in table if e.verdict == "worse"]:
        rest = mean_of([e for e in table if e.verdict != "worse"])
        values = f"{nearest(mean_of(worse), places)} against {nearest(rest, places)}"
        metric = say.metric_name(table[0].metric)
        yield f"Really worse than the rest: {_names(worse)} ({metric} {values})."
    else:
        yield "No subgroup is clearly worse than the rest."
    mean = mean_of(table) * table[0].sign
    if small := [e for e in table if e.verdict == "small" and e.merit < mean]:
        looks, has = ("looks", "has") if len(small) == 1 else ("look", "have")
        yield f"{_names(small)} {looks} worse, but {has} too few rows to tell."


def _names(table: Group) -> str:
    return listed([*map(value_of, table)], _MOST_NAMED)
