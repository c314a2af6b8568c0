"""A model's prediction, and what ties an array of the user's to it."""

import weakref
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from erm_magic.capture.training_score import TrainingOutputs
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.context import PredictAgain
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import Rows
from erm_magic.core.records.scores import CallSite, Folds
from erm_magic.core.results.evaluation import Evidence

Replay = Callable[[Array, Array], tuple[Array, Array] | None]


@dataclass(frozen=True, eq=False)
class Prediction:
    """A copy of what one call returned, with the fit that made it.

    ``trained`` holds the same call's result on the training rows, or the reason for none.
    ``folds`` is set for out-of-fold predictions. ``clues`` stand for the call in the source.
    ``called_on`` holds the model and its input, for as long as the user does. ``grouped`` says
    that the source takes the input from a split by groups. ``mode`` is what a network had left on.
    ``places`` are where the splitter had the rows, if the folds' predictions were only stacked.
    ``last`` is the final turn of the loop that filled it, and ``mixed`` are the members of a mix.
    ``last_batch`` is the size of the last of several batches that a network went through.
    """

    site: CallSite
    learner: Learner
    method: str
    rows: Rows
    outputs: Array
    original: "weakref.ref[Any] | None" = None
    classes: Array | None = None
    label: str | None = None
    fit: Fit | None = None
    trained: TrainingOutputs | str | None = None
    folds: Folds | None = None
    training_labels: Array | None = None
    called_on: "tuple[weakref.ref[Any] | None, ...]" = (None, None)
    clues: frozenset[str] = frozenset()
    again: PredictAgain | None = None
    grouped: bool = False
    mode: str | None = None
    places: Array | None = None
    last: "Prediction | None" = None
    mixed: "tuple[Prediction, ...]" = ()
    last_batch: int | None = None


@dataclass(frozen=True, eq=False)
class Derivation:
    """How an array came from a prediction.

    ``replay`` does the same to training labels and outputs, and returns None if it cannot.
    A ``decision`` is a new prediction in its own right, such as a thresholded probability. It is
    ``tuned_on_rows`` when the threshold is one of these rows' own scores. A ``loose`` one has
    settings that were read off the array, so that other rules would fit it as well. ``threshold``
    is the user's, or else the roundest one that gives the same decisions.
    """

    prediction: Prediction
    replay: Replay | None
    decision: bool = False
    tuned_on_rows: bool = False
    loose: bool = False
    threshold: float | None = None

    @property
    def evidence(self) -> Evidence:
        """How the link is known. One that cannot be replayed may have looked at the labels."""
        if self.replay is unchanged:
            return "observed"
        return "inferred" if self.loose and self.replay is None else "recomputed"


@dataclass(frozen=True)
class Origin:
    """What the source says an array was made from, and the numbers that it names. Read lazily."""

    uses: Callable[[], Collection[str]] = frozenset
    numbers: Callable[[], Collection[float]] = frozenset

    def leads_to(self, prediction: Prediction) -> bool:
        """Whether the source makes the array from this prediction."""
        return not prediction.clues.isdisjoint(self.uses())


def unchanged(y: Array, outputs: Array) -> tuple[Array, Array]:
    """Replay nothing: training labels and outputs stay as they are."""
    return y, outputs


def made_by(original: Any, predictions: Iterable[Prediction]) -> Prediction | None:
    """Return the prediction that returned this very object."""
    return next((p for p in predictions if p.original and p.original() is original), None)
