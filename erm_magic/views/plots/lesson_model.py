"""The user's model in three panels: its learning curve, the terms, and the terms along a range."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from erm_magic.core.results.lesson import Lesson
from erm_magic.views.palette import GREY, INK, TERMS, VERMILION
from erm_magic.views.panels import DASHED, Frame, Panel, Scale, band, line, name_ends, write
from erm_magic.views.plots.stack import RISK, Term, pin, stack, waterfall


def panels(lesson: Lesson) -> list[Panel]:
    """Return the three panels, the main one last."""
    settings, rows = lesson.settings, lesson.settings["rows"]
    usual, highest, _ = lesson.curves["scale"]
    y = Scale(0, float(f"{max(1.5 * usual, 1.15 * highest):.2g}") or 0.1)
    # The learning curve starts far above the risk at n rows, and is shown whole.
    tallest = max(lesson.curves.get("own_risk", ()), default=0)
    whole = Scale(0, float(f"{max(1.5 * usual, 1.15 * highest, 1.1 * tallest):.2g}") or 0.1)
    ticks = ((rows / 4, "n/4"), (rows, "n"), (4 * rows, "4n"), (16 * rows, "16n"))
    sizes = Scale(min(rows / 10, lesson.curves["scale"][2]), 16 * rows, True, ticks)
    label = f"training rows (n = {rows:,})"
    single = len(settings["names"]) == 1
    terms = [
        Term(
            name,
            color,
            lesson.values.get(name, np.nan),
            lesson.curves.get(f"path_{name}", ()) if single else lesson.table.get(name, ()),
        )
        for name, color in TERMS.items()
    ]
    return [
        Panel(
            Frame("Learning curve", label, sizes, whole, 330, (48, 62)),
            lambda ax: _curve(ax, lesson),
        ),
        waterfall(terms, lesson.values.get("risk", np.nan), "Estimated risk"),
        _along(lesson, terms, Frame("Risk against rows", label, sizes, y) if single else None, y),
    ]


def _yours(ax: Axes, x: float, lesson: Lesson) -> None:
    if (risk := lesson.settings["own_risk"]) is not None:
        pin(ax, x, risk, INK, marker="D", ms=10, mfc="none", mec=INK, mew=1.4)
        top = ax.get_ylim()[1]
        # Beside the line that marks the slider, on the side with room.
        text, side = ("yours ", "right") if x >= ax.get_xlim()[1] else (" yours", "left")
        write(ax, x, min(risk + 0.09 * top, 0.9 * top), text, ha=side)


def _curve(ax: Axes, lesson: Lesson) -> None:
    curves: dict[str, Any] = {name: np.array(curve) for name, curve in lesson.curves.items()}
    if "own_n" in curves:
        line(ax, curves["own_n"], curves["own_risk"], GREY, lw=1)
    _yours(ax, lesson.settings["rows"], lesson)
    if "train" in curves:
        line(ax, curves["sizes"], curves["train"], VERMILION, ls=DASHED, lw=1.3, zorder=3)
    if "path_n" not in curves:
        if "test" in curves:
            line(ax, curves["sizes"], curves["test"], RISK, marker="o", ms=4)
            name_ends(
                ax,
                [
                    ("held out", curves["test"][-1], RISK),
                    ("training", curves["train"][-1], VERMILION),
                ],
            )
        return
    n, risk, seen = curves["path_n"], curves["path_risk"], int(curves["path_measured"].sum())
    band(ax, n, curves["path_low"], curves["path_high"], RISK, alpha=0.15)
    line(ax, n[:seen], risk[:seen], RISK, lw=2)
    line(ax, n[seen - 1 :], risk[seen - 1 :], RISK, lw=2, ls=(0, (1, 1.2)))
    name_ends(ax, [("forecast", risk[-1], RISK), ("training", curves["train"][-1], VERMILION)])
    if lesson.values:
        pin(ax, lesson.settings["n"], lesson.values["risk"], RISK)


def _along(lesson: Lesson, terms: list[Term], by_rows: Frame | None, y: Scale) -> Panel:
    settings, names = lesson.settings, lesson.settings["names"]
    if by_rows:
        frame, x = by_rows, lesson.curves.get("path_n", ())
        at, own = settings["n"], settings["rows"]
    else:
        step = 1 + len(names) * (1 + max(map(len, names))) // 42
        param, ticks = settings["param"].rpartition("__")[2], tuple(enumerate(names))[::step]
        frame = Frame(f"Risk against {param}", param, Scale(0, len(names) - 1, ticks=ticks), y)
        x, at, own = lesson.table.get("place", ()), settings["place"], settings["own"]

    if len(x) == 1:
        x = (x[0] - 0.25, x[0] + 0.25)
        terms = [replace(term, along=[*term.along] * 2) for term in terms]

    def marks(ax: Axes) -> None:
        if x:
            name_ends(ax, stack(ax, x, terms, at=at if lesson.values else None))
        _yours(ax, own, lesson)

    return Panel(frame, marks)
