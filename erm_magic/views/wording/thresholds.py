"""One model's scores at many thresholds, as a curve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from erm_magic.core.results.evaluation import UNTRACED, Evaluation
from erm_magic.views import phrases as say
from erm_magic.views.card import Block, Fold, Line, Picture, Row, Table
from erm_magic.views.names import short_name
from erm_magic.views.numbers import count, nearest
from erm_magic.views.phrases import Group
from erm_magic.views.plots.thresholds import WIDTH, sketch
from erm_magic.views.wording.ranking import ranked

_FEWEST = 4
# Probabilities that are cut here are traced to the model's own predictions.
_USUAL = 0.5
# A threshold beyond every score gives one class to all rows, which is traced to no model.
_MOST_UNTRACED = 2


def along(table: Group) -> list[Evaluation]:
    """Return the scores in the order of their thresholds, if they are a sweep of one model's."""
    cut = [e for e in table if e.threshold is not None]
    cuts = {e.threshold or 0.0 for e in cut}
    models = {(e.model, e.label) for e in cut if e.model != UNTRACED}
    if len(cuts) < _FEWEST or len(models or {e.label for e in cut}) > 1:
        return []
    rest = [e for e in table if e.threshold is None]
    own = [e for e in rest if (e.model, e.label) in models and e.fit_known]
    if len(own) == 1 and 0 <= min(cuts) < _USUAL < max(cuts) <= 1:
        cut.append(replace(own[0], threshold=_USUAL))
        rest.remove(own[0])
    if len(rest) > _MOST_UNTRACED or any(e.fit_known or e.standing == "best" for e in rest):
        return []
    return sorted(cut, key=lambda e: e.threshold or 0)


def word(tables: Sequence[Group]) -> Iterator[Block]:
    """Yield the best threshold in the first metric, a curve for each metric, and the choice."""
    curves = [curve for table in tables if (curve := along(table))]
    best = ranked(curves[0])[0]
    named = next((e for e in curves[0] if e.model != UNTRACED), best)
    name = f"{short_name(named)}, ".removeprefix(f"{UNTRACED}, ")
    yield say.headline_of(
        best, f"{name}{say.rows_of(best)}, best at threshold {best.threshold:.3g}"
    )
    metrics = " and ".join(say.metric_of(curve[0]) for curve in curves)
    yield Picture(
        lambda: sketch(curves).encode(), f"{metrics} by threshold", WIDTH, "image/svg+xml"
    )
    tied = [e.threshold for e in curves[0] if e.standing in ("best", "tied")]
    if len(tied) > 1:
        yield Line(
            f"Thresholds from {tied[0]:.3g} to {tied[-1]:.3g} may be as good. "
            "Choose by what each kind of error costs."
        )
    yield Fold(count(len(curves[0]), "threshold"), tuple(map(_table, curves)))


def _table(curve: Group) -> Table:
    places = say.places_of(ranked(curve)[0])
    cells = (
        (
            f"{e.threshold:.3g}",
            nearest(e.value, places),
            e.standing or "",
            say.interval_of(e, places),
        )
        for e in curve
    )
    header = "threshold", say.metric_of(curve[0]), "", "interval"
    return Table(header, tuple(map(Row, cells))).without_empty_columns()
