"""What picking the best of several candidates does to its score."""

from erm_magic.core.results.bounds import Selection
from erm_magic.core.results.evaluation import Bound, Evaluation
from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Line, Row, Table, Wording
from erm_magic.views.numbers import count, decimals, nearest
from erm_magic.views.phrases import bound_of, guarantee_of, metric_name

_MOST_SHOWN = 5


def word(report: Report) -> Wording:
    """Give a search's inflation and leading settings, or a list's tighter bound."""
    selection = report.selection
    assert selection is not None
    winner = min(report.evaluations, key=lambda e: (e.kind != "search", e.standing != "best"))
    if winner.interval is None:
        return Wording(())
    places = decimals(winner.interval.high - winner.interval.low)
    if selection.settings:
        return _search(selection, winner, places)
    if selection.max_t is None or winner.bound is None:
        return Wording(())
    text = (
        f"The winner's true {metric_name(selection.metric)} is "
        f"{_claim(winner.bound, places, guarantee_of(winner))}, or "
        f"{_claim(selection.max_t, places)} allowing for how alike the candidates are."
    )
    note = "Max-T takes the candidates' errors as Gaussian, with the correlations on these rows."
    return Wording([Line(text, quiet=True)], [Line(note)])


def _claim(bound: Bound, places: int, label: str | None = None) -> str:
    return f"{bound_of(bound, places)} ({label or bound.guarantee})"


def _luck(selection: Selection, places: int) -> str:
    """Say what picking the winner adds to its score, and how many rivals tie with it."""
    others, tied = selection.candidates - 1, selection.tied
    if selection.inflation is None:
        rivals = f"{tied:,} of the {count(others, 'other setting')}"
        return f"By these scores alone, {rivals} cannot be told from the winner."
    luck = f"inflates best_score_ by roughly {nearest(selection.inflation, places)}"
    if selection.inflation < 10.0**-places:
        luck = "hardly inflates best_score_"
    ties = f"{tied:,} of the {count(others, 'other setting')} cannot be told from the winner."
    if not tied:
        ties = "No other setting ties with the winner."
    elif tied == others:
        ties = "These folds cannot tell the winner from any other setting."
    return f"Picking the best {luck}. {ties}"


def _search(selection: Selection, winner: Evaluation, places: int) -> Wording:
    blocks: list[Block] = []
    details = [Line("Only held-out rows can bound the refitted best_estimator_.")]
    if len(selection.settings) > 1:
        blocks.append(Line(_luck(selection, places + 1)))
        rows = tuple(
            Row((s.label, nearest(s.value, places + 1), s.standing), strong=not i)
            for i, s in enumerate(selection.settings[:_MOST_SHOWN])
        )
        blocks.append(Table(("leading settings", metric_name(selection.metric), ""), rows))
    if len(selection.settings) > 1 and selection.inflation is not None:
        details.append(
            Line("The winner's luck is simulated from how the settings vary over the folds.")
        )
    if (bound := selection.fold_bound) and not bound.vacuous:
        metric = metric_name(winner.metric)
        claim = f"The winner's fold models have a mean true {metric} of {_claim(bound, places)}."
        proof = "The proof needs a fixed grid, unweighted rows and folds that ignore the labels."
        details.insert(0, Line(f"{claim} {proof} --method kl gives its interval."))
    return Wording(blocks, details)
