"""The subgroups that a column divides rows into, with names that are safe to save."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import narwhals as nw
import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import is_name, numbered
from erm_magic.core.tensors import joined

MISSING = "(missing)"
# Each subgroup takes a millisecond or more, and half a kilobyte of the saved notebook.
MOST_SUBGROUPS = 1000
_LONGEST_NAME = 60
_UNNAMED = "group"


@dataclass(frozen=True, eq=False)
class Slices:
    """Each row's subgroup, as a position in ``names``."""

    column: str
    names: Sequence[str]
    codes: Array

    def positions(self) -> list[Array]:
        """Return the rows of each subgroup, in their order."""
        order = np.argsort(self.codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.codes))[:-1])


def slices_of(by: Any, n: int) -> Slices:
    """Return the subgroups of a column, or of all the columns of a frame or a dict together.

    >>> slices_of({"sex": ["f", None, "m", "f"]}, 4).names
    ['f', 'm', '(missing)']
    """
    columns = _columns(by)
    parts = [_coded(values, n) for _, values in columns]
    names, codes = parts[0]
    for more, others in parts[1:]:
        pairs, codes = np.unique(codes * len(more) + others, return_inverse=True)
        _check_count(len(pairs))
        names = [f"{names[pair // len(more)]}, {more[pair % len(more)]}" for pair in pairs.tolist()]
    return Slices(", ".join(column_name(name) for name, _ in columns), names, codes)


def column_name(name: Any) -> str:
    """Return a column's name as it may be shown."""
    return _UNNAMED if name is None or name == "" else name_of(name).replace(" = ", "=")


def name_of(value: Any) -> str:
    """Return a subgroup's value as text, unless it reads like an address, an account or a key."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple):
        return ", ".join(map(name_of, value))
    if _is_missing(value):
        return MISSING
    if isinstance(value, float):
        text = f"{value:.6g}"
    elif isinstance(value, Enum | bytes):
        text = value.name if isinstance(value, Enum) else value.decode(errors="replace")
    elif isinstance(value, datetime.date):
        return str(value).removesuffix(" 00:00:00")
    elif isinstance(value, str | int) or type(value).__name__ in ("Interval", "Period", "Decimal"):
        text = " ".join(str(value).split())
    else:
        return f"({type(value).__name__})"
    return (text[:_LONGEST_NAME] or "(empty)") if is_name(text) else "(name hidden)"


def _is_missing(value: Any) -> bool:
    absent = type(value).__name__ in ("NoneType", "NAType", "NaTType")
    return absent or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _columns(by: Any) -> list[tuple[Any, Any]]:
    if isinstance(by, dict) or nw.dependencies.is_pandas_dataframe(by):
        found = list(by.items())
    elif nw.dependencies.is_polars_dataframe(by):
        found = [(column.name, column) for column in by.get_columns()]
    elif isinstance(by, list | tuple) and by and all(hasattr(part, "to_frame") for part in by):
        found = [(part.name, part) for part in by]
    else:
        found = [(getattr(by, "name", None), by)]
    if not found:
        raise InputError("by has no columns. Pass one value per row, such as a column of X.")
    return found


def _coded(column: Any, n: int) -> tuple[list[str], Array]:
    """Return the names of a column's values, with all kinds of missing value as one, and codes."""
    column = joined(column, "by", rows=n)
    if np.ma.isMA(column):
        column = column.tolist()
    values = np.asarray(column, object if isinstance(column, list | tuple) else None)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (n,):
        given = f"has shape {values.shape}" if values.ndim else f"has one {type(column).__name__}"
        hint = "X_test.region, or df.region.loc[y_test.index]"
        raise InputError(f"by {given} for {n:,} rows. Pass one value per row, such as {hint}.")
    if values.dtype.kind in "biufmM":
        distinct, codes = np.unique(values, return_inverse=True)
        _check_count(len(distinct))
        return numbered([name_of(value) for value in distinct]), codes
    items = values.tolist()
    try:
        seen = dict.fromkeys(items)
    except TypeError as error:
        raise InputError("by holds lists or dicts. Pass one plain value per row.") from error
    known = [item for item in seen if not _is_missing(item)]
    _check_count(len(known))
    names = {item: name_of(item) for item in known}
    places = {item: place for place, item in enumerate(sorted(known, key=names.__getitem__))}
    codes = np.fromiter((places.get(item, len(known)) for item in items), np.intp, n)
    return numbered([names[item] for item in places]) + [MISSING] * (len(known) < len(seen)), codes


def _check_count(count: int) -> None:
    if count > MOST_SUBGROUPS:
        raise InputError(
            f"by has {count:,} different values, and a table takes {MOST_SUBGROUPS:,}. "
            "Put them in bins, as with pd.qcut(column, 5), or merge the rare ones."
        )
