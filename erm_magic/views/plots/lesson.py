"""The picture of each lesson, as panels whose last one is the main one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from erm_magic.core.results.lesson import Lesson
from erm_magic.core.results.report import Report
from erm_magic.core.theory.finite import as_printed
from erm_magic.views.palette import BLUE, GREEN, GREY, INK, SERIES, VERMILION
from erm_magic.views.panels import (
    DASHED,
    Frame,
    Panel,
    Scale,
    around,
    band,
    dots,
    line,
    name_ends,
    tick,
    write,
)
from erm_magic.views.plots import lesson_model, lesson_world

Series = tuple[str, Sequence[Any], str, dict[str, Any]]
_DOTTED: dict[str, Any] = {"marker": "o", "ms": 4.5, "mew": 0}
_LEVEL: dict[str, Any] = {"ls": DASHED, "lw": 1.3}
_WIDE = 520
# As in the decomposition. What is no term of it gets a colour that it does not use.
TEST, TRAIN = GREEN, VERMILION
VIOLET, OLIVE, CRIMSON = "#8f72e0", "#96902c", "#e5486d"


def panels(lesson: Lesson) -> list[Panel]:
    """Return the lesson's panels."""
    return _PICTURES[lesson.topic](lesson)


def draw(report: Report, ax: Axes) -> None:
    """Draw the lesson's main panel."""
    assert report.lesson is not None
    panels(report.lesson)[-1].draw(ax)


def _lines(
    frame: Frame,
    x: Sequence[Any],
    series: Sequence[Series],
    beneath: Callable[[Axes], None] = lambda ax: None,
) -> Panel:
    """Return curves over shared positions, each named at its end."""

    def marks(ax: Axes) -> None:
        beneath(ax)
        for _, y, color, look in series:
            line(ax, x, y, color, **look)
        name_ends(ax, [(name, y[-1], color) for name, y, color, _ in series if name])

    return Panel(frame, marks)


def _train_and_test(
    lesson: Lesson, label: str, x: Sequence[Any], scale: Scale, *more: Series, test: str = "test"
) -> Panel:
    table, floor = lesson.table, lesson.settings["noise"] ** 2
    series: list[Series] = [
        *([("Bayes", [floor] * len(x), GREY, _LEVEL)] if floor else []),
        *more,
        ("training", table["train"], TRAIN, _DOTTED),
        (test, table["test"], TEST, _DOTTED),
    ]
    y = around(np.concatenate([values for _, values, _, _ in series]), log=True)
    return _lines(Frame("Squared error", label, scale, y, _WIDE, (46, 100)), x, series)


def _degree_gap(lesson: Lesson) -> list[Panel]:
    x = lesson.table["degree"]
    naive: Series = ("test, by polyfit", lesson.table["polyfit_test"], VIOLET, _DOTTED | _LEVEL)
    return [_train_and_test(lesson, "degree", x, around(x), naive)]


def _learning_curve(lesson: Lesson) -> list[Panel]:
    x = lesson.table["n"]
    return [_train_and_test(lesson, "sample size", x, around(x, log=True), test="median test")]


def _ridge_path(lesson: Lesson) -> list[Panel]:
    # No penalty has no logarithm: it stands a little to the left of the smallest.
    penalties = lesson.table["penalty"]
    least = min(filter(None, penalties), default=1.0)
    x = [penalty or least / 1e3 for penalty in penalties]
    ticks = tuple(zip(x, map(tick, penalties), strict=True))[:: 1 + len(x) // 7]
    ends = around(x, log=True)
    scale = Scale(ends.low, ends.high, True, ticks)
    norms = Frame(
        "Size of the weights",
        "penalty",
        scale,
        around(lesson.table["norm"], log=True),
        400,
        (46, 36),
    )
    return [
        _lines(norms, x, [("|w|", lesson.table["norm"], OLIVE, _DOTTED)]),
        _train_and_test(lesson, "penalty", x, scale),
    ]


def _double_descent(lesson: Lesson) -> list[Panel]:
    table, n = lesson.table, lesson.settings["n"]
    x = table["width"]
    scale = Scale(min(x[0], 1), max(x[-1], 1000), log=True)

    def threshold(ax: Axes) -> None:
        line(ax, [n, n], [0.01, 100], INK, lw=0.9)
        write(ax, 0.93 * n, 50, "p = n", ha="right")

    frame = Frame("Squared error", "features, p", scale, Scale(0.01, 100, True), _WIDE, (46, 100))
    train = np.maximum(table["train"], 1e-3).tolist()
    series = [("training", train, TRAIN, _DOTTED), ("median risk", table["test"], TEST, _DOTTED)]
    return [_lines(frame, x, series, threshold)]


def _best_of(lesson: Lesson) -> list[Panel]:
    table, accuracy = lesson.table, lesson.settings["accuracy"]
    x = table["n_models"]
    series: list[Series] = [
        ("true accuracy", [accuracy] * len(x), TEST, _LEVEL),
        ("exact mean", table["exact"], VIOLET, {}),
        ("simulated", table["simulated"], OLIVE, _DOTTED | {"ls": ""}),
    ]
    y = Scale(max(0, accuracy - 0.13), min(1, max(accuracy + 0.28, *table["high"])))
    title = "Best validation accuracy, and its middle 90%"
    frame = Frame(title, "models tried", around(x, log=True), y, _WIDE, (46, 100))
    return [
        _lines(
            frame,
            x,
            series,
            lambda ax: band(ax, x, table["low"], table["high"], VIOLET, alpha=0.15),
        )
    ]


def _finite_class(lesson: Lesson) -> list[Panel]:
    table = lesson.table

    def pair(title: str, y: Scale, bound: str, seen: str) -> Panel:
        series: list[Series] = []
        for kind, color in (("uniform", VIOLET), ("realizable", OLIVE)):
            series.append((kind, table[f"{kind}_{bound}"], color, {}))
            series.append(("", table[f"{kind}_{seen}"], color, _DOTTED | {"ls": ":", "lw": 1}))
        label = "sample size (lines: bounds; dots: simulated)"
        return _lines(
            Frame(title, label, around(table["n"], log=True), y, 420, (48, 76)), table["n"], series
        )

    return [
        pair(
            f"The ε exceeded with chance {lesson.settings['delta']:g}",
            Scale(1e-3, 1.5, True),
            "slack",
            "seen",
        ),
        pair("Share of samples that mislead", Scale(-0.04, 1.04), "bound", "share"),
    ]


def _empirical_risk(lesson: Lesson) -> list[Panel]:
    x, mean = lesson.table["n"], np.array(lesson.table["empirical_risk"])
    error = np.array([error or 0 for error in lesson.table["standard_error"]])
    title = "Mean loss so far, and one standard error"
    y = around([mean - error, mean + error])
    frame = Frame(title, "rows", around(x, log=True), y, _WIDE, (46, 100))
    series: list[Series] = [("empirical risk", mean.tolist(), TRAIN, _DOTTED | {"ms": 3})]
    return [
        _lines(
            frame, x, series, lambda ax: band(ax, x, mean - error, mean + error, TRAIN, alpha=0.15)
        )
    ]


def _bars(title: str, bars: Sequence[tuple[str, float, str]], x: Scale) -> Panel:
    rows = Scale(len(bars) - 0.4, -0.6, ticks=tuple(enumerate(name for name, _, _ in bars)))

    def marks(ax: Axes) -> None:
        for row, (_, value, color) in enumerate(bars):
            band(ax, [0, value], row - 0.3, row + 0.3, color)
            write(ax, max(value, 0), row, f" {value:.5g}", color)
        line(ax, [0, 0], [rows.low, rows.high], INK, lw=0.9, clip_on=False)

    return Panel(Frame(title, "", x, rows, _WIDE, (150, 50), bare=True), marks)


def _random_labels(lesson: Lesson) -> list[Panel]:
    bars = [
        (f"{row['labels']} labels, {name}", round(row[key], 3), color)
        for row in lesson.to_rows()
        for key, name, color in (("train", "training", TRAIN), ("test", "test", TEST))
    ]
    return [_bars("Accuracy", bars, Scale(0, 1, ticks=()))]


def _basic_inequality(lesson: Lesson) -> list[Panel]:
    values = as_printed(lesson.values)
    bars = [
        ("empirical excess", values["empirical_excess"], TRAIN),
        ("+ discrepancy", values["discrepancy"], BLUE),
        ("= excess risk", values["excess_risk"], TEST),
        ("≤ pairwise supremum", values["pairwise_supremum"], VIOLET),
        ("≤ 2Δ", values["two_delta"], OLIVE),
    ]
    title = "Means over all samples" if lesson.settings["all_samples"] else "On this sample"
    reach = np.ptp(lesson.curves["losses"]) or 1.0
    ends = [value for _, value, _ in bars]
    return [_bars(title, bars, Scale(min(-reach / 4, *ends), max(reach, *ends), ticks=()))]


def _no_free_lunch(lesson: Lesson) -> list[Panel]:
    names = lesson.table["learner"]
    counts = np.reshape(lesson.curves["counts"], (len(names), -1))
    scores, width = np.arange(counts.shape[1]), 0.8 / len(names)
    colors = [SERIES[i % len(SERIES)] for i in range(len(names))]

    def marks(ax: Axes) -> None:
        for i, (row, color) in enumerate(zip(counts, colors, strict=True)):
            for left, count in zip(scores - 0.4 + i * width, row, strict=True):
                band(ax, [left, left + 0.92 * width], 0, count, color)
        heights = counts.max() * (1 - np.arange(len(names)) / 100)
        name_ends(ax, [(n[:24], y, c) for n, y, c in zip(names, heights, colors, strict=True)])

    x = Scale(-0.6, len(scores) - 0.4, ticks=tuple((k, str(k)) for k in scores.tolist()))
    y = Scale(0, 1.08 * counts.max())
    return [
        Panel(Frame("Labelings", "unseen inputs predicted rightly", x, y, _WIDE, (46, 150)), marks)
    ]


def _likelihood_and_prior(lesson: Lesson) -> list[Panel]:
    methods = list(zip(lesson.table["method"], (BLUE, VIOLET, OLIVE, CRIMSON), strict=True))
    terms = np.arange(lesson.settings["degree"] + 1)

    def weights(ax: Axes) -> None:
        for i, (method, color) in enumerate(methods):
            w = np.array(lesson.curves[f"{method} weights"])
            size, at = np.clip(np.abs(w), 0.001, 900), terms + 0.16 * (i - 1.5)
            for kept, marker in ((size < 900, "o"), (size == 900, "^")):
                dots(ax, at[kept], size[kept], color, marker=marker, clip_on=False)

    y = Scale(6e-4, 1e3, True, ((0.001, "≈ 0"), (0.1, "0.1"), (10, "10"), (1000, "1000")))
    frame = Frame("Size of each weight", "power of x", around(terms), y, 330, (46, 16))
    curves = [lesson_world.BAYES, *((method, method, color, {}) for method, color in methods)]
    return [Panel(frame, weights), lesson_world.fits(lesson, "Fits to one sample", curves)]


_PICTURES: dict[str, Callable[[Lesson], list[Panel]]] = {
    "decompose": lesson_world.panels,
    "own_model": lesson_model.panels,
    "empirical_risk": _empirical_risk,
    "degree_gap": _degree_gap,
    "learning_curve": _learning_curve,
    "ridge_path": _ridge_path,
    "random_labels": _random_labels,
    "no_free_lunch": _no_free_lunch,
    "best_of": _best_of,
    "finite_class": _finite_class,
    "basic_inequality": _basic_inequality,
    "likelihood_and_prior": _likelihood_and_prior,
    "double_descent": _double_descent,
}
