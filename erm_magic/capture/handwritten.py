"""Find the scores that a finished cell computed with no call to observe."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

from erm_magic.capture.attribution import Derivation, unchanged
from erm_magic.capture.cell import CellState
from erm_magic.capture.hindsight import reviewed
from erm_magic.capture.matching import Match, Suspect, match, rooted
from erm_magic.capture.measuring import Pairer
from erm_magic.capture.models import Models
from erm_magic.capture.operands import Moment, Operand, Operands
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.shown import Shown, in_value
from erm_magic.capture.source import FILLED, MEETS, OUTER, Flow, Uses, names_test_labels
from erm_magic.capture.surroundings import is_validation_name
from erm_magic.core.metrics import Metric
from erm_magic.core.records.rows import Rows
from erm_magic.core.records.scores import CallSite, CrossValidation, Holdout, Record, Tally


@dataclass(frozen=True, eq=False)
class Observed:
    """A record that a call gave, and what stands for the call in the source.

    The numbers of a ``report`` are all accounted for. A ``wrapped`` call's record holds only if
    the user got that number.
    """

    record: Holdout | CrossValidation
    clues: Uses
    pair: LabelsAndPredictions | None = None
    report: bool = False
    wrapped: bool = False

    @property
    def value(self) -> float:
        """The number that the call gave."""
        record = self.record
        return record.outcome.value if isinstance(record, Holdout) else record.value


def numbers_left(
    cell: CellState, flow: Flow, operands: Operands, last_value: Any, lengths: set[int]
) -> list[Shown]:
    """Return the numbers in the cell's result and in what it assigned, and note their arrays."""
    source, namespace = cell.parsed, cell.namespace
    statements = {at: flow.expand(at.uses) for at in source.statements if not at.local}
    meeting = Uses().union(*(uses for uses in statements.values() if MEETS in uses))
    operands.note(CallSite(cell.number), meeting, [(namespace, source)])
    lengths = lengths | operands.lengths
    latest = {
        name: (uses, at.looped)
        for at, uses in statements.items()
        for name in (*at.binds, *(text[1:] for text in uses if text[0] == FILLED))
    }
    found = [
        number
        for name, (uses, looped) in latest.items()
        for number in in_value(
            namespace.get(name), uses, lengths, looped=looped and type(namespace.get(name)) is list
        )
    ]
    last = next(reversed(statements.values()), Uses())
    return [*found, *in_value(last_value, last, lengths, displayed=True)]


def without_echoes(numbers: Sequence[Shown], cell: CellState, lengths: set[int]) -> list[Shown]:
    """Leave out the numbers that only show again what an earlier cell computed."""
    source = cell.parsed
    earlier = {text[1:] for text in source.uses if text[0] == OUTER} - source.variables.keys()
    filled = {text[1:] for number in numbers for text in number.uses if text[0] == FILLED}
    values = {
        name: [n.value for n in in_value(cell.namespace.get(name), Uses(), lengths)]
        for name in earlier - filled
    }
    return [
        number
        for number in numbers
        if not any(
            number.unit_for(v) for name in values if name in number.uses for v in values[name]
        )
    ]


class Reconciler:
    """Sets a cell's numbers against the calls that were observed and the arrays that were noted."""

    def __init__(self, models: Models, pairer: Pairer, groups: Any, cell: int) -> None:
        self._lineage, self._pairer, self._groups, self._cell = models.lineage, pairer, groups, cell
        self._models = models

    def reconcile(
        self,
        records: Sequence[Record],
        observed: Sequence[Observed],
        moments: Sequence[Moment],
        numbers: Sequence[Shown],
    ) -> list[Record]:
        """Return the records with those that were computed by hand, less the steps on the way."""
        current = [seen for seen in observed if seen.record.site.cell == self._cell]
        claims = {
            seen: [n for n in numbers if n.unit_for(seen.value) or n.unit_for(-seen.value)]
            for seen in current
        }
        ranks = {seen.record: _rank(claims[seen]) for seen in current}
        claimed = {n for seen in current if not seen.record.summary_of for n in claims[seen]}
        reports = Uses().union(*(seen.clues for seen in observed if seen.report))
        left = [n for n in numbers if n not in claimed and reports.isdisjoint(n.uses)]
        dropped = {seen.record for seen in current if seen.wrapped and not claims[seen]}
        added: list[Record] = []
        for seen in observed if left else ():
            tied = [n for n in left if not seen.clues.isdisjoint(n.uses)]
            if isinstance(seen.record, CrossValidation) and (root := rooted(seen.record, tied)):
                added.append(replace(root[0], site=replace(root[0].site, cell=self._cell)))
                dropped |= {seen.record} if ranks.get(seen.record, 0) < _rank([root[1]]) else set()
        lines: dict[tuple[Hashable, Metric], list[Match]] = defaultdict(list)
        for found in match(self._suspects(current, moments), left) if left else ():
            lines[found.suspect.line, found.scored.metric].append(found)
        best: dict[Hashable, int] = defaultdict(int)
        for (line, metric), matches in lines.items():
            best[line, _quantity(metric)] = max(
                best[line, _quantity(metric)], _rank([m.number for m in matches])
            )
        for (line, metric), matches in lines.items():
            if _rank([m.number for m in matches]) == best[line, _quantity(metric)]:
                added += self._records(matches)
        own: dict[Hashable, list[Observed]] = defaultdict(list)
        for seen in (seen for seen in current if seen.pair):
            own[seen.record.site.frames, _quantity(seen.record.metric)].append(seen)
        for key, turns in own.items():
            if max(ranks[seen.record] for seen in turns) < best.get(key, 0):
                dropped.update(seen.record for seen in turns)
        return [record for record in (*added, *records) if record not in dropped]

    def _records(self, matches: Sequence[Match]) -> Iterator[Record]:
        """Yield a record for each turn. One whose number was not left is only counted."""
        for one in matches:
            pair, scored = one.suspect.pair, one.scored
            outcome = (
                scored if one.number or one.suspect.observed else Tally(scored.metric, scored.value)
            )
            record = replace(pair.record(outcome, self._groups), evidence="recomputed")
            record = reviewed(record, pair, self._models, unbroadcast=one.unbroadcast)
            yield record
            # A loop with no call in it leaves the arrays of its last turn, and a list of numbers.
            if (
                len(matches) == 1
                and one.number
                and one.number.looped
                and isinstance(record, Holdout)
            ):
                for turn in range(1, one.number.among):
                    identity = replace(record.identity, outputs=hash((record.identity, turn)))
                    yield replace(
                        record, outcome=Tally(scored.metric, scored.value), identity=identity
                    )

    def _suspects(self, observed: Sequence[Observed], moments: Sequence[Moment]) -> list[Suspect]:
        found: dict[Hashable, Suspect] = {}

        def add(pair: LabelsAndPredictions, line: Hashable, spelling: tuple[Uses, Uses]) -> Suspect:
            key = (
                pair.labels.in_order,
                pair.prediction and id(pair.prediction.rows),
                pair.identity,
                pair.guess.shape,
                pair.guess[:64].tobytes(),
            )
            suspect = found.setdefault(key, Suspect(pair, [], line))
            suspect.spellings.append(spelling)
            return suspect

        for seen in observed:
            if seen.pair is not None and getattr(seen.record, "unswapped", None) is None:
                add(seen.pair, seen.record.site.frames, (seen.clues, seen.clues)).observed = True
        for moment in moments:
            for truth, guess, pair in self._pairs(moment):
                spelling = truth.clues, guess.clues
                suspect = add(pair, (pair.site.frames, *spelling), spelling)
                suspect.crosses |= truth.is_column != guess.is_column
        return list(found.values())

    def _pairs(self, moment: Moment) -> Iterator[tuple[Operand, Operand, LabelsAndPredictions]]:
        labels: dict[Operand, Rows] = {
            o: self._lineage.labels(o.data) for o in moment.operands if o.data is not None
        }
        traced = {o: self._trace(o, labels.get(o), moment) for o in moment.operands}
        for truth, guess in permutations(moment.operands, 2):
            rows, derivation = labels.get(truth), traced[guess]
            if (
                rows is None
                or _is_led(truth, traced[truth])
                or len(truth.array) != len(guess.array)
            ):
                continue
            name, made = next(iter(truth.clues)), derivation and derivation.prediction
            held_out = (
                rows.part.held_out
                if rows.part
                else names_test_labels(name) or (truth.is_slice and name[0] == "y")
            )
            if not made and (not held_out or self._pairer.are_labels(labels[guess])):
                continue
            if (
                made
                and made.rows.part
                and rows.part
                and made.rows.part.held_out != rows.part.held_out
            ):
                continue
            site = made.site if made and made.site.cell == self._cell else moment.site
            if pair := self._pairer.pair(truth.array, rows, guess.array, derivation, site):
                yield truth, guess, replace(pair, for_validation=is_validation_name(name))

    def _trace(self, operand: Operand, labels: Rows | None, moment: Moment) -> Derivation | None:
        if labels is None and operand.made:
            return Derivation(operand.made, unchanged)
        if labels is not None and self._pairer.are_labels(labels) and not operand.made:
            return None
        original = operand.made and operand.made.original and operand.made.original()
        return self._pairer.trace(operand.array, original, operand.origin, None, moment.predictions)


def _is_led(operand: Operand, derivation: Derivation | None) -> bool:
    """Whether an array is a prediction, and no labels that one happens to equal."""
    led = derivation and not derivation.prediction.clues.isdisjoint(operand.origin.uses())
    return bool(operand.made or led)


def _rank(numbers: Sequence[Shown | None]) -> int:
    """Return 2 if one of the numbers was displayed, 1 if one was only kept, and else 0."""
    return max((1 + number.displayed for number in numbers if number), default=0)


def _quantity(metric: Metric) -> str:
    """Return one name for a mean loss and what is made of it alone: its root, or one minus it."""
    return (metric.family == "mean" and metric.as_loss) or metric.name
