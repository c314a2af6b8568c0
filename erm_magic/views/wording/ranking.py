"""Several models on the same rows: the leaders as a table with a forest plot, and a verdict."""

from collections.abc import Iterator, Sequence

from erm_magic.core.results.evaluation import Evaluation
from erm_magic.views import names
from erm_magic.views import phrases as say
from erm_magic.views.card import Block, Fold, Line, Row, Table
from erm_magic.views.numbers import confidence, count, nearest
from erm_magic.views.phrases import Group

_MOST_SHOWN, _MOST_SHOWN_BRIEFLY = 8, 3
# A score of no known metric may be an error, whatever scikit-learn's convention.
_UNJUDGED = {"best": "highest", "worse": "lower"}


def ranked(table: Group) -> list[Evaluation]:
    """Return the best first, and the spoiled last."""
    return sorted(
        table,
        key=lambda e: (not e.competes, bool(e.spoiled_by), e.standing != "best", -e.merit),
    )


def word(table: Group, *, brief: bool) -> Iterator[Block]:
    """Yield the leaders, what to conclude, and the rest folded."""
    order, kind = ranked(table), names.shared_kind(table)
    called = dict(zip(map(id, table), names.distinct_names(table, with_kind=not kind), strict=True))
    best, most = order[0], _MOST_SHOWN_BRIEFLY if brief else _MOST_SHOWN
    subject = f"{len(table):,} × {kind}" if kind else count(len(table), "model")
    title = f"{subject}, {say.rows_of(best)}"
    yield rows(title, order[:most], [called[id(e)] for e in order[:most]], best)
    if conclusion := verdict(order, [called[id(e)] for e in order]):
        yield Line(conclusion)
    yield from map(Line, say.why_withheld(order[:most]))
    if lead := say.lead_of(best, called[id(best)]):
        yield Line(lead)
    if rest := order[most:]:
        folded = rows("model", rest, [called[id(e)] for e in rest], best, drawn=False)
        yield Fold(count(len(rest), "more model"), (folded,))


def rows(
    title: str, shown: Group, called: Sequence[str], best: Evaluation, *, drawn: bool = True
) -> Table:
    """Return the models as a table, rounded like the best one."""
    places, axis, label = say.places_of(best), say.axis_of(shown), say.guarantee_of(best)
    found = []
    for e, name in zip(shown, called, strict=True):
        own = say.guarantee_of(e)
        interval = say.interval_of(e, places) + f" ({own})" * (own not in ("", label))
        train = "" if e.train_value is None else nearest(e.train_value, places)
        standing: str = "spoiled" if e.spoiled_by else e.standing or ""
        standing = _UNJUDGED.get(standing, standing) if e.metric == "score" else standing
        ranged = e.kind != "train" and any(one.interval for one in shown)
        cells = name, nearest(e.value, places), standing, interval * ranged, train
        strip = say.strip_of(e, axis) if drawn else None
        found.append(Row(cells, strip, strong=e.standing == "best"))
    ends = f"{confidence(best.interval.delta)} interval, {label}" if best.interval else "interval"
    header = title, say.metric_of(best), "", ends, "▲ " * any(row.strip for row in found) + "train"
    return Table(header, tuple(found)).without_empty_columns()


def verdict(order: Group, called: Sequence[str]) -> str | None:
    """Say whether the leader is really better, and so how to choose."""
    if order[0].standing != "best":
        return None
    others = sum(e.standing is not None for e in order[1:])
    tied = [name for e, name in zip(order, called, strict=True) if e.standing == "tied"]
    if not tied and order[0].metric == "score":
        return f"{called[0]} clearly has the highest score, which is best unless that is an error."
    if not tied and (apart := sum(e.standing is None and not e.spoiled_by for e in order)):
        beaten = [name for e, name in zip(order, called, strict=True) if e.standing == "worse"]
        return (
            f"{called[0]} is clearly better than {names.listed(beaten, 2)}. "
            f"{count(apart, 'other')} could not be paired with it: compare the intervals."
        )
    if not tied:
        return f"{called[0]} is clearly the {'best' if others > 1 else 'better'}."
    who = tied[0] if len(tied) == 1 else f"{len(tied):,} others"
    return f"Too close to call: {who} may be as good as the best. Prefer the simplest."
