"""Find the scores that a finished cell computed with no call to observe."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from erm_magic.capture.cell import CellState
from erm_magic.capture.cell_scores import Observed
from erm_magic.capture.grouped_scores import by_groups
from erm_magic.capture.groups import Groups
from erm_magic.capture.hindsight import reviewed
from erm_magic.capture.matching import Match, quantity_of
from erm_magic.capture.measuring import Pairer
from erm_magic.capture.models import Models
from erm_magic.capture.operands import Moment
from erm_magic.capture.rarer import match_all
from erm_magic.capture.restating import Score, converted, restatements, rooted, values_of
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.series import Series
from erm_magic.capture.shown import Shown, nearest
from erm_magic.capture.source import Uses
from erm_magic.capture.suspects import Suspects
from erm_magic.core.metrics import Metric, Scored
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, Tally


@dataclass(frozen=True)
class _ScoringLine:
    """What one line scored in one metric: the calls that were read whole, and all its turns."""

    observed: list[Observed]
    turns: list[Score]

    def leads_to(self, number: Shown) -> bool:
        """Whether the source makes a number from this line's call."""
        return any(not clues.isdisjoint(number.uses) for clues in self._clues)

    @cached_property
    def _clues(self) -> set[Uses]:
        return {seen.clues for seen in self.observed}


@dataclass(frozen=True)
class _LineRecords:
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


class Reconciler:
    """Sets a cell's numbers against the calls that were observed and the arrays that were noted."""

    def __init__(self, models: Models, pairer: Pairer, groups: Groups, cell: CellState) -> None:
        self._models, self._groups, self._cell, self._state = models, groups, cell.number, cell
        self._suspects = Suspects(models, pairer, cell.number)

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
        reports = Uses().union(*(seen.clues for seen in observed if seen.report))
        given, found, claimed = list[_LineRecords](), list[_LineRecords](), set[Shown]()
        for line in _lines(records, current):
            first = line.observed[0]
            claims = _claims(line.turns, numbers)
            restated = list(
                self._restated(line, [n for n in numbers if reports.isdisjoint(n.uses)])
            )
            taken = {number for reading in restated for number in reading.numbers}
            found += restated
            own = [n for n in claims if n not in taken and (n.displayed or line.leads_to(n))]
            given.append(_LineRecords(_line(first), line.turns, own))
            claimed |= set() if first.record.summary_of else {*claims, *taken}
        left = [n for n in numbers if n not in claimed and reports.isdisjoint(n.uses)]
        of_networks, claimed = networks(left)
        if left := [number for number in left if number not in claimed]:
            found += [
                *self._roots(observed, left),
                *self._by_hand(current, moments, left, Series(numbers)),
            ]
        best, ranks = defaultdict[Hashable, int](int), defaultdict[Hashable, int](int)
        for reading in found:
            best[reading.quantity] = max(best[reading.quantity], reading.rank)
        for reading in given:
            ranks[reading.quantity] = max(ranks[reading.quantity], reading.rank)
        dropped = {t for r in given if ranks[r.quantity] < best[r.quantity] for t in r.records}
        dropped |= {
            seen.record for seen in current if seen.wrapped and not _claims([seen.record], numbers)
        }
        added = [record for r in found if r.rank == best[r.quantity] for record in r.records]
        return [r for r in (*of_networks, *_in_place(added, records)) if r not in dropped]

    def _restated(self, line: _ScoringLine, numbers: Sequence[Shown]) -> Iterator[_LineRecords]:
        """Yield a line's scores in each like metric that the user turned them into."""
        first, pairs = line.observed[0], {seen.record: seen.pair for seen in line.observed}
        if not first.pair or first.record.summary_of or getattr(first.record, "unswapped", None):
            return
        for found in restatements(line.turns, list(filter(line.leads_to, numbers))):
            turns = [self._turn_in(found.metric, turn, pairs.get(turn)) for turn in line.turns]
            if all(turns):
                yield _LineRecords(_line(first), list(filter(None, turns)), found.numbers)

    def _turn_in(
        self, metric: Metric, turn: Score, pair: LabelsAndPredictions | None
    ) -> Score | None:
        """Return a turn in a like metric, unless scoring its rows gives another number."""
        value = converted(values_of(turn)[0], turn.metric, metric)
        if pair is None:
            assert isinstance(turn, Holdout)
            return replace(turn, outcome=Tally(metric, value), train=None)
        if (scored := next(pair.confirm([metric], [value]), None)) is None:
            return None
        record = self._record(pair, scored)
        if isinstance(record, Holdout) and isinstance(turn, Holdout):
            record.unread.extend(
                f._replace(value=converted(f.value, turn.metric, metric)) for f in turn.unread
            )
        return record

    def _record(
        self, pair: LabelsAndPredictions, outcome: Scored | Tally, unbroadcast: float | None = None
    ) -> Score:
        record = pair.record(outcome, self._groups)
        if record.evidence == "observed":
            record = replace(record, evidence="recomputed")
        return reviewed(record, pair, self._models, unbroadcast=unbroadcast)

    def _roots(
        self, observed: Sequence[Observed], numbers: Sequence[Shown]
    ) -> Iterator[_LineRecords]:
        for seen in (seen for seen in observed if seen.pair is None):
            tied = [number for number in numbers if not seen.clues.isdisjoint(number.uses)]
            if isinstance(seen.record, CrossValidation) and (root := rooted(seen.record, tied)):
                record = replace(root[0], site=replace(root[0].site, cell=self._cell))
                yield _LineRecords(_line(seen), [record], [root[1]])

    def _by_hand(
        self,
        observed: Sequence[Observed],
        moments: Sequence[Moment],
        numbers: Sequence[Shown],
        series: Series,
    ) -> Iterator[_LineRecords]:
        suspects = self._suspects.among(observed, moments)
        for table in list(by_groups(suspects, numbers, self._state)):
            numbers = [number for number in numbers if number not in table.numbers]
            record = self._record(table.suspect.pair, table.scored)
            if isinstance(record, Holdout) and not record.on_training_rows:
                record = replace(record, by=table.slices, only_in_parts=True)
                yield _LineRecords(table, [record], table.numbers)
        for matches in match_all(suspects, numbers, series, self._state):
            records = [record for one in matches for record in self._records(one, len(matches))]
            yield _LineRecords(
                matches[0].suspect.line, records, [m.number for m in matches if m.number]
            )

    def _records(self, found: Match, turns: int) -> Iterator[Holdout | CrossValidation]:
        """Yield the record of one turn. If its number was not left, its model is only counted."""
        scored, number = found.scored, found.number
        tally = Tally(scored.metric, scored.value)
        shown = number or found.suspect.observed
        record = self._record(found.suspect.pair, scored if shown else tally, found.unbroadcast)
        yield record
        # Of a loop that could not be followed, a list of numbers still tells the length.
        if turns == 1 and number and number.looped and isinstance(record, Holdout):
            for turn in range(1, number.among):
                identity = replace(record.identity, outputs=hash((record.identity, turn)))
                yield replace(record, outcome=tally, identity=identity)


def _in_place(added: Sequence[Record], records: Sequence[Record]) -> list[Record]:
    """Put what was made from a call's score where that call is, and the rest first."""
    first = {record.site.frames: place for place, record in reversed([*enumerate(records)])}
    places = [(first.get(r.site.frames, 0), r) for r in added] + [*enumerate(records)]
    return [record for _, record in sorted(places, key=lambda pair: pair[0])]


def _lines(records: Sequence[Record], observed: Sequence[Observed]) -> Iterable[_ScoringLine]:
    """Return the turns of each line in each metric, with those that were only counted."""
    lines = defaultdict[Hashable, _ScoringLine](lambda: _ScoringLine([], []))
    for seen in observed:
        lines[_line(seen), seen.record.metric].observed.append(seen)
    whole = {seen.record: seen for seen in observed}
    for record in (record for record in records if isinstance(record, Score)):
        key = _line(whole[record]) if record in whole else record.site.frames, record.metric
        if key in lines and (record in whole or isinstance(getattr(record, "outcome", 0), Tally)):
            lines[key].turns.append(record)
    # The earlier runs of a sweep have this cell's number too, and no record here.
    return [line for line in lines.values() if line.turns]


def _claims(turns: Sequence[Score], numbers: Sequence[Shown]) -> list[Shown]:
    """Return the numbers that some calls gave, or their mean over folds, with either sign."""
    values = [value for turn in turns for value in values_of(turn)]
    values += [sum(values) / len(values)] if turns[0].site.splitting else []
    return list(nearest(numbers, [sign * value for value in values for sign in (1, -1)]))


def _line(seen: Observed) -> Hashable:
    return seen.record.site.frames if seen.pair else seen
