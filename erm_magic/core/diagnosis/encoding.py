"""Any X as numbers for the reference learners. The labels are never looked at."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder

from erm_magic.core.errors import InputError

_MOST_CATEGORIES = 40
_MOST_WORDS = 20_000


def encode(X: Any) -> Any:
    """Return X as a matrix: numbers standardized, categories one-hot, text as tf-idf.

    The matrix is sparse if X is, or if it holds text.
    """
    if sparse.issparse(X):
        matrix = sparse.csr_matrix(X, dtype=float, copy=True)
        np.nan_to_num(matrix.data, copy=False, posinf=0, neginf=0)
        return MaxAbsScaler().fit_transform(matrix)
    blocks = [_encode_column(column) for column in columns_of(X)]
    if any(sparse.issparse(block) for block in blocks):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def columns_of(X: Any) -> Iterator[NDArray[Any]]:
    """Yield each column: categories as text, and times as numbers."""
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError("X has two columns of one name. Rename or drop one.") from error
    if not isinstance(frame, nw.DataFrame):
        table = X if isinstance(X, np.ndarray) else np.array(X, object)
        yield from np.asarray(table).reshape(len(table), -1).T
        return
    for column in frame.iter_columns():
        if column.dtype in (nw.Categorical, nw.Enum):
            yield np.array([f"'{value}'" for value in column.to_list()], object)
        elif column.dtype in (nw.Datetime, nw.Date):
            yield column.dt.timestamp("ms").cast(nw.Float64).to_numpy()
        else:
            yield column.to_numpy()


def _encode_column(column: NDArray[Any]) -> Any:
    try:
        values = column.astype(float)
    except (TypeError, ValueError):
        return _encode_words([str(value) for value in column])
    known = np.isfinite(values)
    values = np.where(known, values, np.median(values[known]) if known.any() else 0)
    # Standardizing a rare flag would make an outlier of every row that has it.
    scale = np.ptp(values) / 2 if len(np.unique(values)) <= 2 else values.std()
    standard = (values - values.mean()) / (scale or 1)
    return standard[:, None] if known.all() else np.column_stack([standard, ~known])


def _encode_words(values: list[str]) -> Any:
    distinct = set(values)
    if (
        len(distinct) > _MOST_CATEGORIES
        and sum(" " in v.strip() for v in distinct) > len(distinct) / 2
    ):
        words = TfidfVectorizer(
            token_pattern=r"\w+|\S", sublinear_tf=True, max_features=_MOST_WORDS
        )
        return words.fit_transform(values)
    encoder = OneHotEncoder(max_categories=_MOST_CATEGORIES, drop="if_binary", sparse_output=False)
    return np.asarray(encoder.fit_transform(np.array(values, object)[:, None]))
