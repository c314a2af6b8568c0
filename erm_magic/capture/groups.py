"""Which group each row belongs to, as splitters were told."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.capture.arrays import snapshot
from erm_magic.capture.memory import Recent
from erm_magic.capture.source import Uses
from erm_magic.core.records.fingerprints import Hashes, hash_rows, locate
from erm_magic.core.records.rows import Positions, Rows, Sample
from erm_magic.core.records.searches import FoldLog

# Rows tell their group if nearly all equal rows are in one group.
_TELLING_SHARE = 0.99
# A column names rows if few of its values repeat or are missing. This many columns are tried.
_DISTINCT_SHARE, _MOST_COLUMNS = 0.9, 3


@dataclass(frozen=True, eq=False)
class _GroupedRows:
    """Rows with their groups. ``clues`` stand in the source for the statement that split them."""

    rows: Rows
    groups: Hashes
    telling: bool
    folds: FoldLog
    clues: Uses

    def groups_of(self, rows: Rows) -> Hashes | None:
        """Return the groups of rows that are all among these, and so are known by their values."""
        # One look at the first row spares sorting for the rows of other data.
        if not self.telling or not (self.rows.origin == rows.origin[0]).any():
            return None
        found = locate(rows.origin, self.rows.origin)
        return self.groups[found] if found.min() >= 0 else None


class Groups:
    """The groups of the latest rows that a splitter or a cross-validation was given."""

    def __init__(self) -> None:
        self._known: Recent[_GroupedRows] = Recent(most=4, most_bytes=50_000_000)

    def add(
        self, rows: Rows, groups: Any, folds: FoldLog, clues: Uses = frozenset()
    ) -> Hashes | None:
        """Remember the rows' groups, and the folds that are made of them."""
        if (names := snapshot(groups)) is None or names.shape != (len(rows),):
            return None
        hashes = hash_rows(names)
        telling = np.mean(hashes[locate(rows.origin, rows.origin)] == hashes) >= _TELLING_SHARE
        self._known.add(_GroupedRows(rows, hashes, bool(telling), folds, clues), 32 * len(rows))
        return hashes

    def on(self, test: Sample, train: Sample | None = None) -> tuple[Sample, Sample | None]:
        """Return the samples with the groups of their rows, where those are known."""
        for split in self._known:
            if (found := split.groups_of(test.rows)) is not None:
                known = train and train.declare(groups=split.groups_of(train.rows))
                return test.declare(groups=found), known
            if (places := _by_column(test.rows, split.rows)) is None:
                places = _fold_of(test, train, split.rows, split.folds)
            if places is not None:
                return test.declare(groups=split.groups[places]), train
        return test, train

    def lead_to(self, rows: Rows, uses: Callable[[], Uses]) -> bool:
        """Whether the source makes some rows of a split by groups, in which they would fit."""
        return any(
            not split.clues.isdisjoint(uses())
            for split in self._known
            if split.clues and any(len(rows) <= max(sizes) for sizes in split.folds.sizes[-1:])
        )

    def of_training_rows(self, trained: Rows) -> Hashes | None:
        """Return the groups of a model's training rows, where those are known."""
        for split in self._known:
            if (groups := split.groups_of(trained)) is not None:
                return groups
            if (found := _by_index(trained, split.rows)) is not None and found.min() >= 0:
                return split.groups[found]
            if split.folds.first and len(split.folds.first[0]) == len(trained):
                return split.groups[split.folds.first[0]]
        return None


def _by_index(some: Rows, split: Rows) -> Positions | None:
    """Return where the rows stood, or -1 for one that did not, if both have an index that tells."""
    if split.index is None or some.index is None or some.counts_up:
        return None
    return locate(some.index, split.index)


def _by_column(test: Rows, split: Rows) -> Positions | None:
    """Return where the rows stood, if a column of measurements that both have names each."""
    ours, theirs = (
        r.columns.values if r.columns and r.columns.whole else None for r in (test, split)
    )
    if ours is None or theirs is None or len(ours) > len(theirs):
        return None
    # Whole numbers, such as counts and ages, turn up in any table.
    measured = np.isfinite(ours[0]) & (ours[0] != ours[0].round(2))
    for j in np.flatnonzero(measured)[:_MOST_COLUMNS]:
        for k in np.flatnonzero((theirs == ours[0, j]).any(axis=0))[:1]:
            known = hash_rows(theirs[:, k])
            found = locate(hash_rows(ours[:, j]), known)
            if found.min() >= 0 and len(np.unique(known)) >= _DISTINCT_SHARE * len(known):
                return found
    return None


def _may_be_fold(rows: Rows, size: int) -> bool:
    """Whether training rows can be a fold of this size: as it was, resampled, or split again."""
    resampled = any(step.learns == "rows" for step in rows.steps)
    return bool(rows.part) or resampled or len(np.unique(rows.origin)) <= size <= len(rows)


def _fold_of(test: Sample, train: Sample | None, rows: Rows, folds: FoldLog) -> Any:
    """Return the fold that the rows are, though the splitter saw other columns of them.

    An index says so. Failing that, the sizes of both sides do.
    """
    fitting = [
        positions
        for positions, (trained, _) in zip(folds.tests, folds.sizes, strict=False)
        if len(positions) == len(test) and (train is None or _may_be_fold(train.rows, trained))
    ]
    if (found := _by_index(test.rows, rows)) is not None:
        if found.min() < 0 or not any(np.isin(found, fold).all() for fold in folds.tests):
            return None
        if len(np.unique(found)) == len(found):
            return found
        return fitting[-1] if fitting else None
    return fitting[-1] if fitting and test.rows.part is None else None
