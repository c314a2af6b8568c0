"""Find the scores that a finished cell computed with no call to observe."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from erm_magic.capture.attribution import Derivation, unchanged
from erm_magic.capture.cell import CellState
from erm_magic.capture.expressions import MEETS
from erm_magic.capture.groups import Groups
from erm_magic.capture.hindsight import reviewed
from erm_magic.capture.matching import Match, Suspect, match, quantity_of, rooted
from erm_magic.capture.measuring import Pairer
from erm_magic.capture.models import Models
from erm_magic.capture.operands import Moment, Operand, Operands
from erm_magic.capture.scoring import PRECISION, LabelsAndPredictions
from erm_magic.capture.shown import Shown, in_value
from erm_magic.capture.source import FILLED, OUTER, Flow, Uses, is_forecast_of, names_test_labels
from erm_magic.capture.surroundings import is_validation_name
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


@dataclass(frozen=True)
class _Reading:
    """The records of one line in one metric, and the numbers that show the user has them."""

    line: Hashable
    records: Sequence[Holdout | CrossValidation]
    numbers: Sequence[Shown]

    @property
    def quantity(self) -> Hashable:
        """The line, and what it measures."""
        return self.line, quantity_of(self.records[0].metric)

    @property
    def rank(self) -> int:
        """2 if a number was displayed, 1 if one was only kept, and else 0."""
        return max((1 + number.displayed for number in self.numbers), default=0)


def numbers_left(
    cell: CellState, flow: Flow, operands: Operands, last_value: Any, lengths: set[int]
) -> list[Shown]:
    """Return the numbers in the cell's result and in what it assigned, and note their arrays."""
    source, namespace = cell.parsed, cell.namespace
    statements = {at: flow.expand(at.uses) for at in source.statements if not at.local}
    meeting = Uses().union(*(uses for uses in statements.values() if MEETS in uses))
    operands.replay_loops(cell.number, source, namespace)
    operands.note(CallSite(cell.number), meeting, [(namespace, source)])
    lengths, found = lengths | operands.lengths, list[Shown]()
    latest = {
        name: at
        for at, uses in statements.items()
        for name in (*at.binds, *(text[1:] for text in uses if text[0] == FILLED))
    }
    for name, at in latest.items():
        value = namespace.get(name)
        found += in_value(value, statements[at], lengths, looped=at.looped and type(value) is list)
    for last in list(statements)[-1:]:
        for part in last.parts:
            found += in_value(last_value, flow.expand(part), lengths, displayed=True)
    return found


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

    def __init__(self, models: Models, pairer: Pairer, groups: Groups, cell: int) -> None:
        self._lineage, self._pairer, self._groups, self._cell = models.lineage, pairer, groups, cell
        self._models = models

    def reconcile(
        self,
        records: Sequence[Record],
        observed: Sequence[Observed],
        moments: Sequence[Moment],
        numbers: Sequence[Shown],
        networks: Callable[[Sequence[Shown]], tuple[list[Record], set[Shown]]],
    ) -> list[Record]:
        """Return the records with those that were computed by hand, less the steps on the way."""
        current = [seen for seen in observed if seen.record.site.cell == self._cell]
        claims = _claims(current, numbers)
        claimed = {n for seen in current if not seen.record.summary_of for n in claims[seen]}
        reports = Uses().union(*(seen.clues for seen in observed if seen.report))
        left = [n for n in numbers if n not in claimed and reports.isdisjoint(n.uses)]
        of_networks, claimed = networks(left)
        left = [number for number in left if number not in claimed]
        given = [_Reading(_line(seen), [seen.record], claims[seen]) for seen in current]
        found = (
            [*self._roots(observed, left), *self._by_hand(current, moments, left)] if left else []
        )
        best, ranks = defaultdict[Hashable, int](int), defaultdict[Hashable, int](int)
        for reading in found:
            best[reading.quantity] = max(best[reading.quantity], reading.rank)
        for reading in given:  # The turns of a loop stand or fall together.
            ranks[reading.quantity] = max(ranks[reading.quantity], reading.rank)
        dropped = {r.records[0] for r in given if ranks[r.quantity] < best[r.quantity]}
        dropped |= {seen.record for seen in current if seen.wrapped and not claims[seen]}
        added = [record for r in found if r.rank == best[r.quantity] for record in r.records]
        return [record for record in (*of_networks, *added, *records) if record not in dropped]

    def _roots(self, observed: Sequence[Observed], numbers: Sequence[Shown]) -> Iterator[_Reading]:
        for seen in (seen for seen in observed if seen.pair is None):
            tied = [number for number in numbers if not seen.clues.isdisjoint(number.uses)]
            if isinstance(seen.record, CrossValidation) and (root := rooted(seen.record, tied)):
                record = replace(root[0], site=replace(root[0].site, cell=self._cell))
                yield _Reading(_line(seen), [record], [root[1]])

    def _by_hand(
        self, observed: Sequence[Observed], moments: Sequence[Moment], numbers: Sequence[Shown]
    ) -> Iterator[_Reading]:
        for matches in match(self._suspects(observed, moments), numbers):
            records = [record for one in matches for record in self._records(one, len(matches))]
            yield _Reading(
                matches[0].suspect.line, records, [m.number for m in matches if m.number]
            )

    def _records(self, found: Match, turns: int) -> Iterator[Holdout | CrossValidation]:
        """Yield the record of one turn. If its number was not left, its model is only counted."""
        scored, number = found.scored, found.number
        tally = Tally(scored.metric, scored.value)
        shown = number or found.suspect.observed
        record = found.suspect.pair.record(scored if shown else tally, self._groups)
        if record.evidence == "observed":
            record = replace(record, evidence="recomputed")
        record = reviewed(record, found.suspect.pair, self._models, unbroadcast=found.unbroadcast)
        yield record
        # Of a loop that could not be followed, a list of numbers still tells the length.
        if turns == 1 and number and number.looped and isinstance(record, Holdout):
            for turn in range(1, number.among):
                identity = replace(record.identity, outputs=hash((record.identity, turn)))
                yield replace(record, outcome=tally, identity=identity)

    def _suspects(self, observed: Sequence[Observed], moments: Sequence[Moment]) -> list[Suspect]:
        found: dict[Hashable, Suspect] = {}

        def add(pair: LabelsAndPredictions, line: Hashable) -> Suspect:
            key = (
                pair.labels.in_order,
                pair.prediction and id(pair.prediction.rows),
                pair.identity,
                pair.guess.shape,
                pair.guess[:64].tobytes(),
            )
            return found.setdefault(key, Suspect(pair, [], line))

        for seen in observed:
            if seen.pair is not None and getattr(seen.record, "unswapped", None) is None:
                suspect, kind = (
                    add(seen.pair, seen.record.site.frames),
                    quantity_of(seen.record.metric),
                )
                suspect.observed = True
                if seen.record.summary_of:  # Any metric can be worked out from a table.
                    suspect.spellings.append((seen.clues, seen.clues))
                else:
                    suspect.given[kind] = seen.clues.union(suspect.given.get(kind, ()))
        for moment in moments:
            for truth, guess, pair in self._pairs(moment):
                spelling = truth.clues, guess.clues
                suspect = add(pair, (pair.site.frames, *spelling))
                suspect.spellings.append(spelling)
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
                else names_test_labels(name)
                or (truth.is_slice and name[0] == "y")
                or is_forecast_of(name, Uses(guess.origin.uses()).difference(truth.origin.uses()))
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


def _claims(observed: Sequence[Observed], numbers: Sequence[Shown]) -> dict[Observed, list[Shown]]:
    """Return the numbers that each call gave, as they are or negated."""
    values = np.abs([number.value for number in numbers])
    reach = np.array([number.tolerance for number in numbers]) + PRECISION * values
    near = {
        s: np.minimum(*(np.abs(values - abs(s.value) * unit) for unit in (1, 100)))
        for s in observed
    }
    return {
        seen: [numbers[i] for i in np.flatnonzero(near[seen] <= reach).tolist()]
        for seen in observed
    }


def _line(seen: Observed) -> Hashable:
    return seen.record.site.frames if seen.pair else seen
