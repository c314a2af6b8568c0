"""A score with what is known about its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from erm_magic.core.errors import ImpossibleResultError
from erm_magic.core.results.codes import meaning

# A score in single precision may pass the end of its range by this much.
_ROUNDING = 1e-6

Evidence = Literal["observed", "recomputed", "inferred"]
Guarantee = Literal["proved", "approximate"]
Kind = Literal["holdout", "train", "cv", "search", "class"]
Standing = Literal["best", "tied", "worse"]
# Saved reports, and those of functions, have no ``spoiled_by``. This note marks what is invalid.
VOIDED = "a finding shows that these rows cannot measure the model."
Verdict = Literal["worse", "better", "unclear", "small"]
Severity = Literal["note", "warning", "invalid"]
# What the mean of a loop's folds sums up, when the user has also scored all its rows at once.
FOLD_SCORES = "folds' scores"
# The model's name, when no fit is known to have made the predictions.
UNTRACED = "Predictions"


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
    """A constant or a naive forecast on the same rows, and whether a paired test beats it.

    The user's ``own`` has an interval on the model's ``lead``: above 0, the model is better.
    ``guess`` is the majority class, where its name is plain enough to be shown.
    """

    name: str
    value: float
    beaten: bool
    own: bool = False
    lead: Interval | None = None
    guess: str | None = None


@dataclass(frozen=True)
class Gap:
    """How much better the training score is, and whether that exceeds sampling error.

    ``significant`` is None when it could not be tested.
    """

    value: float
    significant: bool | None


@dataclass(frozen=True)
class Finding:
    """A reason to doubt a score. The message gives evidence, consequence and remedy.

    ``honest_value`` is the score without the fault, where that can be had with no refit.
    ``shown_in`` is an earlier cell whose card gave the same cause in full.
    """

    code: str
    severity: Severity
    message: str
    count: int | None = None
    cell: int | None = None
    honest_value: float | None = None
    shown_in: int | None = None

    @property
    def spoils(self) -> bool:
        """Whether the score must not be reported until this is mended or answered."""
        grave = self.severity == "warning" and meaning(self.code).spoils
        return grave or self.severity == "invalid"

    @property
    def is_leak(self) -> bool:
        """Whether it is about scored rows that shaped the model."""
        return meaning(self.code).leak


@dataclass(frozen=True)
class Evaluation:
    """One model's score in one metric.

    Attributes
    ----------
    interval, bound
        Both allow for ``candidates``, and are None when withheld.
    alone
        The interval for one model alone, when there are several candidates.
    proved
        The wider interval of a theorem, where an approximate one is shown in its place.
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
    checked, skipped, leak_free
        The checks of the columns that ran, those that did not, and whether all ran and found none.
    evidence
        Whether the number's call was observed, the number was reproduced, or a link was inferred.
    options, limits
        The metric's options where they are not the usual ones, and the range of its values.
    summary_of
        The table or curve that the user made, when the number is our summary of it.
    folds, unstable
        The number of folds, and whether they differ more than their test rows explain. One fold
        is a held-out set, and ``n`` then counts its test rows.
    step, counted
        The epoch or round, when this is the best of a run; and what the ``candidates`` are, when
        they are not all models of their own.
    slice, verdict
        The subgroup, as in ``sex = Female``, and how it compares with the others of its table,
        which share its ``test_set``. A ``small`` one has too few rows to tell.
    cell, spoiled_by, for_validation
        Of a watched score: its cell, the code of a finding that spoils it, and whether its rows
        are meant for choosing.
    threshold
        Where the model's scores were cut to give the predictions.
    defaults, turn
        What tells it from the models beside it: its default settings that they change, and the
        values of the user's loop, if nothing else does.
    scored_as, sweep_of
        In a summary: the user's metric, when the value is ours in another; and the number of
        settings in the sweep of which this is the best.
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
    standing: Standing | None = None
    folds: int | None = None
    test_set: int = 0
    fit_known: bool = True
    assumptions: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    options: str = ""
    limits: tuple[float | None, float | None] = (None, None)
    summary_of: str | None = None
    checked: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    leak_free: bool = False
    unstable: bool = False
    step: str | None = None
    counted: str | None = None
    slice: str | None = None
    verdict: Verdict | None = None
    proved: Interval | None = None
    cell: int | None = None
    spoiled_by: str | None = None
    for_validation: bool = False
    threshold: float | None = None
    scored_as: str | None = None
    sweep_of: int | None = None
    defaults: tuple[str, ...] = ()
    turn: str | None = None

    def check(self) -> None:
        """Raise if the value lies outside the metric's range, or outside its own interval.

        Reports from before evaluations had ``evidence`` are opened as they were saved.
        """
        ranges = [
            self.limits,
            *((i.low, i.high) for i in (self.interval, self.alone, self.proved) if i),
        ]
        slack = _ROUNDING * max(1, abs(self.value))
        for low, high in ranges if self.evidence else ():
            below = low is not None and self.value < low - slack
            if below or (high is not None and self.value > high + slack):
                raise ImpossibleResultError(
                    f"{self.metric} came out as {self.value:.6g}, outside {low} to {high}. "
                    "This is a bug in erm_magic: please report it."
                )

    @property
    def sign(self) -> int:
        """The factor that makes higher values the better ones."""
        return 1 if self.higher_is_better else -1

    @property
    def merit(self) -> float:
        """The value, with its sign set so that higher is better."""
        return self.sign * self.value

    @property
    def refusal(self) -> str | None:
        """Why a sound score has no interval, if it has none."""
        bare = self.interval is None and self.kind != "train" and not self.spoiled_by
        return next((note for note in self.notes if bare and note.startswith("No interval")), None)

    @property
    def competes(self) -> bool:
        """Whether it may lead a table: it has an interval, or lacks one by no fault of its own."""
        return bool(self.interval or (self.refusal and not self.refusal.endswith(VOIDED)))


def table_order(table: Sequence[Evaluation]) -> tuple[bool, int, bool]:
    """Order one card's metrics: first one of the user's own that most models have.

    A metric that an extreme threshold always wins leads no sweep of thresholds.
    """
    swept = len({e.threshold for e in table} - {None}) > 2
    one_sided = table[0].metric in ("precision", "recall", "specificity", "npv")
    return swept and one_sided, -len(table), all(e.summary_of for e in table)
