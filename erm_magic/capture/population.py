"""The labels of the table that rebalanced rows were picked from."""

from collections.abc import Sequence

import numpy as np

from erm_magic.capture.frames import Frames
from erm_magic.core.records.columns import Floats, rows_at, some
from erm_magic.core.records.fingerprints import as_table
from erm_magic.core.records.rows import Positions, Sample

# People balance a few classes, to counts that are multiples of each other and not tiny.
_MOST_CLASSES, _FEWEST_ROWS = 20, 20
# So many rows show which column holds the labels.
_PROBED_ROWS = 64


def population(samples: Sequence[Sample], frames: Frames) -> tuple[Floats, Positions] | None:
    """Count the longest table's labels, if it has more rows and ours have balanced classes."""
    kept = [sample.labels.columns for sample in samples]
    sides = [c.values for c in kept if c and c.whole and c.values is not None]
    if len(sides) < len(samples) or any(side.shape[1] > 1 for side in sides):
        return None
    labels = np.concatenate(sides)
    probe = some(len(labels), _PROBED_ROWS)
    if len(np.unique(labels[probe])) > _MOST_CLASSES:
        return None
    counts = np.unique(labels, return_counts=True)[1]
    if counts.min() < _FEWEST_ROWS or (counts % counts.min()).any():
        return None
    if not (found := frames.holding(samples, more=1)):
        return None
    source, at = max(found, key=lambda pair: len(pair[0].data))
    same = (as_table(rows_at(source.data, at[probe])) == labels[probe]).all(axis=0)
    if not same.any():
        return None
    column = as_table(source.column(source.names[same.argmax()])).astype(np.float64)
    values, sizes = np.unique(column, return_counts=True)
    ours = np.isin(values, labels)
    return (values[ours], sizes[ours]) if ours.sum() == len(counts) else None
