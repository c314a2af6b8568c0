"""Rows of a prediction, as a mask, a slice, a merge or a sorted frame leaves them."""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from erm_magic.capture.attribution import Derivation, Origin, Prediction, attribute
from erm_magic.capture.expressions import COMPARES, SUBTRACTS
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest, locate
from erm_magic.core.records.rows import Positions, Rows

# Looking rows up sorts the whole prediction, which for this many takes 20 ms.
_MOST_ROWS, _MOST_TRIED, _MOST_KEPT = 200_000, 3, 4
# Fewer rows may equal some stretch of a prediction by chance.
_FEWEST_ROWS = 2

# The same rows must be the same object each time, since pairs are told apart by that.
_taken: "weakref.WeakKeyDictionary[Prediction, dict[int, Prediction]]" = weakref.WeakKeyDictionary()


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
    led = [p for p in enough if not (p.folds or p.clues.isdisjoint(origin.uses()))]
    parts = [
        _take(whole, positions)
        for whole in led[:_MOST_TRIED]
        for positions in _places(values, named, whole)
        # A row that comes twice was resampled.
        if (positions >= 0).all() and len(np.unique(positions)) == len(positions)
    ]
    found = attribute(values, None, parts, origin, truth)
    if found is None or found.loose:
        return None
    # Rows that were picked by their errors are no fair sample of held-out ones.
    by_errors = SUBTRACTS in origin.uses() or COMPARES in origin.uses()
    return replace(found, replay=None, loose=True) if by_errors else found


def _places(values: Array, named: Rows | None, whole: Prediction) -> Iterator[Positions]:
    """Yield where the rows may lie: by their index, or by values that occur only once."""
    index, own = None if named is None else named.index, whole.rows.index
    if index is not None and own is not None and len(np.unique(own)) == len(own):
        yield locate(index, own)
    scores = whole.outputs[:, -1] if whole.outputs.ndim == 2 else whole.outputs
    given = values[:, -1] if values.ndim == 2 else values
    continuous = scores.dtype.kind == given.dtype.kind == "f" and scores.ndim == given.ndim == 1
    # Rows with equal outputs may differ in all else, such as having been trained on.
    if continuous and np.count_nonzero(np.isin(scores, given)) == len(given):
        yield locate(given, scores)


def _take(whole: Prediction, positions: Positions) -> Prediction:
    known, key = _taken.setdefault(whole, {}), digest(positions.astype(np.uint64))
    if key not in known:
        if len(known) >= _MOST_KEPT:
            del known[next(iter(known))]
        known[key] = replace(
            whole,
            rows=whole.rows.take(positions),
            outputs=whole.outputs[positions],
            original=None,
            called_on=(None, None),
            again=None,
        )
    return known[key]
