"""Variance, and the noise and bias that cannot be told apart."""

from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.card import Block, Headline, Line, Row, Table, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest
from erm_magic.views.plots.bias_variance import draw, rest_name

# A smaller share of the risk is not worth an ensemble.
_WORTH_REDUCING = 0.1
_SQUARED = "Variance is the mean squared distance of a refit's prediction from the refits' mean."
_FORMS = {
    "mse": _SQUARED,
    "brier": _SQUARED,
    "log_loss": "Variance is the mean divergence of a refit from the refits' geometric mean.",
    "error_rate": "Variance is half the chance that two refits disagree (Kohavi and Wolpert).",
}
_SCHEMES = {
    "halves": "Refits are compared in pairs that share no row. So the figures hold for half of the "
    "training rows; with all of them the variance is usually lower.",
    "bootstrap": "Bootstrap samples repeat rows. That understates the variance of nearest "
    "neighbours, and overstates it where features are many; scheme='halves' does neither.",
}


def _advice(share: float) -> str:
    if share < _WORTH_REDUCING:
        return "Averaging models or adding rows can gain little. Try better features or models."
    return "More rows, more regularization or an average of several fits can reduce that share."


def word(report: Report) -> Wording:
    """Word the two terms."""
    found = report.bias_variance
    assert found is not None
    if found.scheme is None or report.lesson is not None:
        return Wording(())
    places = decimals(4 * found.errors["risk"] or found.risk)
    names = {"variance": "variance", "rest": rest_name(found), "risk": metric_name(found.metric)}
    rows = [
        Row(
            (name, nearest(getattr(found, term), places), nearest(found.errors[term], places)),
            strong=term == "risk",
        )
        for term, name in names.items()
    ]
    source = "disjoint halves" if found.scheme == "halves" else "bootstrap samples"
    share = f"{found.variance / found.risk:.0%}" if found.risk else "None"
    blocks: list[Block] = [
        Title(
            found.model, f"{count(found.rounds, 'refit')} on {source} of {count(found.size, 'row')}"
        ),
        Headline(
            share,
            f"of the {metric_name(found.metric)} is variance; the rest is noise and bias together.",
        ),
        picture(
            lambda ax: draw(report, ax),
            f"{metric_name(found.metric)} as two terms",
            size=(600, 110),
        ),
        Table(("", "estimate", "standard error"), tuple(rows)),
        Line(_advice(found.variance / found.risk if found.risk else 0)),
    ]
    errors = (
        f"Standard errors allow for the choice of the {count(found.n_test, 'test row')}, not of "
        "the training rows. With one label per row, noise cannot be separated from bias."
    )
    return Wording(blocks, [Line(_FORMS[found.metric]), Line(_SCHEMES[found.scheme]), Line(errors)])
