"""A scaler before a linear model with an intercept, which only weighs each column's penalty."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from erm_magic.core.records.columns import Floats

# The options that may take any value. All others must have their defaults.
_FREE = {
    StandardScaler: {"copy", "with_mean"},
    MinMaxScaler: {"copy"},
    MaxAbsScaler: {"copy"},
    RobustScaler: {"copy", "with_centering"},
}
# A scaler leaves a column alone whose scale is lost in rounding. Those near that are refitted.
_LEAST_SCALE = 1e-7


def only_weighs(scaler: Any, model: Any) -> bool:
    """Say whether `squared_scales` knows all that the scaler does to the model's fit."""
    if (free := _FREE.get(type(scaler))) is None or model.fit_intercept is not True:
        return False
    given, usual = vars(scaler), vars(type(scaler)())
    return all(name in free or given[name] == value for name, value in usual.items())


def squared_scales(scaler: Any, grams: Floats, X: Floats, samples: Iterable[Any]) -> Floats | None:
    """Return the square of what each sample's columns are divided by; NaN where that is unsure.

    ``grams`` holds each sample's sums of products of its columns, the last of which is ones.
    """
    if scaler is None:
        return None
    if type(scaler) is StandardScaler:
        counts, width = grams[:, -1, -1:], X.shape[1]
        means = grams[:, -1, :width] / counts
        squares = np.diagonal(grams, axis1=1, axis2=2)[:, :width] / counts - means**2
    else:
        squares = np.array([_scales(scaler, X.take(rows, axis=0)) for rows in samples]) ** 2
    least = (_LEAST_SCALE * np.abs(X[0]).clip(_LEAST_SCALE)) ** 2
    return np.where(squares > least, squares, np.nan)


def _scales(scaler: Any, X: Floats) -> Any:
    columns = np.ascontiguousarray(X.T)
    if type(scaler) is RobustScaler:
        return np.subtract(*np.percentile(columns, [75, 25], axis=1))
    return np.ptp(columns, axis=1) if type(scaler) is MinMaxScaler else np.abs(columns).max(axis=1)
