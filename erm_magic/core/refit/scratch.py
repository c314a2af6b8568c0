"""Memory for the rows that one refit after another takes.

Large arrays that are freed go back to the system, and touching new ones costs more than a quick
fit does.
"""

import math
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The allocator reuses smaller blocks by itself.
_SMALLEST_BYTES = 2**17
# A refit holds its training rows, its test rows and the training rows to score.
_MOST_BLOCKS = 3


class Scratch:
    """Lends blocks of memory, each again once no array refers to it. It is never sent along."""

    def __init__(self) -> None:
        self._blocks: list[tuple[memoryview, weakref.ref[NDArray[Any]]]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Scratch, ()

    def take(self, array: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
        """Return a copy of some rows, which its holder may change or keep."""
        shape = len(rows), *array.shape[1:]
        size = math.prod(shape) * array.itemsize
        if size < _SMALLEST_BYTES or array.dtype.kind not in "biuf":
            return np.asarray(array.take(rows, axis=0))
        # In its default mode, take fills an array of its own first.
        taken = self._lend(size).view(array.dtype).reshape(shape)
        array.take(rows, 0, taken, "wrap")
        return taken

    def _lend(self, size: int) -> NDArray[np.uint8]:
        with self._lock:
            free = [block for block in self._blocks if block[1]() is None and len(block[0]) >= size]
            chosen = min(free, key=lambda block: len(block[0]), default=None)
            memory = chosen[0] if chosen else np.empty(size, np.uint8).data
            # Every view of this array has it as its base, and so keeps it alive.
            lent = np.frombuffer(memory, np.uint8, size)
            others = [block for block in self._blocks if block is not chosen]
            self._blocks = [*others, (memory, weakref.ref(lent))][-_MOST_BLOCKS:]
            return lent
