"""How a score moved during one training run."""

from dataclasses import dataclass
from typing import Any, Literal

from erm_magic.core.results.evaluation import Interval
from erm_magic.core.results.spelling import look_name

Trend = Literal["improving", "overfitting", "worsening", "unclear"]


@dataclass(frozen=True)
class Look:
    """The scores after ``step`` epochs or rounds, with a band for the held-out one alone."""

    step: float
    value: float
    train: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class TrainingRun:
    """One metric of one run.

    Attributes
    ----------
    unit, count, n
        What the steps count, how many looks there were, and on how many rows.
    looks
        All of them, or an even choice from a long run.
    best, interval
        The best look, and its interval, which allows for all the looks at these rows.
    held
        The look whose model the user is left with, if that is known.
    tied, tied_span, paired
        How many other looks cannot be told from the best, the first and last step among them all,
        and whether any were compared row by row. The first two are None with no interval.
    gap_from
        The step from which the training score stays better by more than sampling error.
    trend
        ``overfitting`` if the held-out score has clearly worsened while the training score
        improved, and ``worsening`` if the training score did not improve or is not known.
    folds
        The number of folds, if each look is a cross-validation.
    beside
        The same run in a second metric.
    """

    model: str
    metric: str
    higher_is_better: bool
    unit: str
    count: int
    n: int
    looks: tuple[Look, ...]
    best: Look
    interval: Interval | None = None
    held: Look | None = None
    tied: int | None = None
    tied_span: tuple[float, float] | None = None
    paired: bool = False
    gap_from: float | None = None
    trend: Trend = "unclear"
    folds: int | None = None
    beside: "TrainingRun | None" = None

    @property
    def counted(self) -> str:
        """What its looks are counted as."""
        return look_name(self.unit, (look.step for look in self.looks))

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one row for each look."""
        return [vars(look).copy() for look in self.looks]
