"""What stands for a network's inputs, worked out on the device that holds them."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

# Rows of this many numbers are kept as they are, for the checks that read columns.
WIDEST_TABLE = 128
# An image is known by this many of its pixels, and a row of counts or tokens by this many columns.
_MOST_PIXELS, _MOST_COLUMNS = 1024, 2**15
# Of more outputs than this for each row, as from a thousand classes, only the largest is kept.
WIDEST_OUTPUT = 128
_MOST_PARTS = 16


def table_of(inputs: Sequence[Any], *, hashed: bool = False) -> Any:
    """Return a copy of narrow rows of numbers, and otherwise a column of their hashes."""
    torch = sys.modules["torch"]
    rows = [tensor.detach().reshape(len(tensor), -1) for tensor in inputs]
    narrow = len(rows) == 1 and rows[0].is_floating_point() and rows[0].shape[1] <= WIDEST_TABLE
    if narrow and not hashed:
        return rows[0].clone()
    total = 0
    for place, (tensor, flat) in enumerate(zip(inputs, rows, strict=True)):
        most = _MOST_PIXELS if tensor.ndim > 2 else _MOST_COLUMNS
        some = flat[:, :: math.ceil(flat.shape[1] / most) | 1]
        # Sums of whole numbers are the same in any batch and on any device. Padding adds zero.
        bits = some.float().contiguous().view(torch.int32) if some.is_floating_point() else some
        keys = _keys(bits.device)[place : place + bits.shape[1]]
        mixed = bits.to(torch.int64, copy=True).mul_(keys)  # In place, it is 3 times as fast.
        total = total + mixed.sum(1, keepdim=True).to(rows[0].device)
    return total


@functools.lru_cache(maxsize=8)
def _keys(device: Any) -> Any:
    odd = np.random.default_rng(0).integers(0, 2**62, _MOST_COLUMNS + _MOST_PARTS**2) * 2 + 1
    return sys.modules["torch"].from_numpy(odd).to(device)
