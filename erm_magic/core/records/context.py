"""What is known of a score's rows beyond the model's own columns.

Arrays have one entry for each training row and then each scored row, or for each row of a
cross-validation.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from erm_magic.core.records.columns import Columns, Floats
from erm_magic.core.records.rows import Positions

# Gives the model's outputs on other values of the scored rows' columns, or None if it may not.
PredictAgain = Callable[[Floats], Any]


@dataclass(frozen=True, eq=False)
class Ranking:
    """Columns that a call scored against the labels. It ``saw_scored`` rows, or only others."""

    by: str
    strength: Mapping[Any, float]
    cell: int | None
    saw_scored: bool


@dataclass(frozen=True, eq=False)
class Grouping:
    """Labels that a ``groupby`` read, with each one's group; ``rows`` says which are ours."""

    key: str
    codes: Positions
    labels: Floats
    rows: Positions
    cell: int | None = None


@dataclass(frozen=True, eq=False)
class Context:
    """The rows' surroundings. Scores on the same rows share one, and with it the checks' work.

    Attributes
    ----------
    order, beside
        Each row's position in the data that it came from, and that data's columns.
    dated_by
        The column of dates that sorts that data.
    population
        The labels of a longer table that the rows were picked from, and how often it has each.
    settled
        Of ``groups`` and ``time``, those that the user has said not to ask about.
    overheard
        Whether any groups are known only from some splitter, and were not declared.
    unmatched
        Of the same two, those that were declared by a column that was not found, with its name.
    affordable, thorough
        Whether the columns are checked at all, and whether whatever that costs.
    memo
        What the checks have found.
    """

    order: Positions | None = None
    beside: Columns | None = None
    dated_by: str | None = None
    population: tuple[Floats, Positions] | None = None
    rankings: tuple[Ranking, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    settled: frozenset[str] = frozenset()
    overheard: bool = False
    unmatched: Mapping[str, str] = field(default_factory=dict)
    affordable: bool = True
    thorough: bool = True
    memo: dict[Any, Any] = field(default_factory=dict)


def indexed(*parts: Any) -> Context:
    """Return the context of pandas objects, whose index may still number their source's rows."""
    indexes: list[Any] = [getattr(part, "index", None) for part in parts]
    if not all(getattr(getattr(index, "dtype", None), "kind", "") == "i" for index in indexes):
        return Context()
    order = np.concatenate([np.asarray(index, np.intp) for index in indexes])
    return Context(order if len(np.unique(order)) == len(order) else None)
