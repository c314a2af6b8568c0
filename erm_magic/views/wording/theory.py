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
    table = Table(("bound", "true risk at most", "slack above the observed"), rows)
    details = [Line("Each bound holds by itself. Taking the least of them afterwards does not.")]
    plot = picture(lambda ax: draw(report, ax), "Each bound by rows", size=(600, 230))
    if theory.excess_risk is None or theory.deviation is None:
        return Wording([*_holdout(theory), Fold("other bounds", (table, plot))], details)
    blocks: list[Block] = [table, plot]
    if evaluation.bound and evaluation.bound.vacuous:
        blocks.append(Line("Get more rows or use a smaller class, or else score held-out rows."))
    elif theory.excess_risk < 2 * theory.deviation:
        blocks.append(Line("These rows are too few to say how near the best model a fit comes."))
    elif evaluation.candidates > 1 or "vapnik-chervonenkis" in (f.name for f in theory.formulas):
        slack = f" plus the slack of {nearest(theory.optimization)}" if theory.optimization else ""
        excess = (
            "Picking the model that does best on these rows costs at most "
            f"{up(theory.excess_risk, places)} in true risk, against the best of the class."
        )
        why = (
            "That excess risk of the empirical risk minimizer is twice the uniform deviation "
            f"Δ ≤ {up(theory.deviation, places)}{slack}. Δ is two-sided, so it exceeds the slack "
            "of a one-sided bound."
        )
        blocks.append(Line(excess))
        details.append(Line(why))
    return Wording(blocks, details)


def _holdout(theory: Theory) -> list[Block]:
    if theory.holdout_rows is None or theory.holdout_errors is None:
        return []
    share = 100 * theory.holdout_errors // theory.holdout_rows
    return [
        Line(
            f"For a tighter bound, hold out a fifth ({count(theory.holdout_rows, 'row')}). That "
            f"wins unless over {theory.holdout_errors:,} of them ({share}%) come out wrong."
        )
    ]
