"""The rows needed for a target."""

from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Headline, Line, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import confidence, count
from erm_magic.views.plots.plan import draw


def word(report: Report) -> Wording:
    """Give the size, what it allows, and the textbook's answer."""
    plan = report.plan
    assert plan is not None
    kind, whose, method = "test", "the true error rate", "the exact binomial bound"
    if plan.n_models > 1:
        kind, whose = (
            "scored",
            f"the true error rate of the best of {count(plan.n_models, 'model')}",
        )
    if plan.vc_dim is not None:
        kind, method = "training", "the hypergeometric bound"
        whose = f"the least true error rate in a class of VC dimension {plan.vc_dim:,}"
    chance = f"{100 * plan.powers[plan.sizes.index(plan.n)] // 1:.0f}%"
    blocks: list[Block] = [
        Title(
            f"To show an error rate of at most {plan.target:g}",
            f"with {confidence(plan.delta)} confidence",
        ),
        Headline(count(plan.n), f"{kind} rows are needed, if {whose} is {plan.risk:g}"),
        Line(
            f"You succeed with at most {count(plan.most_errors, 'error')} on them, and the chance "
            f"of that is {chance}."
        ),
        picture(lambda ax: draw(report, ax), "The chance of success by rows", size=(600, 210)),
        Line(
            f"{plan.textbook}, as in textbooks, would need {count(plan.textbook_n, 'row')}.", True
        ),
    ]
    details = [
        Line(
            f"It uses {method}. The chance of success zigzags as rows are added; from this size "
            f"on it is never below {100 * plan.power:g}%. The textbook's size assumes that the "
            "observed error rate equals the true one."
        ),
        Line(
            "The rows must be independent and drawn like future ones. Fix their number in "
            "advance: adding rows until the bound passes voids it."
        ),
    ]
    return Wording(blocks, details)
