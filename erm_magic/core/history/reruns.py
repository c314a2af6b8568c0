"""Check the columns of the same rows once, though a sweep's runs each make their own records."""

from collections.abc import Hashable
from typing import Any

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.rows import Rows

# Room for each setting's own rows in a usual sweep. What was found may hold a copy of the columns.
_MOST_KEPT = 8


class CheckedRows:
    """What the checks of columns have found in the latest sets of rows."""

    def __init__(self) -> None:
        self._memos: dict[Hashable, dict[Any, Any]] = {}

    def share(self, case: Inspection) -> None:
        """Give the case what an earlier run found in its rows, and keep what it finds itself."""
        if (key := _key(case)) is None:
            return
        case.context.memo.update(self._memos.pop(key, {}))
        self._memos[key] = case.context.memo
        if len(self._memos) > _MOST_KEPT:
            del self._memos[next(iter(self._memos))]


def _key(case: Inspection) -> Hashable | None:
    """Return all that the checks read, or None if equal hashes would not mean equal rows."""
    context, train, test = case.context, case.train, case.test
    if not (train and test and train.rows.hashed and test.rows.hashed):
        return None
    # Every fitted tree ranks its own columns, but only a ranking of more can have picked them.
    width = len(train.rows.columns.names) if train.rows.columns else 0
    ranked = frozenset(
        (r.saw_scored, *r.strength.items()) for r in context.rankings if len(r.strength) > width
    )
    grouped = frozenset((g.key, digest(g.codes), digest(g.rows)) for g in context.groupings)
    beside = context.beside and (context.beside.names, _digest(context.beside.values))
    sides = (_of_rows(rows) for side in (train, test) for rows in (side.rows, side.labels))
    return (
        case.record.site.cell,
        case.folded,
        _digest(context.order),
        beside,
        ranked,
        grouped,
        *sides,
    )


def _of_rows(rows: Rows) -> Hashable:
    arrays = rows.values, rows.origin, rows.groups, rows.times, rows.weights
    steps = frozenset((step.learns, digest(seen)) for step, seen in rows.steps.items())
    return *map(_digest, arrays), steps, rows.columns and rows.columns.names


def _digest(array: Any) -> int | None:
    return None if array is None else digest(array)
