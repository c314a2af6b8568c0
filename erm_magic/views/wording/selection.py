"""What picking the best of several candidates does to its score."""

from erm_magic.core.results.bounds import Selection
from erm_magic.core.results.evaluation import Bound, Evaluation
from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Line, Row, Table, Wording
from erm_magic.views.numbers import count, decimals, down, nearest, up
from erm_magic.views.phrases import metric_name

_MOST_SHOWN = 5
_STANDINGS = {"best": "best", "tied": "tied", "worse": "worse"}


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
        f"The winner's true {metric_name(selection.metric)} is {_claim(winner.bound, places)}, or "
        f"{_claim(selection.max_t, places)} allowing for how alike the candidates are."
    )
    note = "Max-T takes the candidates' errors as Gaussian, with the correlations on these rows."
    return Wording([Line(text, quiet=True)], [Line(note)])


def _claim(bound: Bound, places: int) -> str:
    if bound.side == "lower":
        return f"at least {down(bound.value, places)} ({bound.guarantee})"
    return f"at most {up(bound.value, places)} ({bound.guarantee})"


def _search(selection: Selection, winner: Evaluation, places: int) -> Wording:
    blocks: list[Block] = []
    details = [Line("Only held-out rows can bound the refitted best_estimator_.")]
    if len(selection.settings) > 1:
        assert selection.inflation is not None
        others = count(selection.candidates - 1, "other setting")
        blocks.append(
            Line(
                f"Picking the best inflates best_score_ by roughly "
                f"{nearest(selection.inflation, places + 1)}. "
                f"{selection.tied:,} of the {others} cannot be told from the winner."
            )
        )
        rows = tuple(
            Row((s.label, nearest(s.value, places + 1), _STANDINGS[s.standing]), strong=not i)
            for i, s in enumerate(selection.settings[:_MOST_SHOWN])
        )
        blocks.append(Table(("leading settings", metric_name(selection.metric), ""), rows))
        details.append(
            Line("The winner's luck is simulated from how the settings vary over the folds.")
        )
    if (bound := selection.fold_bound) and not bound.vacuous:
        metric = metric_name(winner.metric)
        claim = f"The winner's fold models have a mean true {metric} of {_claim(bound, places)}."
        proof = "The proof needs a fixed grid, unweighted rows and folds that ignore the labels."
        details.insert(0, Line(f"{claim} {proof}"))
    return Wording(blocks, details)
