"""The three records of a score: on held-out rows, by cross-validation, and from a search."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from erm_magic.core.metrics import Metric, Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import Columns
from erm_magic.core.records.context import Context, PredictAgain
from erm_magic.core.records.fits import Fit, Tuning
from erm_magic.core.records.hindsight import Hindsight
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.passes import NetworkPass
from erm_magic.core.records.rows import Positions, Sample
from erm_magic.core.records.runs import Run
from erm_magic.core.records.slices import Slices
from erm_magic.core.results.evaluation import UNTRACED, Evidence, Finding

UNKNOWN = Learner(UNTRACED)


@dataclass(frozen=True)
class ModelIdentity:
    """What makes a model new: its parameters and training rows, or its predictions.

    One fit has predictions of several kinds, so ``outputs`` are compared within a ``method``.
    """

    fit: int | None = None
    method: str = ""
    outputs: int = 0


@dataclass(frozen=True)
class Trial:
    """One trial of a tuning library's study, with its numeric settings in words."""

    study: int
    number: int
    settings: str = ""


@dataclass(frozen=True, eq=False)
class CallSite:
    """Where a call was made.

    Attributes
    ----------
    frames
        The user's frames, which are the same on every turn of a loop.
    splitting
        The pass of a splitter that gave the cell's latest fold: its number, and its count of rows.
    steered, trial
        Whether a tuning library chose the model, in the light of earlier scores, and as what.
    subgroup
        The column and the value that a loop over subgroups had reached.
    turn
        The variables of the user's running loops and functions, with values that may be shown.
    """

    cell: int | None = None
    frames: tuple[tuple[str, int, int], ...] = ()
    splitting: tuple[int, int] | None = None
    steered: bool = False
    trial: Trial | None = None
    subgroup: tuple[str, str] | None = None
    turn: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Counts:
    """An accuracy of which only the number of correct rows is known, and not which they are."""

    metric: Metric
    correct: int
    n: int

    @property
    def value(self) -> float:
        """The share of correct rows, or of wrong ones for an error rate."""
        return (self.correct if self.metric.higher_is_better else self.n - self.correct) / self.n


@dataclass(frozen=True)
class Tally:
    """A score that gets no line of its own, though its model counts as a look at the rows."""

    metric: Metric
    value: float


class UnreadFold(NamedTuple):
    """A fold that is known by its score and its numbers of test and training rows."""

    value: float
    tested: int
    trained: int


@dataclass(frozen=True, eq=False)
class Holdout:
    """One metric on one set of predictions.

    Attributes
    ----------
    evidence
        The weakest link between the user's number, the predictions and the model.
    train, train_note
        The same metric on the fit's training rows, and why it is missing or from a sample.
    decoding
        How logits or probabilities became what was scored, where that was our doing.
    summary_of
        The table or curve that the user made, when the number is our summary of it.
    on_training_rows, for_validation
        Whether the user asked for a training score; whether these rows are meant for choosing.
    unswapped
        The right value, when truth and prediction were swapped.
    against_itself, tuned_threshold
        Whether the labels are the model's own predictions; whether its threshold was read off them.
    threshold
        Where the model's scores were cut to give the predictions.
    only_output
        Whether the model gives one number per row, and was seen to learn it from its labels.
    unread
        The later folds of a long loop, which were only counted.
    best_of
        The scores of all the random splits, when the user kept this one for being their best.
    training_mode
        What a network had left on as it was scored: dropout, or batch statistics.
    groups_lost
        Whether the rows come from a split by groups, and it is not known which is in which.
    known
        Findings that the caller knows from elsewhere.
    out_of_fold
        The same score as a cross-validation, if the predictions turn out to come from one.
    run
        The training run of which this is the best look.
    stopped
        Whether these rows decided when training stopped, where the fit was not seen.
    rival, lacking
        The name and the score of the user's own baseline, and which declared columns are missing.
    by, parts, only_in_parts
        The rows' subgroups, or else the turns of a loop over subgroups, of which this is the
        largest; and whether the user has only the subgroups' scores.
    """

    learner: Learner
    sample: Sample
    outcome: Scored | Counts | Tally
    fit: Fit | None = None
    evidence: Evidence = "observed"
    label: str | None = None
    train: Scored | None = None
    train_note: str | None = None
    decoding: str | None = None
    identity: ModelIdentity = ModelIdentity()
    site: CallSite = CallSite()
    summary_of: str | None = None
    on_training_rows: bool = False
    for_validation: bool = False
    unswapped: float | None = None
    against_itself: bool = False
    tuned_threshold: bool = False
    threshold: float | None = None
    only_output: bool = False
    out_of_fold: "CrossValidation | None" = None
    hindsight: Hindsight = field(default_factory=Hindsight)
    context: Context = field(default_factory=Context)
    predict_again: PredictAgain | None = None
    unread: list[UnreadFold] = field(default_factory=list)
    best_of: Array | None = None
    groups_lost: bool = False
    training_mode: str | None = None
    run: Run | None = None
    stopped: bool = False
    rival: tuple[str, Scored] | None = None
    lacking: tuple[str, ...] = ()
    by: Slices | None = None
    parts: "Sequence[Holdout]" = ()
    only_in_parts: bool = False
    known: tuple[Finding, ...] = ()

    @property
    def metric(self) -> Metric:
        """The metric of the outcome."""
        return self.outcome.metric

    @property
    def scored(self) -> Scored | None:
        """The outcome, if it is known row by row."""
        return self.outcome if isinstance(self.outcome, Scored) else None


@dataclass(frozen=True, eq=False)
class Folds:
    """How rows were divided.

    Attributes
    ----------
    n, test_sizes
        The rows in all and in each test fold; 0 and none where they are not known.
    ratio
        That of test rows to training rows.
    tests, first
        The test rows of the folds that were seen, and the training and test rows of one of them.
    y
        The labels, for a baseline.
    blind
        Whether the splitter is known to ignore the labels.
    stopped_on
        The rows that decided, in every fold, when training stopped.
    overlapping, dependent
        Whether a row may be tested twice, and whether the splitter keeps groups or an order.
    outputs
        What each fold's scorer was given as predictions, for one setting after another.
    inputs
        The test rows' columns as each fold had them, where the ``sample`` has none.
    """

    n: int
    test_sizes: tuple[int, ...]
    ratio: float
    sample: Sample | None = None
    tests: Sequence[Positions] = ()
    first: tuple[Positions, Positions] | None = None
    y: Array | None = None
    blind: bool = False
    stopped_on: tuple[Sample, ...] = ()
    overlapping: bool = False
    dependent: bool = False
    outputs: Sequence[Sequence[Array]] = ()
    inputs: Columns | None = None


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """A learner's fold scores, in the metric's own sign.

    Attributes
    ----------
    pooled
        The user's number, where it is not the folds' mean: the score of all out-of-fold
        predictions at once, or the root of a mean.
    turns
        The folds of a loop that the user wrote.
    predictions
        The out-of-fold predictions, where the user scored them all at once.
    outputs
        This learner's part of the folds' ``outputs``.
    run
        The rounds of a booster, of which this is one.
    threshold
        Where the model's scores were cut to give the predictions.
    sources
        The cross-validations that made the ``predictions``, whose leaks are theirs too. Of each
        group, which one line of code made, at least one had a part in them.
    """

    learner: Learner
    folds: Folds
    metric: Metric
    scores: Array
    train_scores: Array | None = None
    pooled: float | None = None
    turns: Sequence[Holdout] = ()
    predictions: Scored | None = None
    outputs: Sequence[Sequence[Array]] = ()
    run: Run | None = None
    hindsight: Hindsight = field(default_factory=Hindsight)
    context: Context = field(default_factory=Context)
    evidence: Evidence = "observed"
    label: str | None = None
    identity: ModelIdentity = ModelIdentity()
    site: CallSite = CallSite()
    summary_of: str | None = None
    threshold: float | None = None
    sources: "Sequence[Sequence[CrossValidation]]" = ()
    known: tuple[Finding, ...] = ()

    @property
    def value(self) -> float:
        """The number that the user has."""
        return float(self.scores.mean()) if self.pooled is None else self.pooled


@dataclass(frozen=True, eq=False)
class Search:
    """A finished search over settings.

    Attributes
    ----------
    winner, name
        The cross-validation of the best setting, and the name of the search with it.
    rivals, scores, best
        The labels and fold scores of the settings that can be compared, and the winner's place.
    tried, tuned
        A hash of every setting that was scored, and the names of the parameters that varied.
    fixed
        Whether the settings were all chosen before any was scored.
    outputs
        Each rival's part of the folds' ``outputs``.
    """

    winner: CrossValidation
    name: str
    rivals: Sequence[str]
    scores: Array
    best: int
    tried: Sequence[int]
    tuned: frozenset[str]
    fixed: bool
    outputs: Sequence[Sequence[Sequence[Array]]]

    @property
    def site(self) -> CallSite:
        """Where the search was fitted."""
        return self.winner.site

    @property
    def run(self) -> None:
        """A search is no training run."""


Record = Holdout | CrossValidation | Search
_Single = TypeVar("_Single", bound=Holdout | CrossValidation)


def main_of(record: _Single | Search) -> _Single | CrossValidation:
    """Return the record that holds the score: a search's winner, or else the record itself."""
    return record.winner if isinstance(record, Search) else record


@dataclass(frozen=True)
class Usage:
    """What else the scored rows were used for.

    ``adaptive`` says that the ``candidates`` were tried one after another, and ``tunings`` are
    those that favoured the model's settings. ``alike`` of the candidates were the looks of one run.
    ``luck`` is what picking adds to the best of the ``compared`` ones, whose scores are known.
    """

    candidates: int = 1
    adaptive: bool = False
    tunings: tuple[Tuning, ...] = ()
    alike: int = 0
    luck: float = 0.0
    compared: int = 1


class Witness(Protocol):
    """What watched cells know. The magics pass one to the functions."""

    def recognize(self, record: Holdout, subject: Any, X: Any, y: Any) -> Holdout:
        """Return the record of a model on ``X``, or of predictions, with all that was seen."""

    def recognize_pass(self, record: Holdout, network: Any, done: NetworkPass) -> Holdout:
        """Return the record of a network's pass, with the training that was seen."""

    def folds_of(self, search: Any) -> Folds | None:
        """Return the folds that a search ran on."""

    def surround(self, record: CrossValidation) -> CrossValidation:
        """Return the record with the frame that its rows came from, and what was declared."""

    def usages(self, records: Sequence[Record], declared: Usage | None = None) -> list[Usage]:
        """Count the records as looks at their rows, and return what those have been used for.

        ``declared`` is what the user says of them, which the notebook's summary must allow for.
        """
