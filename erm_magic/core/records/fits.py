"""What a model learned from: its fit, the fits before it, and the rows that chose its settings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from erm_magic.core.records.fingerprints import Hashes, share_among
from erm_magic.core.records.rows import Positions, Rows, Sample

_SELDOM_ALIKE = 0.1


@dataclass(frozen=True, eq=False)
class Fit:
    """One call of ``fit``.

    Attributes
    ----------
    earlier
        The rows of the fits that it builds on, as after a warm start or around a frozen model.
    complete
        Whether ``sample`` and ``earlier`` are all that the model has learned from.
    stopped_on
        The rows that decided when training stopped, or which round was kept.
    run, epoch
        The same number for fits that carry on from one another, and the passes made so far.
    unit
        What ``epoch`` counts, where that is not passes over the rows.
    given
        The hash of all rows that it was handed, if it kept some of them back for validation.
    """

    sample: Sample
    cell: int | None = None
    earlier: tuple[Sample, ...] = ()
    complete: bool = True
    stopped_on: tuple[Sample, ...] = ()
    run: int | None = None
    epoch: float = 0
    unit: str = "epoch"
    given: int | None = None

    @cached_property
    def before(self) -> Sample | None:
        """The earlier fits' rows together, as in one pass over them."""
        if len(self.earlier) < 2:
            return next(iter(self.earlier), None)
        pairs = np.concatenate([sample.pairs for sample in self.earlier])
        _, first, counts = np.unique(pairs, return_index=True, return_counts=True)
        once = np.repeat(first, per_pass(counts, self.sample.rows.collision))
        values, origin, labels = (
            np.concatenate(columns)[once]
            for columns in zip(
                *((s.rows.values, s.rows.origin, s.labels.values) for s in self.earlier),
                strict=True,
            )
        )
        return Sample(
            Rows(values, origin, collision=self.sample.rows.collision), Rows(labels, labels)
        )

    def is_training_score(self, scored: Sample) -> bool:
        """Whether scoring these rows asks for the training score, rather than leaks it."""
        rows, trained = scored.rows, self.sample.rows
        same = rows.as_set in (trained.as_set, self.given)
        if rows.part and rows.part.held_out:
            return same and trained.part is not None and not trained.part.held_out
        if same or (self.earlier and rows.part is not None and self._learned(rows)):
            return True
        # A fold loop leaves the model fitted on most of the training part.
        if (
            rows.part
            and len(rows) < 2 * len(trained)
            and share_among(trained.values, rows.values) == 1
        ):
            return True
        from_training_part = any(r.part and not r.part.held_out for r in (rows, trained))
        # With few distinct rows, fresh ones are all found among the training rows too.
        telling = rows.part is not None or rows.collision * len(trained) < 1
        if from_training_part or not self.earlier or len(rows) <= len(trained):
            return telling and from_training_part and share_among(rows.values, trained.values) == 1
        return telling and self._learned(rows)

    def _learned(self, rows: Rows) -> bool:
        """Whether all of these rows were in this fit or an earlier one, as batches are."""
        samples = (self.sample, *self.earlier)
        return share_among(rows.values, np.concatenate([s.rows.values for s in samples])) == 1


def per_pass(counts: Positions, collision: float) -> Positions:
    """Return how often each row is in the data, given how often it came in all passes together.

    The data's own duplicates must stay: they tell how many scored rows have a copy by nature. An
    unfinished pass can only add to them, and so raises no false alarm.

    >>> per_pass(np.array([5, 4, 10, 5]), 0.0).tolist(), per_pass(np.array([20, 50]), 0.5).tolist()
    ([1, 1, 2, 1], [2, 5])
    """
    # Unless the columns take few values, some row is in the data just once.
    passes = counts.min() if collision * len(counts) < _SELDOM_ALIKE else np.gcd.reduce(counts)
    return np.asarray(counts // passes)


@dataclass(frozen=True, eq=False)
class Tuning:
    """Settings that were chosen by their scores on some rows.

    ``by_hand`` is True for a series of cross-validations, and False for a ``*SearchCV``.
    """

    rows: Hashes
    tried: int
    cell: int | None
    by_hand: bool
