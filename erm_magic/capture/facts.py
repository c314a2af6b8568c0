"""What adapters report: plain facts about one call. They hold the user's objects only briefly.

A ``source`` is the call's rows as the session read them when the call began.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from erm_magic.capture.log_facts import LogFact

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
    """Rows went into a library's own container. ``loaded`` are those that it read from a file."""

    container: Any
    source: Any
    y: Any
    loaded: Any = None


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
    booster
        The native model that it made, which users take out to predict with or to build on.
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
    booster: Any = None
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
    reversed
        The metrics as they are if the predictions came first, where that would be no mistake.
    """

    truth: Any
    guess: Any
    metrics: Sequence[Any]
    values: Sequence[Any] | None = None
    weights: Any = None
    summary_of: str | None = None
    predicted: Predicted | None = None
    unordered: bool = False
    reversed: Sequence[Any] = ()


@dataclass(frozen=True)
class Counted:
    """A model's accuracy was given, with no predictions."""

    model: Any
    source: Any
    y: Any
    accuracy: float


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
    """A library gave the user these numbers on a network's latest pass.

    It ``stops`` training by them, or keeps the weights that score best.
    """

    values: Sequence[float]
    stops: bool = False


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
    | LogFact
    | Validated
    | Ranked
    | Grouped
)
