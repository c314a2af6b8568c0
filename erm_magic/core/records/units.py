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

    ``lone`` says that the rows came in groups, and that each group here has one row.
    """

    codes: Array | None = None
    ordered: bool = False
    lone: bool = False

    def size(self, n: int) -> int:
        """Return the number of observations among ``n`` rows: the groups, or else the rows."""
        return n if self.codes is None or self.ordered else int(self.codes.max()) + 1


ROWS = Units()


def time_blocks(times: Array) -> Array:
    """Return each row's block: few and long, so that the blocks are nearly independent."""
    n, ranks = len(times), np.searchsorted(np.sort(times), times)
    return factorize(ranks * round(1.5 * n ** (1 / 3)) // n)[1]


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
        return Units(time_blocks(np.asarray(times)), ordered=True)
    return ROWS if groups is None else Units(lone=True)
