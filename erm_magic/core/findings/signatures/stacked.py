"""The two sides of a split read as one array, without the copy that joining them takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from erm_magic.core.records.columns import Floats

# Sides of up to 8 MB are joined, which makes each reading faster.
_MOST_JOINED = 1_000_000


class Stacked:
    """Rows that follow each other, indexed by all or some rows, and then by columns if wanted."""

    def __init__(self, parts: Sequence[Floats]) -> None:
        small = len(parts) > 1 and sum(part.size for part in parts) <= _MOST_JOINED
        self._parts = [np.concatenate(parts)] if small else parts
        self.shape = sum(map(len, parts)), parts[0].shape[1]

    def __getitem__(self, key: Any) -> Floats:
        if len(self._parts) == 1:
            return np.asarray(self._parts[0][key])
        rows, column = key if isinstance(key, tuple) else (key, slice(None))
        first, second = self._parts
        if isinstance(rows, slice):
            return np.concatenate([first[:, column], second[:, column]])[rows]
        values = first[np.minimum(rows, len(first) - 1), column]
        later = rows >= len(first)
        values[later] = second[rows[later] - len(first), column]
        return np.asarray(values)
