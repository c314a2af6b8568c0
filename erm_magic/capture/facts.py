"""What adapters report: plain facts about one call. They hold the user's objects only briefly.

A ``source`` is the call's rows as the session read them when the call began.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Labelled = tuple[Any, Any]
HELD_BACK: Labelled = (object(), None)


@dataclass(frozen=True)
class Split:
    """Arrays were each cut into a training and a test part, which alternate in ``parts``."""

    arrays: Sequence[Any]
    parts: Sequence[Any]


@dataclass(frozen=True)
class Folded:
    """A splitter gave one fold of the rows ``X``."""

    splitter: Any
    X: Any
    groups: Any
    train: Any
    test: Any


@dataclass(frozen=True)
class Wrapped:
    """Rows went into a library's own container."""

    container: Any
    source: Any
    y: Any


@dataclass(frozen=True)
class Sliced:
    """A container was made of the rows of another at some ``positions``."""

    container: Any
    parent: Any
    positions: Any


@dataclass(frozen=True)
class Transformed:
    """A step was fitted, applied, or both. ``step`` is a transformer, or a function's name."""

    step: Any
    source: Any
    output: Any = None
    fitted: bool = False
    given_labels: bool = False
    resamples: bool = False


@dataclass(frozen=True)
class Training:
    """How a fit went, by its library's own rules.

    Attributes
    ----------
    resumes, bases
        Whether it carried on from the model's own last fit, and other models that it built on.
    stopped_on
        The ``(X, y)`` whose scores ended it or chose its best round; ``y`` is None in a container.
    held_back
        The share of rows at the end that it did not train on. `HELD_BACK` stands for them.
    checkpoints
        The files that it wrote, as patterns, each with the rows whose scores chose what they hold.
    learns
        False if it took nothing from the rows.
    passes, unit
        How far it took the model, and in what: epochs, rounds, or steps of no known size.
    """

    resumes: bool = False
    bases: Sequence[Any] = ()
    stopped_on: Sequence[Labelled] = ()
    held_back: float = 0.0
    checkpoints: Mapping[str, Sequence[Labelled]] = field(default_factory=dict)
    learns: bool = True
    passes: float = 1
    unit: str = "step"


@dataclass(frozen=True)
class Fitted:
    """A model was fitted. With no ``source``, only its labels were seen."""

    model: Any
    source: Any
    y: Any
    weights: Any = None
    training: Training = Training()


@dataclass(frozen=True)
class Loaded:
    """A model's weights were read from a file."""

    model: Any
    path: Any


@dataclass(frozen=True)
class Predicted:
    """A model predicted, with ``arguments`` other than its method's defaults."""

    model: Any
    method: str
    source: Any
    output: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Measured:
    """Labels met predictions.

    Attributes
    ----------
    metrics, values
        What the call may have computed, and the numbers that it gave. A metric must reproduce one
        of them; with no ``values``, the call is known to have shown all of the ``metrics``.
    summary_of
        The table or curve that the call made, if the metrics are our summary of it.
    predicted
        The prediction that the call made for itself. Its output is None if it was not seen.
    unordered
        Whether either array may be the predictions, if any is.
    """

    truth: Any
    guess: Any
    metrics: Sequence[Any]
    values: Sequence[Any] | None = None
    weights: Any = None
    summary_of: str | None = None
    predicted: Predicted | None = None
    unordered: bool = False


@dataclass(frozen=True)
class Counted:
    """A model's accuracy was given, with no predictions."""

    model: Any
    source: Any
    y: Any
    accuracy: float


@dataclass(frozen=True)
class Curve:
    """One metric after each epoch or round. In a cross-validation, each value is a list by fold.

    ``metric`` is our name for it, if the library's own stock metric is known to be that one.
    Otherwise it is None, and ``name`` and ``rises`` are the library's name and direction for it.
    Our own computation may differ from the library's by the share ``slack``.
    """

    metric: str | None
    values: Sequence[Any]
    train: Sequence[float] | None = None
    name: str = ""
    rises: bool | None = None
    slack: float = 1e-4


@dataclass(frozen=True)
class HeldBack:
    """The rows that a fit was given and did not train on."""

    X: Any
    y: Any


@dataclass(frozen=True)
class Unread:
    """Rows that would have to be loaded to be read. ``key`` is the same for the same rows."""

    n: int
    key: int
    data: Any


@dataclass(frozen=True)
class Used:
    """A model trained on rows that were not read, or else they decided when it ``stops``."""

    model: Any
    data: Any
    stops: bool = False


@dataclass(frozen=True)
class Logged:
    """A library scored a model on some rows: after each of the ``steps`` of a fit, or else once.

    Attributes
    ----------
    sets
        Each set of rows with its curves. The training rows may be one of them.
    held
        The place among the steps of the model that the user is left with.
    outputs, cost
        Gives the outputs of the model at a place, or None where it may not. It takes the rows both
        as they were given and as plain data. ``cost`` is the trees of each step; 0 for a network.
    weighted
        Whether the scores may weigh the rows.
    """

    model: Any
    sets: Sequence[tuple[Labelled | HeldBack | Unread, Sequence[Curve]]]
    steps: Sequence[float] = ()
    unit: str = "round"
    held: int = -1
    outputs: Callable[[Any, int], Any] | None = None
    cost: int = 0
    weighted: bool = False


@dataclass(frozen=True)
class LoggedFolds:
    """A booster's own cross-validation scored its folds after each of the ``steps``.

    ``parts`` are the training and test positions of each fold in turn, if they were seen. If not,
    the curves' values have only the mean and the spread of the folds' scores.
    """

    name: str
    settings: Mapping[str, Any]
    source: Any
    curves: Sequence[Curve]
    steps: Sequence[float]
    parts: Sequence[Any] = ()
    weights: Any = None


@dataclass(frozen=True)
class Evaluated:
    """Inside a booster's training, one round was scored. The results are in its own form."""

    results: Any


@dataclass(frozen=True)
class Opened:
    """Inside a booster's training, a container still held its ``data``, which it then frees."""

    container: Any
    data: Any


@dataclass(frozen=True)
class Suggested:
    """A trial of a tuning library's ``study`` was given one of its settings."""

    study: int
    number: int
    name: str
    value: Any


@dataclass(frozen=True)
class Validated:
    """A model was cross-validated: ``results`` as from ``cross_validate``, or else predictions.

    A search has neither, and keeps its results itself.
    """

    model: Any
    source: Any
    y: Any
    groups: Any
    weights: Any
    scoring: Any = None
    results: Mapping[str, Any] | None = None
    predicted: Predicted | None = None
    stopped_on: Sequence[Labelled] = ()


@dataclass(frozen=True)
class Ranked:
    """The columns of ``data`` were scored: against some labels, or each against every other."""

    by: str
    data: Any
    scores: Any


@dataclass(frozen=True)
class Grouped:
    """A column's rows were put into groups by ``key``. ``codes`` gives each row's group."""

    key: str
    column: Any
    codes: Callable[[], Any]


@dataclass(frozen=True)
class Iterating:
    """A pass over a loader began."""

    loader: Any
    iterator: Any


@dataclass(frozen=True)
class Fed:
    """An iterator, or else the latest one, gave a batch. None is its end."""

    iterator: Any
    batch: Any


@dataclass(frozen=True)
class Forwarded:
    """An outermost network was called."""

    model: Any
    arguments: Mapping[str, Any]
    output: Any


@dataclass(frozen=True)
class Compared:
    """A loss was given these labels."""

    target: Any


@dataclass(frozen=True)
class Differentiated:
    """The gradient of a loss was taken."""

    loss: Any


@dataclass(frozen=True)
class Reported:
    """A library gave the user these numbers on a network's latest pass."""

    values: Sequence[float]


BatchFact = Iterating | Fed | Compared | Differentiated
Fact = (
    BatchFact
    | Forwarded
    | Reported
    | Split
    | Folded
    | Wrapped
    | Sliced
    | Transformed
    | Fitted
    | Loaded
    | Predicted
    | Measured
    | Counted
    | Logged
    | LoggedFolds
    | Evaluated
    | Opened
    | Used
    | Suggested
    | Validated
    | Ranked
    | Grouped
)
