"""The table of named metrics, and the types that scoring returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from erm_magic.core.metrics.arrays import Array

Needs = Literal["labels", "scores", "probabilities", "numbers"]
Family = Literal["mean", "ratio", "mcc", "ranking", "r2", "function"]
UNIT = (0.0, 1.0)
POSITIVE = (0.0, math.inf)
ANY = (-math.inf, math.inf)


@dataclass(frozen=True)
class Metric:
    """A metric with its options.

    Attributes
    ----------
    name, base
        The name as reported, and the table's entry: ``f1_macro`` and ``f1``.
    family
        How it is computed. Only a ``mean`` is an average of per-row losses.
    limits
        The values that it can take.
    loss_range
        The range of the per-row loss, where that is known before the rows are seen.
    costs, table
        Costs as the user gave them, and as a matrix over the sorted classes.
    """

    name: str
    base: str
    family: Family
    needs: Needs
    higher_is_better: bool
    limits: tuple[float, float]
    symmetric: bool = False
    loss_range: tuple[float, float] | None = None
    pos_label: Any = None
    average: str | None = None
    labels: tuple[Any, ...] | None = None
    clip: float | None = None
    costs: Any = field(default=None, compare=False)
    table: Array | None = field(default=None, compare=False)
    function: Callable[..., Any] | None = None

    def from_loss(self, loss: float) -> float:
        """Return the metric's value for a mean per-row loss."""
        if self.base == "rmse":
            return math.sqrt(loss)
        return 1 - loss if self.base == "accuracy" else loss


@dataclass(frozen=True, eq=False)
class Linear:
    """A statistic to first order: its error is about the sum of the rows' ``influence``.

    ``reach`` says how far one more row could move it down and up, whatever the sample shows.
    ``unseen`` is the share of a class average that the rows say nothing about: classes left out
    of the average, and classes counted in it as zero. ``bias`` is how far it may lean high (or
    low, if negative): an average over many small classes loses their noise but keeps their bias.
    """

    value: float
    influence: Array
    reach: tuple[float, float] = (0.0, 0.0)
    unseen: tuple[float, float] = (0.0, 0.0)
    bias: float = 0.0


@dataclass(frozen=True, eq=False)
class Coded:
    """Labels as positions in ``classes``.

    ``guess`` holds predicted positions, or a column of scores per class. ``focus`` holds the
    positive class, or the classes to average. ``declared`` is False when only the rows show
    which classes exist.
    """

    classes: Array
    truth: Array
    guess: Array
    focus: Array
    declared: bool


@dataclass(frozen=True, eq=False)
class Scored:
    """A metric on rows. ``weights`` have mean 1; ``losses`` is None unless it is their mean."""

    metric: Metric
    value: float
    n: int
    y_true: Array
    y_pred: Array
    weights: Array | None
    losses: Array | None
    linear: Linear | None = None
    coded: Coded | None = None


def heavy_weight(weights: Array) -> float:
    """Return the size of the weights (or groups, or losses) that drive the variance."""
    scaled = (weights / weights.max()).ravel()
    squares = scaled * scaled
    return float(weights.max() * (squares @ scaled) / squares.sum())


def _entry(name: str, *traits: Any, **options: Any) -> tuple[str, Metric]:
    return name, Metric(name, name, *traits, **options)


METRICS = dict(
    [
        _entry("accuracy", "mean", "labels", True, UNIT, symmetric=True, loss_range=UNIT),
        _entry("error_rate", "mean", "labels", False, UNIT, symmetric=True, loss_range=UNIT),
        _entry("cost", "mean", "labels", False, ANY),
        _entry("balanced_accuracy", "ratio", "labels", True, UNIT, average="macro"),
        _entry("precision", "ratio", "labels", True, UNIT),
        _entry("recall", "ratio", "labels", True, UNIT),
        _entry("specificity", "ratio", "labels", True, UNIT),
        _entry("f1", "ratio", "labels", True, UNIT, symmetric=True),
        _entry("jaccard", "ratio", "labels", True, UNIT, symmetric=True),
        _entry("mcc", "mcc", "labels", True, (-1.0, 1.0), symmetric=True),
        _entry("roc_auc", "ranking", "scores", True, UNIT),
        _entry("average_precision", "ranking", "scores", True, UNIT),
        _entry("brier", "mean", "probabilities", False, (0.0, 2.0), loss_range=(0.0, 2.0)),
        _entry("log_loss", "mean", "probabilities", False, POSITIVE),
        _entry("mse", "mean", "numbers", False, POSITIVE, symmetric=True),
        _entry("rmse", "mean", "numbers", False, POSITIVE, symmetric=True),
        _entry("mae", "mean", "numbers", False, POSITIVE, symmetric=True),
        _entry("mape", "mean", "numbers", False, POSITIVE),
        _entry("r2", "r2", "numbers", True, (-math.inf, 1.0)),
    ]
)
# Ready-made per-row losses, and scores of a metric that is not known.
LOSS = Metric("loss", "loss", "mean", "numbers", False, ANY)
UNNAMED = Metric("score", "", "function", "numbers", True, ANY)
