"""What adapters report of the scores that a library keeps itself, and of its trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MOST_CURVES = 4


@dataclass(frozen=True)
class LoggedCurve:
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
    """Rows that would have to be loaded to be read. ``key`` is the same for the same rows.

    ``y`` holds their labels, if those are stored apart.
    """

    n: int
    key: int
    data: Any
    y: Any = None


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
        The place among the steps of the model that the user is left with, if it was scored.
    outputs, cost
        Gives the outputs of the model at a place, or None where it may not. It takes the rows both
        as they were given and as plain data. ``cost`` is the trees of each step; 0 for a network.
    weighted
        Whether the scores may weigh the rows.
    output
        The name of the output that was scored, if the model has several.
    """

    model: Any
    sets: Sequence[tuple[tuple[Any, Any] | HeldBack | Unread, Sequence[LoggedCurve]]]
    steps: Sequence[float] = ()
    unit: str = "round"
    held: int | None = -1
    outputs: Callable[[Any, int], Any] | None = None
    cost: int = 0
    weighted: bool = False
    output: str | None = None


@dataclass(frozen=True)
class LoggedFolds:
    """A booster's own cross-validation scored its folds after each of the ``steps``.

    ``parts`` are the training and test positions of each fold in turn, if they were seen. If not,
    the curves' values have only the mean and the spread of the folds' scores.
    """

    name: str
    settings: Mapping[str, Any]
    source: Any
    curves: Sequence[LoggedCurve]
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


LogFact = Logged | LoggedFolds | Evaluated | Opened | Used | Suggested
