"""The cross-validations of one set of rows, taken together as a search."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from erm_magic.core.assess.fold_spread import centred, share_of
from erm_magic.core.bounds.luck import winners_luck
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, Search, Usage, main_of

# The fold scores that are kept for one set of rows. Later candidates count as independent ones.
_MOST_SCORES = 20_000
# More sets of columns than this are a selection of features, whose every step may build on the
# luck of the last. The luck of a fixed list covered only 58% to 85% of such searches on noise.
_MOST_TABLES = 10


class FoldRivals:
    """The fold scores of every learner that was tried, by metric and number of folds."""

    def __init__(self) -> None:
        self._gains: dict[Hashable, dict[Hashable, Array]] = defaultdict(dict)
        self._luck: dict[Hashable, float] = {}
        self._tables: set[int] = set()
        self._room = _MOST_SCORES

    def add(self, record: CrossValidation | Search) -> None:
        """Keep the scores of a learner, or of each setting of a search."""
        main = main_of(record)
        sample = main.turns[0].sample if main.turns else main.folds.sample
        if sample and len(self._tables) <= _MOST_TABLES:
            self._tables.add(sample.rows.as_set)
        names: list[Hashable] = [main.identity]
        scores = centred(main)[None]
        if isinstance(record, Search):
            names, scores = [(main.learner.family, name) for name in record.rivals], record.scores
        if scores.shape[1] < 2 or scores.size > self._room or not np.isfinite(scores).all():
            return
        gains = self._gains[key := _key(main)]
        self._room -= scores.shape[1] * len({*names} - gains.keys())
        gains.update(zip(names, scores * main.metric.sign, strict=True))
        self._luck.pop(key, None)

    def with_luck(self, usage: Usage, record: Record) -> Usage:
        """Return the usage with what picking adds to the best of the record's rivals."""
        if isinstance(record, Holdout) or usage.candidates < 2:
            return usage
        main = main_of(record)
        if not (gains := self._gains.get(key := _key(main))):
            return usage
        if key not in self._luck:
            self._luck[key] = winners_luck(np.array(list(gains.values())), share_of(main))
        compared = len(gains) if len(self._tables) <= _MOST_TABLES else 1
        return replace(usage, luck=self._luck[key], compared=compared)


def _key(record: CrossValidation) -> Hashable:
    return record.metric.name, record.metric.options, len(record.scores)
