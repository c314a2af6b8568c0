"""Rows of a prediction, as a mask, a slice, a merge or a sorted frame leaves them."""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from erm_magic.capture.attribution import attribute
from erm_magic.capture.expressions import COMPARES, SUBTRACTS
from erm_magic.capture.predictions import Derivation, Origin, Prediction
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.rows import Positions, Rows

# Looking rows up sorts the whole prediction once, which for this many takes 20 ms.
_MOST_ROWS, _MOST_TRIED, _MOST_KEPT = 200_000, 3, 4
# Fewer rows may equal some stretch of a prediction by chance.
_FEWEST_ROWS = 2


class _Sorted:
    """Values that are looked up again and again, as on each turn of a loop over subgroups."""

    def __init__(self, values: Array) -> None:
        self._values, self._order = values, np.argsort(values).astype(np.int32)
        self._alone = np.ones(len(values), bool)
        ordered = values[self._order]
        repeats = ordered[1:] == ordered[:-1]
        self._alone[1:] &= ~repeats
        self._alone[:-1] &= ~repeats
        self.is_unique = not repeats.any()

    def find(self, wanted: Array) -> Iterator[Positions]:
        """Yield the position of each wanted value, if all of them are there just once."""
        ordered, asked = self._values[self._order], np.argsort(wanted)
        at = np.empty(len(wanted), np.intp)
        at[asked] = np.searchsorted(ordered, wanted[asked]).clip(max=len(ordered) - 1)
        if (ordered[at] == wanted).all() and self._alone[at].all():
            yield self._order[at].astype(np.intp)


class _Parts:
    """Finds and takes the rows of one prediction, which it must not keep alive."""

    def __init__(self, whole: Prediction) -> None:
        self._index = whole.rows.index
        self._scores = whole.outputs[:, -1] if whole.outputs.ndim == 2 else whole.outputs
        self._taken: dict[int, Prediction] = {}

    @cached_property
    def _by_index(self) -> _Sorted | None:
        return None if self._index is None else _Sorted(self._index)

    @cached_property
    def _by_score(self) -> _Sorted:
        return _Sorted(self._scores)

    def places(self, values: Array, named: Rows | None) -> Iterator[Positions]:
        """Yield where the rows may lie: by their index, or by values that occur only once."""
        if named is not None and named.index is not None and self._by_index:
            yield from self._by_index.find(named.index) if self._by_index.is_unique else ()
        scores, given = self._scores, values[:, -1] if values.ndim == 2 else values
        # Rows with equal outputs may differ in all else, such as having been trained on.
        if scores.dtype.kind == given.dtype.kind == "f" and scores.ndim == given.ndim == 1:
            yield from self._by_score.find(given)

    def take(self, whole: Prediction, positions: Positions) -> Prediction:
        """Return the rows as the same object each time, since pairs are told apart by that."""
        if (key := digest(positions.astype(np.uint64))) not in self._taken:
            if len(self._taken) >= _MOST_KEPT:
                del self._taken[next(iter(self._taken))]
            self._taken[key] = replace(
                whole,
                rows=whole.rows.take(positions),
                outputs=whole.outputs[positions],
                original=None,
                called_on=(None, None),
                again=None,
            )
        return self._taken[key]


_known: "weakref.WeakKeyDictionary[Prediction, _Parts]" = weakref.WeakKeyDictionary()


def from_subset(
    values: Array,
    named: Rows | None,
    predictions: Iterable[Prediction],
    origin: Origin,
    truth: Array | None,
) -> Derivation | None:
    """Return how the values follow from part of a prediction that the source leads to.

    ``named`` are the same rows, with their index.
    """
    enough = [p for p in predictions if _FEWEST_ROWS <= len(values) <= len(p.outputs) <= _MOST_ROWS]
    led = [p for p in enough if not p.folds and origin.leads_to(p)]
    parts = [
        known.take(whole, positions)
        for whole in led[:_MOST_TRIED]
        for known in [_known.setdefault(whole, _Parts(whole))]
        for positions in known.places(values, named)
        # A row that comes twice was resampled.
        if len(np.unique(positions)) == len(positions)
    ]
    found = attribute(values, None, parts, origin, truth)
    if found is None or found.loose:
        return None
    # Rows that were picked by their errors are no fair sample of held-out ones.
    by_errors = SUBTRACTS in origin.uses() or COMPARES in origin.uses()
    return replace(found, replay=None, loose=True) if by_errors else found
