"""A score with what is known about its uncertainty."""

from dataclasses import dataclass
from typing import Literal

Guarantee = Literal["proved", "approximate"]
Kind = Literal["holdout", "train", "cv", "search", "class"]
Severity = Literal["note", "warning", "invalid"]


@dataclass(frozen=True)
class Interval:
    """A two-sided interval that misses the true value with probability at most ``delta``.

    ``delta`` is the user's: a correction for several candidates is already inside the ends.
    """

    low: float
    high: float
    delta: float
    method: str
    guarantee: Guarantee


@dataclass(frozen=True)
class Bound:
    """A one-sided bound on the pessimistic side. A vacuous one says no more than a guess."""

    value: float
    side: Literal["lower", "upper"]
    delta: float
    method: str
    guarantee: Guarantee
    vacuous: bool = False


@dataclass(frozen=True)
class Baseline:
    """A constant prediction on the same rows, and whether a paired test shows it is beaten."""

    name: str
    value: float
    beaten: bool


@dataclass(frozen=True)
class Gap:
    """How much better the training score is, and whether that exceeds sampling error.

    ``significant`` is None when it could not be tested.
    """

    value: float
    significant: bool | None


@dataclass(frozen=True)
class Finding:
    """A reason to doubt a score. The message gives evidence, consequence and remedy."""

    code: str
    severity: Severity
    message: str
    count: int | None = None
    cell: int | None = None


@dataclass(frozen=True)
class Evaluation:
    """One model's score in one metric.

    Attributes
    ----------
    interval, bound
        Both allow for ``candidates``, and are None when withheld.
    alone
        The interval for one model alone, when there are several candidates.
    label
        The user's own name for the model, such as its key in a dict.
    standing
        Among models shown together: the best, one that cannot be told from it, or a worse one.
    test_set
        The same number for the evaluations in one report that are on the same rows.
    fit_known
        False when nothing shows that the model never saw these rows.
    assumptions, unchecked, notes
        What the interval rests on, what could not be checked, and sentences on the method.
    """

    model: str
    kind: Kind
    metric: str
    value: float
    n: int
    higher_is_better: bool = True
    interval: Interval | None = None
    bound: Bound | None = None
    candidates: int = 1
    alone: Interval | None = None
    train_value: float | None = None
    gap: Gap | None = None
    baseline: Baseline | None = None
    label: str | None = None
    standing: Literal["best", "tied", "worse"] | None = None
    folds: int | None = None
    test_set: int = 0
    fit_known: bool = True
    assumptions: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def merit(self) -> float:
        """The value, with its sign set so that higher is better."""
        return self.value if self.higher_is_better else -self.value
