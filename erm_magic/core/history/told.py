"""Which findings the cards so far have shown in full, so that each cause is told once."""

import re
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

from erm_magic.core.findings import is_about_model
from erm_magic.core.results.evaluation import Finding

_MOST_KEPT = 2000
# These are one fault, whichever model or metric their message names.
_ONE_CAUSE = ("test-reuse", "train-only", "swapped-arguments")


def cause_of(finding: Finding) -> Hashable:
    """Return what is the same when the same fault is found again, whatever the model's score."""
    if is_about_model(finding) or finding.code in _ONE_CAUSE:
        return finding.code, finding.severity
    cause = finding.message.partition(". ")[0]
    return finding.code, finding.severity, re.sub(r"(?<![\w`])\d[\d,.]*", "", cause)


class Told:
    """The cell that first showed each cause on each set of rows, and each model's first metric."""

    def __init__(self) -> None:
        self._cells: dict[Hashable, int] = {}
        self._metrics: dict[Hashable, tuple[str, int | None]] = {}

    def is_secondary(self, model: Hashable, metric: str, cell: int | None) -> bool:
        """Whether an earlier card gave this model, on the same rows, in another metric."""
        first, _ = self._metrics.setdefault(model, (metric, cell))
        _trim(self._metrics)
        return first != metric

    def mark(self, finding: Finding, rows: Hashable, cell: int | None) -> Finding:
        """Return the finding with the earlier cell that showed it, if one did."""
        if cell is None:
            return finding
        cause = cause_of(finding)
        keys = [(cause, rows), (cause, "made in", finding.cell)]
        first = min(self._cells.get(key, cell) for key in keys)
        self._cells |= dict.fromkeys(keys, first)
        _trim(self._cells)
        return finding if first == cell else replace(finding, shown_in=first)

    def forget(self, cells: Collection[int]) -> None:
        """Drop what these cells showed: their cards are gone."""
        self._cells = {key: cell for key, cell in self._cells.items() if cell not in cells}
        self._metrics = {key: own for key, own in self._metrics.items() if own[1] not in cells}


def _trim(table: dict[Hashable, Any]) -> None:
    while len(table) > _MOST_KEPT:
        del table[next(iter(table))]
