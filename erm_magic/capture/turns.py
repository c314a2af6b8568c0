"""The later folds of a long loop, which are known by their scores alone."""

import numbers
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from erm_magic.capture.arrays import key_of, rows_in
from erm_magic.capture.backlog import Backlog
from erm_magic.capture.facts import Measured
from erm_magic.capture.loops import FEWEST_ROWS, share_rows
from erm_magic.capture.scoring import merit
from erm_magic.core.records.learners import settings_of
from erm_magic.core.records.scores import CallSite, Holdout, UnreadFold

# This many turns, each with a fit and rows of its own, show that a loop goes over folds.
_FEWEST_READ = 2


@dataclass
class _FoldLoop:
    """The latest fold that was read, how many were, their best score, and the labels so far.

    A ``mixed`` line scores each fold more than once, and so is read in full.
    """

    latest: Holdout | None = None
    read: int = 0
    best: float = -np.inf
    labels: list[int] = field(default_factory=list)
    mixed: bool = False


class Turns:
    """Follows each learner's folds on each line, and adds unread scores to the last one read."""

    def __init__(self) -> None:
        self._loops: dict[Hashable, _FoldLoop] = {}
        self._reading: _FoldLoop | None = None
        self.lines: set[Hashable] = set()  # Those with scores that were only counted.

    def counts(self, fact: Measured, site: CallSite, asked: Hashable, backlog: Backlog) -> bool:
        """Count a score and say so, if it is one more fold and not the best one."""
        self._reading, value, n = None, (fact.values or [None])[0], rows_in(fact.truth)
        if (learner := _learner(backlog)) is None or not (n and isinstance(value, numbers.Real)):
            return False
        key = site.frames, site.splitting or n, asked, learner
        folds = self._loops.setdefault(key, _FoldLoop())
        if site.splitting is None or n >= FEWEST_ROWS:
            labels = key_of(fact.truth)
            folds.mixed |= [labels] == folds.labels[-1:]
            # Labels that come again show that an outer loop has started the folds afresh.
            if site.splitting is None and not folds.mixed and labels in folds.labels:
                folds = self._loops[key] = _FoldLoop()
            folds.labels.append(labels)
        if folds.latest is not None and not folds.mixed and folds.read >= _FEWEST_READ:
            higher = folds.latest.metric.higher_is_better
            score = float(value) if higher else abs(float(value))
            if site.splitting or (score if higher else -score) <= folds.best:
                fit = next(waiting.call for waiting in backlog if waiting.watched.learns)
                folds.latest.unread.append(UnreadFold(score, n, rows_in(fit.positional(0))))
                self.lines.add(site.frames)
                return True
        self._reading = folds
        return False

    def add(self, record: Holdout) -> None:
        """Take in the record of a score that was read in full."""
        folds, self._reading = self._reading, None
        if folds is None or record.fit is None or record.fit.earlier:
            return
        last, score = folds.latest, merit(record.outcome.value, record.metric)
        folds.read = folds.read + 1 if last and _is_next_fold(last, record) else 1
        folds.latest, folds.best = record, max(folds.best, score)


def _is_next_fold(last: Holdout, record: Holdout) -> bool:
    fits = {turn.fit and turn.fit.sample.rows.key for turn in (last, record)}
    moved = len(fits) > 1 and last.sample.rows.key != record.sample.rows.key
    return moved and bool(record.site.splitting or share_rows(last, record))


def _learner(backlog: Backlog) -> Hashable | None:
    """Return what tells a waiting fit from those of another learner, or on other data."""
    found: list[Any] = []
    for waiting in backlog:
        call, given = waiting.call, waiting.call.positional(0)
        if waiting.watched.learns:
            found += [type(call.owner), settings_of(call.owner), getattr(given, "shape", ())[1:]]
        elif waiting.watched.rows is None and rows_in(given):
            found.append(key_of(given))
    return tuple(found) if any(waiting.watched.learns for waiting in backlog) else None
