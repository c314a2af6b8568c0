"""A booster's container as rows that any learner can be refitted on."""

from typing import Any

import numpy as np
from scipy import sparse

from erm_magic.core.api.native.boosters import contents, is_container
from erm_magic.core.errors import InputError

_DENSE_CELLS = 50_000_000


def rows_in(X: Any, y: Any) -> tuple[Any, Any]:
    """Return X and y, taken out of a DMatrix, a Dataset or a Pool if X is one."""
    if not is_container(X):
        return X, y
    rows, labels, _ = contents(X)
    if rows is None or "c" in (getattr(X, "feature_types", None) or ()):
        raise InputError(
            f"This {type(X).__name__} does not give its rows back. Pass the frame that it was made "
            "from, and the labels: erm_magic.diagnose(model, X, y)."
        )
    if sparse.issparse(rows) and hasattr(X, "get_data") and np.prod(rows.shape) <= _DENSE_CELLS:
        # What a DMatrix leaves out is missing, and not zero.
        cells, rows = rows.tocoo(), np.full(rows.shape, np.nan)
        rows[cells.row, cells.col] = cells.data
    return rows, labels if y is None else y
