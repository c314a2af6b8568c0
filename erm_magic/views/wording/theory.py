"""A bound from theory, beside its other forms."""

from erm_magic.core.results.bounds import Theory
from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Fold, Line, Row, Table, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest, up
from erm_magic.views.plots.theory import NAMES, draw


def word(report: Report) -> Wording:
    """Tabulate and plot the bounds, and say what follows from them."""
    theory, evaluation = report.theory, report.evaluations[0]
    assert theory is not None
    places = decimals(min(abs(f.value - evaluation.value) for f in theory.formulas)) + 1
    rows = tuple(
        Row(
            (NAMES[f.name], up(f.value, places), up(f.value - evaluation.value, places)),
            strong=f.chosen,
        )
        for f in theory.formulas
    )
    blocks: list[Block] = [Table(("bound", "at most", "slack"), rows)]
    details = [Line("Each bound holds by itself. Taking the least of them afterwards does not.")]
    plot = picture(lambda ax: draw(report, ax), "Each bound by rows", size=(600, 230))
    if theory.excess_risk is None or theory.deviation is None:
        return Wording(
            [*_holdout(theory), Fold("Other bounds, and more rows", (*blocks, plot))], details
        )
    slack = f" plus its slack of {nearest(theory.optimization)}" if theory.optimization else ""
    excess = (
        f"The empirical risk minimizer is within {up(theory.excess_risk, places)} of the best "
        f"of its class: twice the uniform deviation Δ ≤ {up(theory.deviation, places)}{slack}."
    )
    if theory.excess_risk < 2 * theory.deviation:
        excess = "These rows are too few to bound the excess risk of the empirical risk minimizer."
    if evaluation.candidates > 1 or "vapnik-chervonenkis" in (f.name for f in theory.formulas):
        blocks.append(Line(excess))
        details.append(Line("Δ is two-sided, so it exceeds the slack of a one-sided bound."))
    return Wording([*blocks, plot], details)


def _holdout(theory: Theory) -> list[Block]:
    if theory.holdout_rows is None or theory.holdout_errors is None:
        return []
    share = 100 * theory.holdout_errors // theory.holdout_rows
    return [
        Line(
            f"Holding out a fifth ({count(theory.holdout_rows, 'row')}) would be tighter, unless "
            f"the model got more than {theory.holdout_errors:,} of them ({share}%) wrong."
        )
    ]
