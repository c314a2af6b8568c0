"""A diagnosis: what to do, what more data would buy, and why, all in the user's metric."""

from erm_magic.core.results.diagnosis import TERMS, Decomposition
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.card import Block, Fold, Headline, Line, Row, Table, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.plots.decomposition import draw
from erm_magic.views.wording import fixes

_MEANINGS = {
    "floor": "noise, or structure that no reference learner found",
    "approximation": "what this model would still miss with 100× the rows",
    "estimation": "what 100× the rows would win back",
}
_CAUSES = {
    "model": "other models or settings do better than this one would with any number of rows",
    "data": "this model fits the noise in so few rows, and would do better with more of them",
    "train": "training stops before the model has learned what it could",
    "none": "most of the error is noise that no model tried removes. New features may help",
}
_CLOSE_CALL = 0.7
_METHOD = (
    "Clones of the model were refitted on up to six nested sizes of each fold. The curve is "
    "extended by weighing many curves that level off against its test and training losses. The "
    "best possible score is what the reference learners reach on the same folds and columns, or "
    "this model's limit if that is better: the true one may be better still.",
    "Every number is an estimate, and assumes independent rows (or groups) that resemble new ones. "
    "The rough ranges are not confidence intervals: on simulated worlds they held the truth about "
    "9 times in 10, and under 8 in 10 for optimization. The cause named is the largest of the "
    "three losses, if that is at least a tenth of the error.",
)


def word(report: Report) -> Wording:
    """Word the decomposition."""
    found = report.decomposition
    assert found is not None
    if report.lesson is not None:
        return Wording(())
    name = metric_name(found.shown.metric)
    header = "", "estimate", "rough range", ""
    blocks: list[Block] = [
        Title(found.model, f"estimated {name} after training on {count(found.n, 'row')}"),
        *(fixes.offered(found) if found.fixes else [Headline(*_lead(found))]),
        *map(Line, _beside(found)),
        picture(lambda ax: draw(report, ax), f"{name} and its terms against the rows"),
        Fold("error terms", (Table(header, tuple(_rows(found))),)),
    ]
    rows = [
        Row(("this model", _score(found, found.measured), ""), strong=True),
        *(Row((r.name, _score(found, r.risk), "wins" * r.wins)) for r in found.references),
    ]
    method = (fixes.METHOD,) * bool(found.tried) + _METHOD
    return Wording(
        blocks, [*map(Line, method), Table(("On the same folds", name, ""), tuple(rows))]
    )


def advice(found: Decomposition) -> str:
    """Return the advice and its evidence as one sentence."""
    return "{}: {}".format(*_lead(found))


def _lead(found: Decomposition) -> tuple[str, str]:
    """Return what to do when there is no fix, and why. What was tried in vain is not advised."""
    end = " (a close call)." if found.support < _CLOSE_CALL and found.advice != "none" else "."
    if found.advice == "data":
        return "Get more data", _forecast(found) + end
    if found.advice == "train" and not (found.tried and found.finished):
        return "Train longer", _longer(found) + end
    if winner := _winner(found):
        return "Change the model", f"{winner}."
    if not found.finished:
        return "No advice yet", "no gain has been measured so far."
    if found.tried:
        return "Nothing found to fix", fixes.in_vain(found)
    if found.advice == "model":
        return (
            "Change the model",
            f"more rows would not bring it near the best that these columns allow{end}",
        )
    return "Nothing found to fix", "other models or more rows would gain little. Try new features."


def _beside(found: Decomposition) -> list[str]:
    """Return what stands between the advice and the picture."""
    action, texts = "" if found.fixes else _lead(found)[0], []
    if found.tried and found.finished and action not in ("", "Nothing found to fix"):
        texts.append(fixes.in_vain(found))
    if action in ("Get more data", "Train longer") and (winner := _winner(found)):
        texts.append(f"Also: {winner}.")
    if not found.finished:
        return texts
    if action != "Get more data":
        texts.append(f"More data: {_forecast(found)}.")
    if found.advice != "none" or not (found.fixes or _winner(found)):
        doubt = " (a close call)" * (found.support < _CLOSE_CALL)
        texts.append(f"Why it is not better: {_CAUSES[found.advice]}{doubt}.")
    return texts


def _winner(found: Decomposition) -> str:
    """Name the best single learner that wins, since a blend is no model to switch to."""
    winners = sorted((r for r in found.references if r.wins), key=lambda r: "blend" in r.name)
    if not winners:
        return ""
    theirs, own = _score(found, winners[0].risk), _score(found, found.measured)
    return f"{winners[0].name} already gets {theirs} against this model's {own} on the same folds"


def _forecast(found: Decomposition) -> str:
    return f"four times the rows should take {_move(found, found.forecast['4n'])}"


def _longer(found: Decomposition) -> str:
    return f"{found.longer} takes {_move(found, found.risk - found.optimization)}"


def _move(found: Decomposition, risk: float) -> str:
    name = metric_name(found.shown.metric)
    return f"{name} from {_score(found, found.risk)} to about {_score(found, risk)}"


def _score(found: Decomposition, risk: float) -> str:
    return nearest(found.shown.of(risk), _places(found))


def _places(found: Decomposition) -> int:
    perfect, now, low, high = map(found.shown.of, (0.0, found.risk, *found.bands["risk"]))
    return max(decimals(abs(high - low)), decimals(abs(now - perfect)) if found.risk else 0)


def _rows(found: Decomposition) -> list[Row]:
    """Return the best possible score, how each term moves it, the score itself, and forecasts."""
    units, places = found.shown, _places(found)

    def row(key: str, name: str, value: float, meaning: str, base: float | None = None) -> Row:
        start = 0.0 if base is None else units.of(base)
        moved, *ends = (units.of((base or 0.0) + v) - start for v in (value, *found.bands[key]))
        cells = name, nearest(moved, places), span(min(ends), max(ends), places), meaning
        return Row(cells, strong=key == "risk")

    meanings = _MEANINGS | {"optimization": f"what {found.longer} would win back"}
    why = "limited by " * (units.slope < 0) + meanings["floor"]
    if found.fixes and found.fixes[0].risk - found.fixes[0].gain < found.floor:
        why = "what the reference learners reach; the fix shows that more is possible"
    terms, base = [row("floor", units.floor, found.floor, why)], found.floor
    for term in TERMS[1:]:
        terms.append(row(term, term, getattr(found, term), meanings[term], base))
        base += getattr(found, term)
    if found.longer is None:
        terms[-1] = Row(("optimization", "0", "", "no training budget ran out"))
    forecasts = [
        row(key, f"with {count(int(key[0]) * found.n, 'row')}", value, "forecast")
        for key, value in found.forecast.items()
    ]
    return [*terms, row("risk", metric_name(units.metric), found.risk, "their sum"), *forecasts]
