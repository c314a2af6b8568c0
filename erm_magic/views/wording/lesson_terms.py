"""The explorer's two decompositions in words: of a known world, and of the user's model."""

from dataclasses import dataclass
from typing import Any

from erm_magic.core.results.lesson import Lesson
from erm_magic.core.results.report import Report
from erm_magic.core.theory.verdicts import explain, is_wild
from erm_magic.views.card import Title
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.phrases import metric_name
from erm_magic.views.wording.decomposition import advice

Settings = dict[str, Any]
Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Caption:
    """A lesson in words. ``columns`` are the table's, in order; ``caution`` is a second line."""

    title: Title
    sentence: str
    columns: str
    caution: str = ""


def known_world(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    """Say whether the fits underfit or overfit, and how far the means can be trusted."""
    v, errors = lesson.values, s["split"] == "errors"
    terms = "approximation estimation optimization" if errors else "bias_squared variance"
    lead = "A typical sample's risk" if is_wild(v) else "Mean risk"
    risk = v["median_risk" if is_wild(v) else "risk"]
    sentence = (
        f"{explain(v, s, rows)} {lead} is {nearest(risk)}, where {nearest(v['bayes'])} is "
        f"possible, and training error is {nearest(round(v['empirical_risk'], 12))}."
    )
    if v["optimization"] < 0 and v.get("exact_median_risk", 0) > 1.1 * v["median_risk"]:
        sentence += (
            " Stopping early helps: run to the end, a typical fit has risk "
            f"{nearest(v['exact_median_risk'])}."
        )
    loss = "Squared error"
    if "error_rate" in v:
        loss = "Brier score"
        sentence += (
            f" The error rate is {v['error_rate']:.1%}, at best {v['bayes_error_rate']:.1%}."
        )
    caution = f"{loss}, over {count(s['draws'], 'sample')} (seed {s['seed']}). "
    if is_wild(v):
        caution += f"The mean risk is {nearest(v['risk'])}: a few wild fits decide this mean."
    else:
        caution += f"Standard error {nearest(v['risk_error'])}; median {nearest(v['median_risk'])}."
    columns = f"{s['against']} bayes {terms} risk median_risk empirical_risk"
    return Caption(_world_title(s), sentence, columns, caution)


def _world_title(s: Settings) -> Title:
    parts = [f"{s['capacity_name']} {s['capacity']}", f"n = {s['n']:,}", f"noise {s['noise']:g}"]
    parts += ["heavy tails"] if s["tails"] == "heavy" else []
    parts += [f"penalty {s['penalty']:g}"] if s["penalty"] else []
    parts += [] if s["steps"] is None else [count(s["steps"], "step")]
    family = s["family"].capitalize().replace("Knn", "kNN")
    return Title(f"{family} on {s['world']}", ", ".join(parts))


def own_model(report: Report, lesson: Lesson) -> Caption:
    """Give the risk at the chosen setting and size, and the advice for that setting."""
    s, v, found = lesson.settings, lesson.values, report.decomposition
    setting = s["param"] and f"{s['param'].rpartition('__')[2]}={s['names'][s['place']]}"
    where = " and ".join(filter(None, [setting, count(s["n"], "row")]))
    if v and found:
        kind = "forecast" if s["n"] > s["rows"] else "estimated"
        places = decimals(v["high"] - v["low"])
        sentence = (
            f"With {where}, {metric_name(s['metric'])} is {kind} at {nearest(v['risk'], places)} "
            f"(roughly {span(v['low'], v['high'], places)})."
        )
        # One small split is enough for a first picture, but not for advice.
        if not s["basis"].startswith("one split"):
            said = f"Try this: {found.fixes[0].change}." if found.fixes else advice(found)
            back = f"At your {s['rows']:,} rows, {said[0].lower()}{said[1:]}"
            sentence += f" {said if s['n'] == s['rows'] else back}"
    elif s["basis"] and not found:
        sentence = "Too few refits have finished so far to split the risk."
    else:
        sentence = f"Nothing could be measured with {where}."
    caution = [f"Provisional, from {s['basis']}."] if s["basis"] else []
    caution += [
        f.message for f in report.findings if not s["basis"] and (not v or f.severity != "note")
    ]
    caution.append(
        "All are estimates. The floor is noise, or structure that no reference learner found."
    )
    columns = "value floor approximation estimation optimization risk low high"
    return Caption(Title(s["model"], where), sentence, columns, " ".join(caution))
