"""What the explorer shows of a report: its panels, its caption and its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from erm_magic.core.results.lesson import Lesson
from erm_magic.core.results.report import Report
from erm_magic.core.theory.verdicts import is_wild, regime
from erm_magic.views.palette import BLUE, INK, ORANGE, PURPLE, TERMS
from erm_magic.views.panels import DASHED, Panel, line
from erm_magic.views.phrases import metric_name
from erm_magic.views.plots import lesson_world
from erm_magic.views.plots.lesson import panels
from erm_magic.views.plots.lesson_world import BAYES, SPLITS, Curve
from erm_magic.views.plots.stack import BOTH, cancel
from erm_magic.views.wording.lesson import caption
from erm_magic.views.wording.lesson_terms import Caption
from erm_widgets.overlays import enlarged, key, name_zones, shade
from erm_widgets.terms import Sum, Summand, glossary

_MEANINGS = {
    "Bayes": "the noise, which no model can remove",
    "noise": "what no model can remove",
    "floor": "noise, or structure that no learner found",
    "approximation": "what the class's best model misses",
    "estimation": "the cost of having only a sample",
    "optimization": "the cost of stopping before the exact fit",
    "bias²": "how far the mean fit is from the truth",
    "variance": "how much the fits differ between samples",
}
_SAMPLE: Curve = ("y", "this sample", INK, {"ls": "", "marker": "o", "ms": 4, "mew": 0})
_LIMIT = {"approximation": "what endless data would still miss"}
_MEANINGS_BY_FAMILY = {
    "knn": _LIMIT | {"estimation": "the cost of having only these rows"},
    "tree": {"estimation": "the cost of a sample, and of greedy cuts"},
    **{
        family: {"estimation": "the cost of a sample, and of the penalty"}
        for family in ("ridge", "lasso", "random features")
    },
}


@dataclass(frozen=True)
class Scene:
    """Panels with a description of each, their caption, and the terms or a glossary beside it."""

    panels: Sequence[Panel]
    descriptions: Sequence[str]
    caption: Caption
    terms: Sum | None = None
    meanings: Mapping[str, str] | None = None

    def table(self) -> str:
        """Return the terms or the glossary as HTML."""
        return self.terms.html() if self.terms else glossary(self.meanings or {})


def of_world(report: Report, curves: Mapping[str, Any]) -> Scene:
    """Return a known world's scene. ``curves`` are the simulator's, which hold more fits."""
    assert report.lesson is not None
    lesson = replace(report.lesson, curves={name: np.ravel(c) for name, c in curves.items()})  # type: ignore[misc]
    settings, values, said = lesson.settings, lesson.values, caption(report)
    along = panels(report.lesson)[-1]
    meanings = _MEANINGS | _MEANINGS_BY_FAMILY.get(settings["family"], {})
    terms = [
        Summand(name, color, values[term], meanings[name])
        for term, name, color in SPLITS[settings["split"]]
        if term != "optimization" or settings["steps"] is not None
    ]
    meaning = "the error on new rows"
    return Scene(
        [_fits(lesson), enlarged(along, partial(_zones, lesson=lesson), width=420, headroom=20)],
        [f"The fits over the sample and the truth. {said.sentence}", _trend(lesson, along)],
        said,
        Sum(_netted(terms), "mean risk", meaning, along.frame.y.high),
    )


def _netted(terms: list[Summand]) -> list[Summand]:
    """Join the estimation error and what stopping early takes back, if both are vast."""
    if not cancel([term.value for term in terms]):
        return terms
    *rest, estimation, optimization = terms
    both = estimation.value + optimization.value
    return [*rest, Summand(BOTH, estimation.color, both, "together: stopping saves the pale area")]


def _fits(lesson: Lesson) -> Panel:
    settings = lesson.settings
    stopped, on_plane = settings["steps"] is not None, settings["dimension"] == 2
    color = ORANGE if stopped else BLUE
    curves: list[Curve] = [
        ("bayes", "truth", *BAYES[2:]),
        ("others", "other samples", color, {"lw": 0.8, "alpha": 0.5}),
    ]
    if is_wild(lesson.values) and not on_plane:
        curves.append(("wildest", f"wildest of {settings['draws']}", color, {"ls": ":", "lw": 1.3}))
    if settings["split"] != "errors":
        curves.append(("mean", "mean fit", PURPLE, {"ls": DASHED, "lw": 2}))
    elif settings["family"] != "knn":
        curves.append(("best", "best in class", PURPLE, {"ls": DASHED}))
    if stopped:
        curves.append(("exact", "exact fit", BLUE, {"lw": 1.2}))
    curves.append(("found", "stopped fit" if stopped else "this fit", color, {"lw": 2.4}))
    unnamed = [(name, "", hue, look) for name, _, hue, look in curves]
    title = "The fit to this sample, and to others"
    legend = partial(key, curves=curves[::-1] if on_plane else [_SAMPLE, *curves[::-1]])
    if not on_plane:
        panel = lesson_world.fits(lesson, title, unnamed[:1])
        fits = partial(_trace, lesson=lesson, curves=curves[1:])
        return enlarged(panel, fits, legend, width=580, margins=(panel.frame.margins[0], 122))
    panel = lesson_world.fits(lesson, title, unnamed)
    grid, found = (np.asarray(lesson.curves[name]) for name in ("grid", "found"))
    tint = partial(shade, grid=grid, chances=found, color=color)
    label = "shaded: where this fit predicts class 1"
    return enlarged(panel, legend, tint, width=500, margins=(30, 122), label=label)


def _trace(ax: Axes, lesson: Lesson, curves: list[Curve]) -> None:
    """Draw each kind of curve as one broken line, which is quicker than a line for each fit."""
    grid, (low, high) = np.append(lesson.curves["grid"], np.nan), ax.get_ylim()
    reach = 3 * (high - low)
    for name, _, color, look in curves:
        fits = np.reshape(lesson.curves[name], (-1, len(grid) - 1)).clip(low - reach, high + reach)
        ends = np.full((len(fits), 1), np.nan)
        line(ax, np.tile(grid, len(fits)), np.hstack([fits, ends]).ravel(), color, **look)


def _zones(ax: Axes, lesson: Lesson) -> None:
    settings, rows = lesson.settings, lesson.to_rows()
    low, high = ax.get_xlim()
    shown = [row for row in rows if low <= row[settings["against"]] <= high]
    if len(shown) > 2:
        x = [row[settings["against"]] for row in shown]
        name_zones(ax, x, [regime(row, settings, rows) for row in shown])


def _trend(lesson: Lesson, panel: Panel) -> str:
    against, rows = lesson.settings["against"], lesson.to_rows()
    points = {row[against]: row["risk"] for row in (rows[0], rows[-1])}
    lowest = min(rows, key=lambda row: row["risk"])
    ends = " and ".join(f"{risk:.3g} at {at:g}" for at, risk in points.items())
    return f"{panel.frame.title}: {ends}, and lowest at {lowest[against]:g}, {lowest['risk']:.3g}."


def of_lesson(report: Report, meanings: Mapping[str, str]) -> Scene:
    """Return the scene of a lesson that has no terms to add up, its main panel first."""
    assert report.lesson is not None
    said, (*others, main) = caption(report), panels(report.lesson)
    drawn = [
        enlarged(main, width=560 if others else 720, margins=(main.frame.margins[0], 100)),
        *map(enlarged, others),
    ]
    described = [f"{panel.frame.title}. {said.sentence}" for panel in drawn]
    return Scene(drawn, described, said, meanings=meanings)


def of_model(report: Report) -> Scene:
    """Return the scene of the user's own model."""
    lesson = report.lesson
    assert lesson is not None
    said, (curve, *_, along) = caption(report), panels(lesson)
    drawn = [enlarged(along, width=520), enlarged(curve, width=460)]
    scene = Scene(drawn, [f"{panel.frame.title}. {said.sentence}" for panel in drawn], said)
    if not lesson.values:
        return scene
    meanings = (
        _MEANINGS | _MEANINGS_BY_FAMILY["knn"] | {"optimization": "what longer training saves"}
    )
    terms = [Summand(name, c, lesson.values[name], meanings[name]) for name, c in TERMS.items()]
    meaning = f"the estimated {metric_name(lesson.settings['metric'])} on new rows"
    return replace(scene, terms=Sum(_netted(terms), "risk", meaning, along.frame.y.high))
