"""What is independent among a set of rows: each row, each group, or each block in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics import as_targets, factorize
from erm_magic.core.metrics.arrays import Array


@dataclass(frozen=True, eq=False)
class Units:
    """What is independent: the rows (``codes`` is None), their groups, or blocks in time.

    ``lone`` says that the rows came in groups, and that each group here has one row. Rows in
    time have their ``ranks`` in it, and once a score is known, the ``memory`` of its errors.
    """

    codes: Array | None = None
    ordered: bool = False
    lone: bool = False
    ranks: Array | None = None
    memory: float = 0.0

    def size(self, n: int) -> int:
        """Return the number of observations among ``n`` rows: groups, memories or rows."""
        if self.ordered:
            return max(1, round(n / max(1, self.memory)))
        return n if self.codes is None else int(self.codes.max()) + 1


ROWS = Units()


def time_blocks(ranks: Array, count: int) -> Array:
    """Return each row's block, of at most ``count``. Rows of one time stay together."""
    blocks = ranks * min(count, len(ranks)) // len(ranks)
    return np.asarray(np.cumsum(np.bincount(blocks) > 0)[blocks] - 1)


def find_units(n: int, groups: Any, *, ordered: bool | Array) -> Units:
    """Return the units. ``ordered`` is each row's time, or says that the rows are in order."""
    times = ordered if np.ndim(ordered) else np.arange(n) if ordered else None
    if groups is not None:
        names = as_targets(groups, "groups")
        if names.shape != (n,):
            raise InputError(f"groups has shape {names.shape} for {n:,} rows. Pass one per row.")
        distinct, codes = factorize(names)
        if len(distinct) < n:
            return Units(codes)
    if times is not None:
        ranks = np.searchsorted(np.sort(times), times)
        # Few and long, so that the blocks of a series with a short memory are nearly independent.
        return Units(time_blocks(ranks, round(1.5 * n ** (1 / 3))), ordered=True, ranks=ranks)
    return ROWS if groups is None else Units(lone=True)
