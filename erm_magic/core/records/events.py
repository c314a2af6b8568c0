"""What a cell did: fits, scores, cross-validations and searches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.metrics import Metric, Scored
from erm_magic.core.records.fingerprints import Hashes, locate
from erm_magic.core.records.rows import Sample

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Learner:
    """An estimator's name, the class of its last step, and its parameters as text."""

    name: str
    family: str
    settings: tuple[tuple[str, str], ...] = ()

    @cached_property
    def key(self) -> int:
        """A hash that is the same for the same parameters."""
        return hash((self.family, self.settings))


@dataclass(frozen=True, eq=False)
class Fit:
    """One call of ``fit``.

    Attributes
    ----------
    complete
        Whether ``sample`` is all that the model has learned from. A network or a warm start may
        carry on from an earlier fit.
    stopped_at
        The iteration budget, when the optimizer used it up.
    stopped_on
        The rows that decided when training stopped early.
    """

    learner: Learner
    sample: Sample
    cell: int
    complete: bool = True
    stopped_at: int | None = None
    stopped_on: Sample | None = None

    def is_training_score(self, scored: Sample) -> bool:
        """Whether scoring these rows asks for the training score, rather than leaks it."""
        rows, trained = scored.rows, self.sample.rows
        if rows.part and rows.part.held_out:
            return trained.part is not None and not trained.part.held_out and self._is(scored)
        if self._is(scored):
            return True
        from_training_part = any(r.part and not r.part.held_out for r in (rows, trained))
        # With few distinct rows, fresh ones are all found among the training rows too.
        telling = rows.part is not None or rows.collision * len(trained) < 1
        return (
            from_training_part and telling and bool(locate(rows.values, trained.values).min() >= 0)
        )

    def _is(self, scored: Sample) -> bool:
        return scored.rows.as_set == self.sample.rows.as_set


@dataclass(frozen=True)
class Candidate:
    """What makes a model new: its parameters and training rows, or its predictions.

    One fit has predictions of several kinds, so ``outputs`` are compared within a ``method``.
    """

    fit: int | None
    method: str
    outputs: int


@dataclass(frozen=True, eq=False)
class Place:
    """Where a call was made.

    Attributes
    ----------
    site
        The user's frames, which are the same on every turn of a loop.
    splitting
        The latest splitter that the cell started: its number, and the rows that it was given.
    steered
        Whether a tuning library chose the model, in the light of earlier scores.
    """

    cell: int
    site: tuple[tuple[str, int, int], ...] = ()
    splitting: tuple[int, int] | None = None
    steered: bool = False


@dataclass(frozen=True, eq=False)
class Score:
    """One metric on one set of predictions.

    Attributes
    ----------
    scored
        None once a long loop has filled the cell's allowance: the model is then only counted.
    on_training_rows
        Whether the user asked for a training score.
    train, train_note
        The same metric on the fit's training rows, and why it is missing or from a sample.
    unswapped
        The right value, when truth and prediction were swapped.
    against_itself
        Whether the model's own predictions were passed as the labels.
    tuned_threshold
        Whether the decision threshold was read off these rows.
    groups, training_groups
        The group of each scored and of each training row, where groups are known.
    for_validation
        Whether these rows are meant for choosing, with others held back.
    rows_known
        False when only the number of correct rows was seen, and not which they were.
    """

    place: Place
    learner: Learner
    candidate: Candidate
    sample: Sample
    metric: Metric
    value: float
    scored: Scored | None
    label: str | None = None
    fit: Fit | None = None
    on_training_rows: bool = False
    train: Scored | None = None
    train_note: str | None = None
    unswapped: float | None = None
    against_itself: bool = False
    tuned_threshold: bool = False
    groups: Hashes | None = None
    training_groups: Hashes | None = None
    for_validation: bool = False
    rows_known: bool = True


@dataclass(frozen=True, eq=False)
class Folded:
    """Rows that were cross-validated, with each fold's test size and one fold's positions."""

    sample: Sample
    test_sizes: tuple[int, ...]
    fold: tuple[Positions, Positions] | None = None
    groups: Hashes | None = None


@dataclass(frozen=True, eq=False)
class Validation:
    """A learner's fold scores, in the metric's own sign.

    ``pooled`` is the score of all out-of-fold predictions at once, when that is what was shown.
    """

    place: Place
    learner: Learner
    rows: Folded
    metric: Metric
    scores: tuple[float, ...]
    train_scores: tuple[float, ...] | None = None
    label: str | None = None
    pooled: float | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """A finished search over settings. ``search`` is a shallow copy, kept until the cell ends."""

    place: Place
    search: Any
    rows: Folded
    winner: Learner
    tuned: frozenset[str]
    tried: int


Record = Score | Validation | Search
