"""Which forms of a network's passes give the numbers that the cell left, and their records."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np

from erm_magic.capture.expressions import COMPARES
from erm_magic.capture.groups import Groups
from erm_magic.capture.networks.forms import Form, forms_of
from erm_magic.capture.networks.learning import rows_of
from erm_magic.capture.networks.passes import PassSite, Turn
from erm_magic.capture.predictions import Derivation, Prediction
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.shown import Shown
from erm_magic.capture.unseen_series import is_series
from erm_magic.core.metrics import Metric, score_losses
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.rows import Rows
from erm_magic.core.records.scores import Holdout, Record, Tally

# The matches of a usual form may be chance this seldom, and those of any other a tenth as often.
_MOST_CHANCE = 0.005
# A share of rows that the source counts must still show two digits.
_COARSEST = 0.2
# A number that the source does not tie to the network needs four digits.
_COARSEST_UNTIED = 2e-4
# A variable with more numbers than this for each turn holds data, and not scores.
_SCORES_PER_TURN = 10
# Forms are first tried on this many turns. This many are kept row by row.
_MOST_PROBES, _MOST_WHOLE = 5, 40


@dataclass(frozen=True)
class _LineNumbers:
    """The numbers that may be one line's: those shown after each turn, and those kept."""

    after: dict[Turn, list[Shown]]
    kept: list[Shown]

    def without(self, claimed: set[Shown]) -> "_LineNumbers":
        if not claimed:
            return self
        after = {turn: [n for n in shown if n not in claimed] for turn, shown in self.after.items()}
        return _LineNumbers(after, [number for number in self.kept if number not in claimed])


def confirm(
    lines: Mapping[PassSite, Sequence[Turn]], numbers: Sequence[Shown], cell: int
) -> tuple[list[tuple[PassSite, Form]], set[Shown]]:
    """Return each form in which the user scored a line's turns, and the numbers that show it."""
    found: dict[tuple[PassSite, Metric], Form] = {}
    claimed: set[Shown] = set()
    settled = _between_batches([turn for turns in lines.values() for turn in turns], numbers)
    evidences = {line: _evidence(line, turns, settled, cell) for line, turns in lines.items()}
    whole = {line: [t for t in turns if t.outputs is not None] for line, turns in lines.items()}
    forms = {line: _forms(lines[line], turns[-1]) for line, turns in whole.items() if turns}
    # Rounding can make two metrics one number, so numbers with all their digits speak first.
    for scoring, exact, usual in product((True, False), repeat=3):
        wanted, taken = {metric for _, metric in found}, set(claimed)
        for line in (line for line in forms if bool(lines[line][-1].rows) == scoring):
            # Two folds may score alike, and both show it. A mean shares no number with another.
            turns, evidence = (
                lines[line],
                evidences[line].without(claimed if line.members else taken),
            )
            for form in forms[line]:
                tried = form.usual == usual and (line, form.metric) not in found
                # The scores of training passes matter only beside those of other rows.
                tried = tried and (scoring or form.metric in wanted)
                if tried and _is_confirmed(form, turns, evidence, exact=exact):
                    found[line, form.metric], shown = form, _claimed(form, turns, evidence)
                    claimed, evidence = claimed | shown, evidence.without(shown)
                    taken |= shown if line.members else set()
    # Beside its accuracy, a line's error rate says nothing more, and is often another share.
    right = {line for line, metric in found if metric.name == "accuracy"}
    kept = [(line, form) for (line, _), form in found.items()]
    return [(at, f) for at, f in kept if at not in right or f.metric.name != "error_rate"], claimed


def _between_batches(turns: Sequence[Turn], numbers: Sequence[Shown]) -> list[Shown]:
    """Leave out the numbers shown straight after a batch in the middle of a training pass.

    A batch's loss lies near the held-out one, so that one of many would match it.
    """
    scored = {turn.ended for turn in turns if turn.rows}
    passes = sorted((turn.began, turn.ended) for turn in turns if not turn.rows)

    def is_of_batch(at: int) -> bool:
        begun = bisect_right(passes, (at, math.inf))
        return bool(begun) and at < passes[begun - 1][1] and at not in scored

    return [number for number in numbers if number.at is None or not is_of_batch(number.at)]


def _forms(turns: Sequence[Turn], last: Turn) -> list[Form]:
    """Return the forms in which every turn is known, since the best may be any of them."""
    gone = [turn for turn in turns if turn.outputs is None and turn.rows]
    return [form for form in forms_of(last) if all(form in turn.values for turn in gone)]


def _is_tied(number: Shown, line: PassSite) -> bool:
    return all(not one.clues.isdisjoint(number.uses) for one in line.members or (line,))


def _evidence(
    line: PassSite, turns: Sequence[Turn], numbers: Sequence[Shown], cell: int
) -> _LineNumbers:
    after: dict[Turn, list[Shown]] = {}
    untied = line.site.cell == cell and not line.members
    ends, kept = [turn.ended for turn in turns], []
    starts = [*(turn.began for turn in turns), math.inf]
    for number in numbers:
        if not (_is_tied(number, line) or (untied and number.resolution <= _COARSEST_UNTIED)):
            continue
        if number.at is None:
            kept += [number] * (number.among <= _SCORES_PER_TURN * (len(turns) + 4))
        # What is shown in the middle of a pass is about its batches.
        elif (count := bisect_right(ends, number.at)) and number.at < starts[count]:
            after.setdefault(turns[count - 1], []).append(number)
    # After the last turn, people also show the best one, or all of them.
    return _LineNumbers(after, kept + (after.get(turns[-1], []) if len(turns) > 1 else []))


def _is_confirmed(
    form: Form, turns: Sequence[Turn], evidence: _LineNumbers, *, exact: bool
) -> bool:
    def chance(turn: Turn, numbers: Sequence[Shown]) -> float:
        numbers = [number for number in numbers if not (exact and number.tolerance)]
        value = form.value(turn) if numbers else math.nan
        return min((_chance(n, value, form) for n in numbers if _shows(n, value, form)), default=1)

    most = _MOST_CHANCE if form.usual else _MOST_CHANCE / 10
    shown = [turn for turn in turns if evidence.after.get(turn)]
    # Turns that score alike match one kept number by one chance.
    unlike = {form.value(turn): turn for turn in _probes(turns if evidence.kept else [])}.values()
    for chances in (
        [chance(turn, evidence.after[turn]) for turn in _probes(shown)],
        [chance(turn, evidence.kept) for turn in unlike],
    ):
        hits = [one for one in chances if one < 1]
        if hits and 2 * len(hits) >= len(chances) and math.prod(hits) <= most:
            return True
    # Of a long run, the user may keep only the last score or the best. A library reports them all.
    single = [n for n in evidence.kept if n.among == 1 and not (n.looped and n.displayed)]
    single = [number for number in single if number.resolution <= _COARSEST_UNTIED]
    tried = (
        (turns if form.usual and len(turns) <= _MOST_WHOLE * 5 else turns[-1:]) if single else ()
    )
    return bool(tried) and any(chance(t, single) <= most for t in (tried[-1], form.best(tried)))


def _probes(turns: Sequence[Turn]) -> list[Turn]:
    places = np.linspace(0, len(turns) - 1, min(len(turns), _MOST_PROBES)).round().astype(int)
    return [turns[place] for place in places]


def _shows(number: Shown, value: float, form: Form) -> bool:
    unit = number.unit_for(value)
    # Whole percentages are often cut off, not rounded.
    cut = (
        _counts_rows(number, form)
        and number.value > 1
        and 0 <= 100 * value - number.value < 1
        and number.value.is_integer()
    )
    return cut or unit == 1 or (unit == 100 and form.metric.limits[1] == 1)


def _counts_rows(number: Shown, form: Form) -> bool:
    return form.metric.zero_one and COMPARES in number.uses


def _chance(number: Shown, value: float, form: Form) -> float:
    if _counts_rows(number, form) and number.resolution <= _COARSEST:
        return min(_MOST_CHANCE, number.resolution)
    return 1.0 if value in (0, 1) else min(1.0, number.resolution * math.sqrt(number.among))


def _claimed(form: Form, turns: Sequence[Turn], evidence: _LineNumbers) -> set[Shown]:
    values = np.array([form.value(turn) for turn in turns])
    values = np.sort(np.concatenate([values, 100 * values, [np.inf]]))
    given, reach = np.array([(n.value, n.reach) for n in evidence.kept]).reshape(-1, 2).T
    near = values[np.searchsorted(values, given - reach)] <= given + reach
    kept = set(compress(evidence.kept, near))
    return kept.union(
        n for t, shown in evidence.after.items() for n in shown if _shows(n, form.value(t), form)
    )


def records_of(
    line: PassSite,
    turns: Sequence[Turn],
    form: Form,
    labels_of: Callable[[Array], Rows],
    groups: Groups,
) -> list[Record]:
    """Return a record for each turn: row by row around the best one, and else as a number."""
    scored = [turn for turn in turns if math.isfinite(form.value(turn))]
    kept = [turn for turn in scored if turn.outputs is not None]
    if not kept:
        return []
    at = kept.index(form.best(kept))
    start = max(0, min(at - _MOST_WHOLE // 2, len(kept) - _MOST_WHOLE))
    chosen = (
        [*kept[start : start + _MOST_WHOLE], kept[-1]]
        if kept[at].rows and not kept[at].drawn
        else [kept[at]]
    )
    whole = {turn: _record(line, turn, form, labels_of, groups) for turn in chosen}
    return [
        replace(
            (record := whole.get(turn, whole[kept[at]])),
            outcome=record.outcome
            if turn in whole and turn.rows
            else Tally(form.metric, form.value(turn)),
            fit=_fit_at(turn),
            identity=turn.identity,
            site=turn.site,
        )
        for turn in scored
    ]


def looks_of(
    line: PassSite, turns: Sequence[Turn], labels_of: Callable[[Array], Rows], groups: Groups
) -> list[Record]:
    """Return a run's passes as looks at their rows, with no score."""
    forms = forms_of(turns[-1]) if len(turns) > 1 and turns[-1].fit else []
    records = [_record(line, turns[-1], form, labels_of, groups) for form in forms[:1]]
    return [
        replace(record, outcome=Tally(record.metric, math.nan), identity=turn.identity, fit=None)
        for record in records
        for turn in turns
    ]


def _fit_at(turn: Turn) -> Fit | None:
    """Return a turn's fit. A pass up to the first step belongs to the run that followed."""
    learning = turn.learning
    fit = turn.fit or (None if turn.seen and turn.rows else learning.fit)
    epoch, stopped_on = learning.epoch_at(turn.seen), learning.stopped_on
    if fit is None or (fit.epoch == epoch and fit.stopped_on is stopped_on):
        return fit
    return replace(fit, epoch=epoch, stopped_on=stopped_on)


def _record(
    line: PassSite, turn: Turn, form: Form, labels_of: Callable[[Array], Rows], groups: Groups
) -> Holdout:
    arrays = form.arrays(turn)
    assert arrays is not None
    truth, guess, weights = arrays
    rows = turn.rows or rows_of(truth, copied=False)
    if turn.shuffled and turn.rows:  # In one order, epochs can be compared row by row.
        order = np.lexsort((rows.values, truth if truth.ndim == 1 else truth[:, 0]))
        truth, guess, weights = (
            truth[order],
            guess[order],
            None if weights is None else weights[order],
        )
        rows = replace(rows.take(order), index=rows.index, counts_up=False, part=rows.part)
    if turn.unit and not turn.shuffled and is_series(guess):  # As in windows that overlap.
        rows = replace(rows, times=np.arange(len(rows)), dated=False)
    made = Prediction(
        turn.site, line.learner, "forward", rows, guess, label=line.label, fit=turn.fit
    )
    if guess.ndim > truth.ndim and form.metric.needs != "numbers":
        made = replace(made, classes=np.arange(guess.shape[1]))
    pair = LabelsAndPredictions(
        truth, guess, labels_of(truth), Derivation(made, None), turn.site, weights
    )
    scored = (
        score_losses(form.metric, guess, weights=weights) if turn.unit else pair.score(form.metric)
    )
    record = pair.record(scored or Tally(form.metric, form.value(turn)), groups)
    assert isinstance(record, Holdout)
    return replace(
        record,
        on_training_rows=not turn.rows
        or bool(rows.part and not rows.part.held_out)
        or (turn.fit is None and record.on_training_rows),
        for_validation=turn.for_validation,
        training_mode=turn.mode,
    )
