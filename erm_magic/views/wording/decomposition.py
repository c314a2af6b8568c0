"""A diagnosis: one sentence of advice, one stacked picture, and the evidence."""

from erm_magic.core.results.diagnosis import TERMS, Decomposition
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.card import Block, Headline, Line, Row, Table, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.plots.decomposition import draw

_ACTIONS = {
    "model": "Change the model",
    "data": "Get more data",
    "train": "Train longer",
    "none": "Nothing found to fix",
}
_MEANINGS = {
    "floor": "noise, or structure that no reference learner found",
    "approximation": "what this model would still miss with 100× the rows",
    "estimation": "what 100× the rows would remove",
}
_CLOSE_CALL = 0.7
_METHOD = (
    "Clones of the model were refitted on up to six nested sizes of each fold. The curve is "
    "extended by weighing many curves that level off against its test and training losses. The "
    "floor is what the reference learners reach on the same folds, or this model's limit if lower: "
    "the true floor may be lower still. They see every column of X, even one that the model drops.",
    "Every number is an estimate, and assumes independent rows (or groups) that resemble new ones. "
    "The ranges are not confidence intervals: on simulated worlds they held the truth about 9 "
    "times in 10, and under 8 in 10 for optimization. The advice names the largest term above the "
    "floor, if that is at least a tenth of the risk.",
)


def word(report: Report) -> Wording:
    """Word the decomposition."""
    found = report.decomposition
    assert found is not None
    if report.lesson is not None:
        return Wording(())
    blocks: list[Block] = [
        Title(
            found.model,
            f"estimated {metric_name(found.metric)} after training on {count(found.n, 'row')}",
        ),
        Headline(_ACTIONS[found.advice], _reason(found)),
        picture(
            lambda ax: draw(report, ax),
            f"{metric_name(found.metric)} and its terms against the rows",
        ),
        Table(("", "estimate", "rough range", ""), tuple(_rows(found))),
        *(Line(text) for text in _other_evidence(found)),
    ]
    places = _places(found)
    rivals = [(r.name, nearest(r.risk, places), "wins" * r.wins) for r in found.references]
    rows = [
        Row(("this model", nearest(found.measured, places), ""), strong=True),
        *map(Row, rivals),
    ]
    return Wording(
        blocks,
        [
            *map(Line, _METHOD),
            Table(("On the same folds", metric_name(found.metric), ""), tuple(rows)),
        ],
    )


def advice(found: Decomposition) -> str:
    """Return the advice and its evidence as one sentence."""
    return f"{_ACTIONS[found.advice]}: {_reason(found)}"


def _reason(found: Decomposition) -> str:
    reason = {
        "model": _winner(found) or "more rows would not bring it near the estimated floor",
        "data": _forecast(found),
        "train": _gain(found),
        "none": "no term above the estimated floor reaches a tenth of the risk",
    }[found.advice]
    return reason + (
        " (a close call)." if found.advice != "none" and found.support < _CLOSE_CALL else "."
    )


def _other_evidence(found: Decomposition) -> list[str]:
    """Return what else would help, beside the advice."""
    winner, worthwhile = _winner(found), abs(found.optimization) > 0.1 * found.risk
    texts = [winner] * (found.advice != "model") + [_gain(found)] * (
        worthwhile and found.advice != "train"
    )
    return [f"Also: {text}." for text in texts if text]


def _winner(found: Decomposition) -> str:
    """Name the best single learner that wins, since a blend is no model to switch to."""
    winners = sorted((r for r in found.references if r.wins), key=lambda r: "blend" in r.name)
    if not winners:
        return ""
    risks = (nearest(risk, _places(found)) for risk in (winners[0].risk, found.measured))
    return "{} already gets {} against this model's {} on the same folds".format(
        winners[0].name, *risks
    )


def _forecast(found: Decomposition) -> str:
    now, later = (nearest(risk, _places(found)) for risk in (found.risk, found.forecast["4n"]))
    return (
        f"four times the rows should take {metric_name(found.metric)} from {now} to about {later}"
    )


def _gain(found: Decomposition) -> str:
    ends = (nearest(risk, _places(found)) for risk in (found.risk, found.risk - found.optimization))
    return "{} takes {} from {} to about {}".format(found.longer, metric_name(found.metric), *ends)


def _places(found: Decomposition) -> int:
    low, high = found.bands["risk"]
    return max(decimals(high - low), decimals(found.risk) if found.risk else 0)


def _rows(found: Decomposition) -> list[Row]:
    places = _places(found)

    def row(key: str, name: str, value: float, meaning: str = "") -> Row:
        cells = name, nearest(value, places), span(*found.bands[key], places), meaning
        return Row(cells, strong=key == "risk")

    meanings = _MEANINGS | {"optimization": f"what {found.longer} would remove"}
    terms = [row(term, term, getattr(found, term), meanings[term]) for term in TERMS]
    if found.longer is None:
        terms[-1] = Row(("optimization", "0", "", "no training budget ran out"))
    forecasts = [
        row(key, f"with {count(int(key[0]) * found.n, 'row')}", value, "forecast")
        for key, value in found.forecast.items()
    ]
    return [*terms, row("risk", metric_name(found.metric), found.risk, "their sum"), *forecasts]
