"""Data as people hold it, read without changing it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# Underscored, but part of scikit-learn's documented API.
from sklearn.utils import _safe_indexing

from erm_magic.core.errors import InputError


def count_rows(data: Any, name: str = "X") -> int:
    """Return the number of rows in an array, frame, sparse matrix or list."""
    shape = getattr(data, "shape", None)
    if shape:
        return int(shape[0])
    if shape is not None or isinstance(data, str | dict) or not hasattr(data, "__len__"):
        raise InputError(
            f"{name} must hold one entry per row; got {type(data).__name__}. "
            "Pass an array, a list or a data frame."
        )
    return len(data)


def take_rows(data: Any, rows: NDArray[np.intp]) -> Any:
    """Return the rows at the given positions, in the container that they came in."""
    return _safe_indexing(data.tocsr() if sparse.issparse(data) else data, rows)


@contextmanager
def kept_random_state() -> Iterator[None]:
    """Restore the global generators, which an unseeded estimator's fit or predict advances."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
