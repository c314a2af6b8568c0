"""The labels of the table that rebalanced rows were picked from."""

from collections.abc import Sequence

import numpy as np

from erm_magic.capture.frames import Frames, UserTable
from erm_magic.core.records.columns import Floats, rows_at, some
from erm_magic.core.records.fingerprints import as_table
from erm_magic.core.records.rows import Positions, Sample

# People balance a few classes, to counts that are multiples of each other and not tiny.
_MOST_CLASSES, _FEWEST_ROWS = 20, 20
# So many rows show which column holds the labels, among so many.
_PROBED_ROWS, _MOST_COLUMNS = 64, 500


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
    classes, counts = np.unique(labels, return_counts=True)
    if counts.min() < _FEWEST_ROWS or (counts % counts.min()).any():
        return None
    for source, at in sorted(frames.holding(samples, more=1), key=lambda f: -len(f[0].data)):
        if (counted := _counted(source, at, labels[:, 0], probe)) is not None:
            return classes, counted
    return None


def _counted(
    source: UserTable, at: Positions, labels: Floats, probe: Positions
) -> Positions | None:
    """Count each class in the column that pairs off with the labels, whatever it calls them."""
    theirs, ours = as_table(rows_at(source.data, at[probe]))[:, :_MOST_COLUMNS], labels[probe]
    pairs_off = (theirs[:, None] == theirs) == (ours[:, None] == ours)[..., None]
    for j in np.flatnonzero(pairs_off.all(axis=(0, 1)))[:1]:
        column = as_table(source.column(source.names[j]))[:, 0]
        first, codes = np.unique(labels, return_index=True, return_inverse=True)[1:]
        if (column[at] == (names := column[at[first]])[codes]).all():
            return np.array([np.count_nonzero(column == name) for name in names])
    return None
