"""A learning or validation curve."""

from dataclasses import astuple, replace

from erm_magic.core.results.diagnosis import Band, Curve, Units, Value
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.card import Block, Headline, Line, Row, Table, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.plots.curve import draw, label

_MOST_ROWS = 40
_METHOD = (
    "Bands are approximate 95% intervals for each point alone: t intervals over the splits, "
    "widened because splits share training rows."
)


def word(report: Report) -> Wording:
    """Word the curve. One that only stands behind a decomposition is a detail."""
    curve, found = report.curve, report.decomposition
    assert curve is not None
    if found is not None and not curve.requested:
        curve = _converted(curve, found.shown)
    at = len(curve.x) - 1 if curve.param is None else curve.best
    low, high = curve.test.low[at], curve.test.high[at]
    places = decimals(high - low)
    rows = [
        Row((label(x), *(nearest(v, places) for v in (train, test)), span(lower, upper, places)))
        for x, train, test, lower, upper in zip(
            curve.x, curve.train.mean, curve.test.mean, curve.test.low, curve.test.high, strict=True
        )
    ]
    shown = tuple(rows[:: 1 + (len(rows) - 1) // _MOST_ROWS])
    details: list[Block] = [
        Table((curve.param or "rows", "train", "test", "band"), shown),
        Line(_METHOD),
    ]
    if found is not None and not curve.requested:
        return Wording((), details)
    splits, against = len(curve.test_scores[0]), curve.param or "training rows"
    band = f", approximate 95% band {span(low, high, places)}" if splits > 1 else ""
    blocks: list[Block] = [
        Title(
            curve.model, f"{metric_name(curve.metric)} against {against}, {count(splits, 'split')}"
        ),
        Headline(nearest(curve.test.mean[at], places), f"at {_point(curve, curve.x[at])}{band}"),
        picture(
            lambda ax: draw(report, ax),
            f"training and test {metric_name(curve.metric)} against {against}",
        ),
    ]
    if splits > 1 and len(rows) > 1 and all(f.severity != "invalid" for f in report.findings):
        blocks.append(Line(_reading(curve)))
    return Wording(blocks, details)


def _converted(curve: Curve, units: Units) -> Curve:
    def band(losses: Band) -> Band:
        mean, *ends = (tuple(map(units.of, values)) for values in astuple(losses))
        return Band(mean, *ends[:: 1 if units.slope > 0 else -1])

    return replace(curve, train=band(curve.train), test=band(curve.test))


def _point(curve: Curve, x: Value) -> str:
    return f"{label(x)} rows" if curve.param is None else f"{curve.param}={label(x)}"


def _reading(curve: Curve) -> str:
    if curve.param is None:
        if curve.tied[0] == len(curve.x) - 1:
            return "The test score was still improving at the largest size: more rows should help."
        enough = _point(curve, curve.x[curve.tied[0]])
        return f"No clear gain beyond {enough}: more rows may not help."
    others = len(curve.tied) - 1
    rivals = f"{count(others, 'other value')} may be as good" if others else "it stands out"
    values = [x for x in curve.x if isinstance(x, int | float)]
    at_end = len(values) == len(curve.x) > 2 and curve.x[curve.best] in (min(values), max(values))
    edge = " It is at the end of the range: try values beyond it." * at_end
    return (
        f"This is the best of {len(curve.x)}, so its score is a little optimistic; {rivals}.{edge}"
    )
