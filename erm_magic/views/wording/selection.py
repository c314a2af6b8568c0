"""What picking the best of several candidates does to its score."""

from erm_magic.core.results.bounds import Selection
from erm_magic.core.results.evaluation import Bound, Evaluation
from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Fold, Line, Row, Table, Wording
from erm_magic.views.names import differing
from erm_magic.views.numbers import count, decimals, nearest
from erm_magic.views.phrases import bound_of, guarantee_of, label_of, metric_name

_MOST_SHOWN, _MOST_FOLDED = 5, 20


def word(report: Report) -> Wording:
    """Give a search's inflation and leading settings, or a list's tighter bound."""
    selection = report.selection
    assert selection is not None
    winner = min(report.evaluations, key=lambda e: (e.kind != "search", e.standing != "best"))
    if winner.interval is None:
        return Wording(())
    places = decimals(winner.interval.high - winner.interval.low)
    if selection.settings:
        return _search(selection, winner, places, brief=report.brief)
    if selection.max_t is None or winner.bound is None:
        return Wording(())
    text = (
        f"The winner's true {metric_name(selection.metric)} is "
        f"{_claim(winner.bound, places, guarantee_of(winner))}, or "
        f"{_claim(selection.max_t, places)} allowing for how alike the candidates are."
    )
    note = "Max-T takes the candidates' errors as Gaussian, with the correlations on these rows."
    return Wording((), [Line(text), Line(note)])


def _claim(bound: Bound, places: int, label: str | None = None) -> str:
    return f"{bound_of(bound, places)} ({label or label_of(bound.guarantee)})"


def _verdict(selection: Selection, best: str) -> str:
    """Say whether the winning setting is really better than the others."""
    if not selection.tied:
        return f"Best: {best}, clearly ahead of the other settings."
    if selection.tied == len(selection.settings) - 1:
        return f"Best: {best}. Any other setting may be as good, so tuning gained little."
    return f"Best: {best}, but {count(selection.tied, 'other setting')} may be as good."


def _luck(inflation: float, places: int) -> str:
    luck = f"inflates best_score_ by roughly {nearest(inflation, places)}"
    return (
        f"Picking the best {'hardly inflates best_score_' if inflation < 10.0**-places else luck}, "
        "which is simulated from how the settings vary over the folds."
    )


def _search(selection: Selection, winner: Evaluation, places: int, *, brief: bool) -> Wording:
    blocks: list[Block] = []
    details = [Line("Only held-out rows can bound the refitted best_estimator_.")]
    if len(settings := selection.settings) > 1:
        labels = differing([setting.label for setting in settings])
        rows = tuple(
            Row((label, nearest(s.value, places + 1), s.standing), strong=s.standing == "best")
            for label, s in zip(labels, settings[:_MOST_FOLDED], strict=False)
        )
        header = "leading settings", metric_name(selection.metric), ""
        shown = 0 if brief else _MOST_SHOWN
        blocks += [Table(header, rows[:shown])] * (not brief)
        blocks.append(Line(_verdict(selection, labels[0])))
        blocks += [Fold("settings", (Table(header, rows[shown:]),))] * bool(rows[shown:])
        if selection.inflation is not None:
            details.append(Line(_luck(selection.inflation, places + 1)))
    if (bound := selection.fold_bound) and not bound.vacuous:
        metric = metric_name(winner.metric)
        claim = f"The winner's fold models have a mean true {metric} of {_claim(bound, places)}."
        proof = "The proof needs a fixed grid, unweighted rows and folds that ignore the labels."
        details.insert(0, Line(f"{claim} {proof} --method kl gives its interval."))
    return Wording(blocks, details)
