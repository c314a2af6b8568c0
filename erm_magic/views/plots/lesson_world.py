"""A known world in three panels: fits over the truth, the terms, and the terms along a range."""

from dataclasses import replace
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from erm_magic.core.results.lesson import Lesson
from erm_magic.views.palette import BLUE, GREY, INK, ORANGE, PURPLE, TERMS, VERMILION
from erm_magic.views.panels import DASHED, Frame, Panel, Scale, dots, line, name_ends, spanning
from erm_magic.views.plots.stack import Term, stack, waterfall

SPLITS = {
    "errors": (
        ("bayes", "Bayes", TERMS["floor"]),
        *((name, name, TERMS[name]) for name in ("approximation", "estimation", "optimization")),
    ),
    "bias-variance": (
        ("bayes", "noise", GREY),
        ("bias_squared", "bias²", PURPLE),
        ("variance", "variance", BLUE),
    ),
}
UNIT = Scale(-1, 1, ticks=((-1, "-1"), (0, "0"), (1, "1")))
# Curves in the order drawn: key, label, colour and look. Widths differ, so none hides another.
Curve = tuple[str, str, str, dict[str, Any]]
BAYES: Curve = ("bayes", "Bayes", GREY, {"lw": 5, "alpha": 0.55})


def panels(lesson: Lesson) -> list[Panel]:
    """Return the three panels, the main one last."""
    settings = lesson.settings
    terms = [
        Term(name, color, lesson.values[key], lesson.table[key])
        for key, name, color in SPLITS[settings["split"]]
    ]
    title = "Fits to one sample" if settings["split"] == "errors" else "Fits to several samples"
    return [
        fits(lesson, title, _curves(lesson)),
        waterfall(terms, lesson.values["risk"], "Mean risk"),
        _along(lesson, terms),
    ]


def _curves(lesson: Lesson) -> list[Curve]:
    settings = lesson.settings
    if settings["split"] != "errors":
        faint = {"lw": 0.9, "alpha": 0.45}
        return [
            BAYES,
            ("others", "single fits", BLUE, faint),
            ("mean", "mean fit", PURPLE, {"lw": 2.2}),
        ]
    minimizes = settings["family"] not in ("tree", "knn")
    curves: list[Curve] = [
        BAYES,
        ("best", "best in class" if minimizes else "endless data", PURPLE, {"ls": DASHED}),
        ("exact", "exact fit" if minimizes else "fit", BLUE, {"lw": 2}),
    ]
    return curves if settings["steps"] is None else [*curves, ("found", "optimizer", ORANGE, {})]


def fits(lesson: Lesson, title: str, curves: list[Curve]) -> Panel:
    """Return predictors over the sample: curves on a line, decision boundaries on the plane."""
    drawn = {name: np.array(curve) for name, curve in lesson.curves.items()}
    grid, x, y = drawn["grid"], drawn["x"], drawn["y"]
    point = {"ms": float(np.clip(30 / len(y) ** 0.5, 2, 4.2)), "zorder": 1.5}

    def on_line(ax: Axes) -> None:
        dots(ax, x, y, INK, alpha=0.75, **point)
        for key, _, color, look in curves:
            for values in drawn[key].reshape(-1, len(grid)):
                line(ax, grid, np.clip(values, low - 9 * air, high + 9 * air), color, **look)
        name_ends(ax, [(label, drawn[key][-1], color) for key, label, color, _ in curves])

    def on_plane(ax: Axes) -> None:
        u, v = x.reshape(-1, 2).T
        dots(ax, u[y > 0], v[y > 0], INK, **point)
        dots(ax, u[y == 0], v[y == 0], INK, mfc="none", mew=0.8, **point)
        for key, _, color, look in curves:
            for values in drawn[key].reshape(-1, len(grid), len(grid)):
                boundary: Any = contour_generator(grid, grid, values).lines(0.5)
                ax.add_artist(LineCollection(boundary, color=color, **{"lw": 1.7} | look))
        names = [(label, 0.4 - 0.01 * i, color) for i, (_, label, color, _) in enumerate(curves)]
        name_ends(ax, [*names, ("● class 1", -0.6, INK), ("○ class 0", -0.7, INK)])

    if len(x) > len(y):
        return Panel(Frame(title, "boundaries on the plane", UNIT, UNIT, 330, (30, 80)), on_plane)
    low, high, air = drawn["bayes"].min(), drawn["bayes"].max(), lesson.settings["unit"]
    scale = Scale(round(low / air - 0.9, 1) * air, round(high / air + 0.9, 1) * air)
    return Panel(Frame(title, "x", UNIT, scale, 330, (30 + 10 * (air != 1), 80)), on_line)


def _along(lesson: Lesson, terms: list[Term]) -> Panel:
    settings, span = lesson.settings, lesson.curves["span"]
    against = settings["against"]
    x, at = lesson.table[against], settings[against]
    name = {"capacity": settings["capacity_name"], "n": "sample size"}.get(against, against)
    log = against != "noise" and name not in ("degree", "depth")
    # Zero steps have no place on a logarithmic axis.
    kept = slice(int(log and not x[0]), None)
    x, at = x[kept], at if at in x[kept] else None
    terms = [replace(term, along=term.along[kept]) for term in terms]
    top = 0.32 * settings["unit"] ** 2 * (2 if settings["family"] == "random features" else 1)
    top = max(top, 1.25 * lesson.values["bayes"])

    def marks(ax: Axes) -> None:
        labels = stack(ax, x, terms, at=at)
        train = lesson.table["empirical_risk"][kept]
        line(ax, x, train, VERMILION, ls=DASHED, lw=1.3)
        name_ends(ax, [("training", min(train[-1], labels[0][1]), VERMILION), *labels])

    scale = spanning(min(span[0], x[0]), max(span[-1], x[-1]), log=log)
    return Panel(Frame(f"Mean risk against {name}", name, scale, Scale(0, top)), marks)
