"""The pairs of labels and predictions that a cell may have scored by hand."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from erm_magic.capture.bands import bands
from erm_magic.capture.cell_scores import Observed
from erm_magic.capture.masks import upright
from erm_magic.capture.matching import Suspect
from erm_magic.capture.measuring import Pairer
from erm_magic.capture.models import Models
from erm_magic.capture.operands import Moment, Operand
from erm_magic.capture.predictions import Derivation, unchanged
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.source import Uses, is_forecast_of, names_test_labels
from erm_magic.capture.surroundings import is_validation_name
from erm_magic.capture.words import name_for
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.rows import Rows

_Met = tuple[Operand, Operand, LabelsAndPredictions]


class Suspects:
    """Pairs up the arrays that were given to calls, and those that were at hand together."""

    def __init__(self, models: Models, pairer: Pairer, cell: int) -> None:
        self._lineage, self._pairer, self._cell = models.lineage, pairer, cell
        self._batched = [made for made in models.predictions if made.last_batch]

    def among(self, observed: Sequence[Observed], moments: Sequence[Moment]) -> list[Suspect]:
        """Return each pair once, with every way in which the source spells it."""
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

        for seen in (seen for seen in observed if not seen.in_part):
            if seen.pair is not None and getattr(seen.record, "unswapped", None) is None:
                suspect = add(seen.pair, seen.record.site.frames)
                suspect.observed = True
                if seen.record.summary_of:  # Any metric can be worked out from a table.
                    suspect.spellings.append((seen.clues, seen.clues))
                elif seen.record.metric.zero_one and not seen.report:
                    suspect.accuracies |= seen.clues
        # Some turns of a loop would pass for all of them.
        made = (seen.pair.prediction for seen in observed if seen.in_part and seen.pair)
        in_part = {prediction.site.frames for prediction in made if prediction}
        for moment in moments:
            # Labels go before a mask that equals them, since their name says what the rows are for.
            pairs = sorted(self._pairs(moment), key=lambda met: met[0].array.dtype == bool)
            for pair, spelling in bands(pairs):
                band = add(pair, (pair.site.frames, *spelling, pair.guess[0].tobytes()))
                band.spellings.append(spelling)
                band.is_band = True
            for truth, guess, pair in pairs:
                if pair.site.frames in in_part:
                    continue
                spelling = truth.clues, guess.clues
                suspect = add(pair, (pair.site.frames, *spelling))
                suspect.spellings.append(spelling)
                suspect.crosses |= truth.is_column != guess.is_column
        return upright(list(found.values()))

    def _pairs(self, moment: Moment) -> list[_Met]:
        labels: dict[Operand, Rows] = {
            o: self._lineage.labels(o.data) for o in moment.operands if o.data is not None
        }
        traced = self._traced(moment, labels)
        found: list[tuple[_Met, bool]] = []
        for truth, guess in permutations(moment.operands, 2):
            rows, derivation = labels.get(truth), traced[guess]
            if (
                rows is None
                or _is_led(truth, traced[truth])
                or len(truth.array) != len(guess.array)
                or self._is_last_batch(guess)
            ):
                continue
            name, made = next(iter(truth.clues)), derivation and derivation.prediction
            held_out = rows.part.held_out if rows.part else _seems_held_out(truth, guess)
            if made and truth.array.dtype == bool and truth.origin.leads_to(made):
                continue  # A test of the predictions, such as whether each is too high.
            if not made and (not held_out or self._pairer.are_labels(labels[guess])):
                continue
            if not _is_led(guess, derivation) and _is_no_guess(guess.array, truth.array):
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
                called = name_for(min(guess.clues), guess.data) if pair.is_nameless else None
                pair = replace(pair, for_validation=is_validation_name(name), called=called)
                found.append(((truth, guess, pair), held_out))
        return _without_rivals(found)

    def _is_last_batch(self, operand: Operand) -> bool:
        """Whether an array is what a network's loop over batches left in its variable."""
        rows = len(operand.array)
        return any(p.last_batch == rows and operand.origin.leads_to(p) for p in self._batched)

    def _traced(
        self, moment: Moment, labels: dict[Operand, Rows]
    ) -> dict[Operand, Derivation | None]:
        """Return what each operand was made from. Labels that a model got right stay labels."""
        known = [o for o, rows in labels.items() if self._pairer.are_labels(rows) and not o.made]
        traced = {
            o: None if o in known else self._trace(o, labels.get(o), moment)
            for o in moment.operands
        }
        # Any column of a split frame passes for labels, even one that was filled with predictions.
        filled = {
            o: found
            for o in known
            if labels[o].index is not None
            and any(o.origin.leads_to(p) for p in moment.predictions)
            and (found := self._trace(o, labels[o], moment))
            and not found.loose
            and _is_led(o, found)
        }
        return traced | filled if len(filled) < len(known) else traced

    def _trace(self, operand: Operand, labels: Rows | None, moment: Moment) -> Derivation | None:
        if labels is None and operand.made:
            return Derivation(operand.made, unchanged)
        original = operand.made and operand.made.original and operand.made.original()
        return self._pairer.trace(
            operand.array, original, operand.origin, None, moment.predictions, labels
        )


def _seems_held_out(truth: Operand, guess: Operand) -> bool:
    """Whether the source says that labels which came from no split are held out."""
    name, behind = min(truth.clues), Uses(guess.origin.uses()).difference(truth.origin.uses())
    sliced = truth.is_slice and name[0] == "y"
    return names_test_labels(name) or sliced or is_forecast_of(name, min(guess.clues), behind)


def _without_rivals(found: Sequence[tuple[_Met, bool]]) -> list[_Met]:
    """Leave out a pair whose labels are another model's predictions for held-out labels.

    Two models' rate of agreement may be a printed score by chance.
    """
    sure = (met for met, held_out in found if held_out)
    guesses = [
        guess.array for truth, guess, _ in sure if not _is_no_guess(guess.array, truth.array)
    ]
    return [
        met
        for met, held_out in found
        if held_out or not any(np.array_equal(met[0].array, guess) for guess in guesses)
    ]


def _is_no_guess(values: Array, truth: Array) -> bool:
    """Whether an array is the labels again, or the positions of their rows."""
    counts = values.dtype.kind in "iu" and np.array_equal(np.sort(values), np.arange(len(values)))
    return bool(counts or np.array_equal(values, truth))


def _is_led(operand: Operand, derivation: Derivation | None) -> bool:
    """Whether an array is a prediction, and no labels that one happens to equal."""
    led = derivation and operand.origin.leads_to(derivation.prediction)
    return bool(operand.made or led)
