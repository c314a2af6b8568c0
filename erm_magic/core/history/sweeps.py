"""A sweep as one entry of the notebook's summary."""

import math
from collections.abc import Sequence
from dataclasses import replace

from erm_magic.core.history.entries import Entry, leading
from erm_magic.core.history.ledger import TestSetUsage
from erm_magic.core.results.summary import RepeatedSweep
from erm_magic.core.results.sweep import Point, Setting, Sweep

_MOST_KEPT = 150


class RunningSweep:
    """The first run of each setting, on the rows that every run so far has scored."""

    def __init__(self) -> None:
        self._rows: set[TestSetUsage] | None = None
        self._settings: dict[Entry, tuple[Setting, ...]] = {}
        self._seen: set[tuple[Setting, ...]] = set()

    def add(self, entries: Sequence[Entry], settings: tuple[Setting, ...]) -> None:
        """Take the results of one run."""
        rows = {entry.usage for entry in entries if entry.usage}
        self._rows = rows if self._rows is None else self._rows & rows
        if settings not in self._seen:
            self._seen.add(settings)
            self._settings |= dict.fromkeys(entries, settings)
        kept = leading([e for e in self._settings if e.usage in self._rows], _MOST_KEPT)
        self._settings = {entry: self._settings[entry] for entry in kept}

    def best(self, sweep: Sweep) -> list[Entry]:
        """Return the best setting's results on each of those rows, named by that setting."""
        point, found = best_point(sweep), []
        own = [entry for entry, at in self._settings.items() if at == point.settings]
        for entry in own:
            label = setting_name(sweep, point) or entry.score.label
            score = replace(entry.score, label=label, sweep_of=len(self._seen))
            found.append(replace(entry, score=score) if len(self._seen) > 1 else entry)
        return found


def best_point(sweep: Sweep) -> Point:
    """Return the best setting, or the first where none is best."""
    return max(sweep.points, key=lambda point: (point.best, not math.isnan(point.test.center)))


def setting_name(sweep: Sweep, point: Point) -> str:
    """Return a setting as the user would type it."""
    values = (f"{value:.5g}" if isinstance(value, float) else value for value in point.settings)
    return ", ".join(f"{name}={value}" for name, value in zip(sweep.names, values, strict=True))


def repeated(sweep: Sweep, cell: int, *, spoiled: bool) -> list[RepeatedSweep]:
    """Return the line of a sweep with no one test set. Scores of unknown direction have no best."""
    point = best_point(sweep)
    if len(sweep.points) > 1 and not point.best:
        return []
    what = point.model, setting_name(sweep, point), sweep.metric, point.test.center
    return [RepeatedSweep(cell, *what, sweep.statistic, len(point.seeds), spoiled)]
