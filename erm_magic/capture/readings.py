"""Calls that read labels ahead of a fit: those that rank columns, and those that group rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.capture import facts
from erm_magic.capture.adapters import adapter_of
from erm_magic.capture.calls import packages_of
from erm_magic.capture.memory import Recent
from erm_magic.core.faults import contained
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.context import Grouping, Ranking
from erm_magic.core.records.fingerprints import Hashes, locate
from erm_magic.core.records.learners import last_step
from erm_magic.core.records.rows import Positions, Sample, index_hashes

# A cell's first few calls are read, each in up to 10 ms.
_MOST_IN_A_CELL, _MOST_ROWS, _MOST_SCORES = 6, 100_000, 2_500_000
# An index of text or tuples is that slow to hash on far fewer rows.
_MOST_NAMED_ROWS = 5000
# Nobody needs a model to pick among fewer columns, and with more rows it flatters nothing.
_FEWEST_COLUMNS, _MOST_RANKED_ROWS = 14, 20_000


@dataclass(frozen=True, eq=False)
class _ColumnScores:
    """``scores`` has one entry for each name, or one for each pair of them."""

    by: str
    names: tuple[Any, ...]
    scores: Floats
    n: int
    index: Hashes | None
    cell: int


@dataclass(frozen=True, eq=False)
class _Grouping:
    key: str
    codes: Positions
    values: Floats
    index: Hashes
    cell: int


class Readings:
    """The latest such calls."""

    def __init__(self) -> None:
        self._ranked: Recent[_ColumnScores] = Recent(most=24, most_bytes=12_000_000)
        self._grouped: Recent[_Grouping] = Recent(most=12, most_bytes=10_000_000)
        self._read = 0, 0

    def ranked(self, fact: facts.Ranked, cell: int) -> None:
        """Remember how a call scored the columns of some data."""
        data, scores = fact.data, fact.scores
        if np.size(scores) <= _MOST_SCORES and len(getattr(data, "shape", ())) == 2:
            names = getattr(scores, "index", getattr(data, "columns", range(data.shape[1])))
            small = (
                _FEWEST_COLUMNS <= len(names) == len(scores) and data.shape[0] <= _MOST_RANKED_ROWS
            )
            if small and self._has_room(cell):
                index = index_hashes(data.index) if hasattr(data, "iloc") else None
                strength = np.nan_to_num(np.abs(np.asarray(scores, np.float32)))
                ranked = _ColumnScores(fact.by, tuple(names), strength, data.shape[0], index, cell)
                self._ranked.add(ranked, strength.nbytes + 8 * data.shape[0])

    def fitted(self, fact: facts.Fitted, cell: int) -> None:
        """Remember the weight that a known library's model gives to each column."""
        data, model = fact.source and fact.source.data, last_step(fact.model)
        shape: tuple[int, ...] = getattr(data, "shape", ())
        if len(shape) != 2 or shape[1] < _FEWEST_COLUMNS or shape[0] > _MOST_RANKED_ROWS:
            return
        if adapter_of(packages_of(type(model))[0]).afresh and self._has_room(cell, take=False):
            with contained():
                if (weights := _weights(model)) is not None and weights.shape == shape[1:]:
                    self.ranked(
                        facts.Ranked(f"a fitted {type(model).__name__}", data, weights), cell
                    )

    def grouped(self, fact: facts.Grouped, cell: int) -> None:
        """Remember a column of numbers, and the group of each of its rows."""
        column = fact.column
        numbers = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        most = _MOST_ROWS if column.index.dtype.kind in "iuM" else _MOST_NAMED_ROWS
        if numbers and 0 < len(column) <= most and self._has_room(cell):
            # Rows with no key are in no group, and here make one of their own.
            codes = np.nan_to_num(np.asarray(fact.codes(), float) + 1).astype(np.intp)
            values, index = np.array(column, np.float64), index_hashes(column.index)
            self._grouped.add(_Grouping(fact.key, codes, values, index, cell), 24 * len(codes))

    def rankings(self, samples: Sequence[Sample]) -> Iterator[Ranking]:
        """Yield the rankings of columns, each with whether it read the last sample's rows."""
        n, scored, labels = sum(map(len, samples)), samples[-1].rows, samples[-1].labels.columns
        for ranked in self._ranked:
            scores, label = ranked.scores, labels.names[0] if labels else None
            if scores.ndim == 2:
                if label not in ranked.names:
                    continue
                scores = scores[ranked.names.index(label)]
            saw = ranked.n == n
            if ranked.index is not None and scored.index is not None and not scored.counts_up:
                saw = ranked.n >= n and int(locate(scored.index, ranked.index).min()) >= 0
            strength = dict(zip(ranked.names, scores.tolist(), strict=True))
            if isinstance(label, str):
                strength.pop(label, None)
            yield Ranking(ranked.by, strength, ranked.cell, bool(saw))

    def groupings(self, samples: Sequence[Sample], order: Positions | None) -> Iterator[Grouping]:
        """Yield the groupings of a column that holds the labels of all of these rows."""
        columns = [sample.labels.columns for sample in samples]
        parts = [c.values[:, 0] for c in columns if c and c.whole and c.values is not None]
        indexes = [sample.rows.index for sample in samples if sample.rows.index is not None]
        for seen in self._grouped if len(parts) == len(samples) else ():
            if len(seen.values) < len(labels := np.concatenate(parts)):
                continue
            ways = [np.arange(len(labels)) if order is None else order]
            if len(indexes) == len(samples):
                ways.insert(0, locate(np.concatenate(indexes), seen.index))
            for at in ways:
                inside = at.min() >= 0 and at.max() < len(seen.values) and np.bincount(at).max() < 2
                if inside and np.array_equal(seen.values[at], labels):
                    yield Grouping(seen.key, seen.codes, seen.values, at, seen.cell)
                    break

    def _has_room(self, cell: int, *, take: bool = True) -> bool:
        count = self._read[1] if self._read[0] == cell else 0
        self._read = cell, count + take
        return count < _MOST_IN_A_CELL


def _weights(model: Any) -> Floats | None:
    """Return a model's importances or coefficients. A forest's own property would start threads."""
    held = vars(model)
    if isinstance(held.get("coef_"), np.ndarray):
        return np.asarray(np.abs(np.atleast_2d(held["coef_"])).sum(axis=0))
    if type(model).__name__.startswith(("RandomForest", "ExtraTrees")):
        trees = (tree.tree_.compute_feature_importances() for tree in held["estimators_"])
        return np.asarray(np.sum(list(trees), axis=0))
    return (
        np.asarray(model.feature_importances_)
        if hasattr(type(model), "feature_importances_")
        else None
    )
