"""Bounds against the number of rows."""

from typing import TYPE_CHECKING

from erm_magic.core.results.report import Report
from erm_magic.views.figure import style
from erm_magic.views.palette import INK, SERIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAMES = {
    "clopper-pearson": "exact binomial",
    "kl": "KL",
    "hoeffding": "Hoeffding (textbook)",
    "realizable": "realizable (textbook)",
    "hypergeometric": "hypergeometric",
    "vapnik-chervonenkis": "VC (textbook)",
    "rademacher": "Rademacher",
    "out-of-bag": "out-of-bag",
    "pac-bayes-first-order": "PAC-Bayes, first-order",
    "pac-bayes-tandem": "PAC-Bayes, tandem",
}


def draw(report: Report, ax: "Axes") -> None:
    """Plot each bound as rows are added at the same empirical risk."""
    theory, evaluation = report.theory, report.evaluations[0]
    assert theory is not None
    for formula, colour in zip(theory.formulas, SERIES, strict=False):
        width, dashes = (2.2, "-") if formula.chosen else (1.3, "--")
        ax.plot(
            theory.sizes, formula.curve, dashes, color=colour, lw=width, label=NAMES[formula.name]
        )
        ax.plot(evaluation.n, formula.value, "o", color=colour, markersize=4.5)
    ax.axhline(evaluation.value, color=INK, linewidth=1, linestyle=":", label="empirical risk")
    ax.set(xscale="log", xlabel="rows, at the same empirical risk", ylabel="bound on the true risk")
    ax.legend(frameon=False, labelcolor=INK, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    style(ax)
