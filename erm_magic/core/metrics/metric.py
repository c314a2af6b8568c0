"""What a metric is made of, and the types that scoring returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.options import Setting, spell_options

Needs = Literal["labels", "scores", "probabilities", "numbers"]
Family = Literal["mean", "ratio", "mcc", "ranking", "r2", "errors", "function"]
Terms = tuple[tuple[float, float, float, float], tuple[float, float, float, float]]
Map = Callable[[float], float]
UNIT = (0.0, 1.0)
POSITIVE = (0.0, math.inf)
ANY = (-math.inf, math.inf)


def _level(_: float) -> float:
    return 1.0


def unscaled(_: float) -> tuple[Map, float, Map]:
    """Return the scale of a metric whose error is already like a mean's."""
    return float, 1.0, float


@dataclass(frozen=True)
class Transform:
    """The map from a mean loss to the metric, its inverse and its slope.

    ``linear`` says that the metric is itself a mean over rows, so that folds' scores average.
    """

    from_loss: Map = float
    to_loss: Map = float
    slope: Map = _level
    linear: bool = True


@dataclass(frozen=True)
class Approximation:
    """What an approximate interval needs to know of a metric.

    Attributes
    ----------
    scale
        Given the value, the rising map on which its error is nearest to a mean's, that map's
        slope there, and its inverse.
    tail_rows
        On n rows, the largest unit counts ``tail_rows / n`` more times below and above the value.
        That is enough for Laplace errors at every size, and fades to Hall's interval.
    method, note
        The interval's name and description, where they are not the usual ones.
    refusal
        Why no sample gives an interval, if none does.
    """

    scale: Callable[[float], tuple[Map, float, Map]] = unscaled
    tail_rows: tuple[int, int] = (50, 50)
    method: str = ""
    note: str = ""
    refusal: str = ""


@dataclass(frozen=True)
class Ratio:
    """A ratio of one class's confusion counts.

    Attributes
    ----------
    terms
        Numerator and denominator, as multiples of the hits, true rows, predicted rows and all rows.
    share
        For a ratio that is no share of rows: the terms of one that is, and the rising map from it.
    accuracy_under
        The averages over all classes that equal accuracy.
    leans
        Whether small classes bias its average.
    every_class
        Whether it averages over all the classes that exist, and never over chosen ones.
    exact
        Whether it is a share of rows or follows from one, and so has a binomial interval.
    """

    terms: Terms
    share: tuple[Terms, Map] | None = None
    accuracy_under: tuple[str, ...] = ()
    leans: bool = False
    every_class: bool = False
    exact: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A metric with its options. ``(name, options)`` is its identity.

    Attributes
    ----------
    name, base
        The name as reported, and the table's entry: ``f1_macro`` and ``f1``.
    stock
        The name of scikit-learn's function for it, if there is one.
    family
        How it is computed. Only a ``mean`` is an average of per-row losses.
    limits
        The values that it can take.
    symmetric
        Whether swapping the true and the predicted values leaves it unchanged.
    loss_range
        The range of the per-row loss, where that is known before the rows are seen.
    output
        The one column that is scored, of several outputs.
    costs, table
        Costs as the user gave them, and as a matrix over the sorted classes.
    function, keywords, own
        The function that computes a metric outside the table, the options bound to it, and
        whether it is the user's code, which may do anything.
    loss, statistic
        A mean's loss for each row and output, or else the metric with each row's influence.
    miss
        A loss that the interval must allow for, though no row may show it.
    baseline
        Gives the name and the one prediction of a good constant, or None if one is perfect.
    settle
        Fills in what depends on the classes, given their positions in the user's order.
    defined
        Whether ``function`` has a value on the given true and predicted values.
    averages, multilabel
        The ways to average it over classes, and whether it takes several labels a row.
    takes_costs
        Whether it needs ``costs``.
    positive_is_one
        Whether the positive class is 1 where there is one, and not the greater label.
    zero_one, over_pairs
        Whether each row is either right or wrong, and whether it is a mean over the pairs of a
        positive and a negative row.
    as_loss
        The entry that measures the same thing as a loss whose terms add up, if another does.
    degree
        The power of the target's unit that it is measured in.
    tail
        What can have a heavy tail. A ``skewed`` loss is lopsided even for the right model.
    setting, level, tune
        Its one option, that option's value, and what else follows from the value.
    hit_or_miss, takes_ends
        Whether each row's loss is 0 or 1, and whether a prediction is a lower and an upper end.
    quantile
        Which quantile it is or is read at, where ranks give its interval.
    words
        For a rarer metric, the pattern of its names in people's code. Where the code has none, a
        number must show more digits to be taken for it.
    """

    name: str
    base: str
    family: Family
    needs: Needs
    higher_is_better: bool
    limits: tuple[float, float]
    stock: str = ""
    symmetric: bool = False
    loss_range: tuple[float, float] | None = None
    pos_label: Any = None
    average: str | None = None
    labels: tuple[Any, ...] | None = None
    zero_division: int = 0
    clip: float | None = None
    output: int | None = None
    keywords: str = ""
    function: Callable[..., Any] | None = None
    own: bool = False
    costs: Any = None
    table: Array | None = None
    loss: Callable[["Scored"], Array] | None = None
    statistic: Callable[["Scored"], "Linearization"] | None = None
    miss: Callable[["Scored"], float] | None = None
    baseline: Callable[["Scored"], tuple[str, Any] | None] | None = None
    settle: Callable[["Scored", Array], "Scored"] | None = None
    defined: Callable[[Array, Array], bool] | None = None
    transform: Transform = Transform()
    approximation: Approximation = Approximation()
    ratio: Ratio | None = None
    averages: tuple[str, ...] = ()
    multilabel: bool = False
    takes_costs: bool = False
    positive_is_one: bool = False
    over_pairs: bool = False
    zero_one: bool = False
    as_loss: str = ""
    degree: int = 0
    tail: Literal["loss", "squared error", "absolute error", "surprise", "skewed", ""] = "loss"
    setting: Setting | None = None
    level: Any = None
    tune: Callable[["Metric"], "Metric"] | None = None
    hit_or_miss: bool = False
    takes_ends: bool = False
    quantile: Literal["of errors", "of negatives", ""] = ""
    words: str = ""

    def __post_init__(self) -> None:
        parts = {"function": (), "mean": ("loss", "baseline")}.get(self.family)
        parts = ("statistic", "baseline") if parts is None else parts
        parts += ("ratio",) * (self.family == "ratio")
        if missing := [part for part in parts if getattr(self, part) is None]:
            raise TypeError(f"The metric {self.name} lacks its {' and '.join(missing)}.")

    def _key(self) -> tuple[Any, ...]:
        classes = self.labels, self.pos_label
        return self.name, self.options, self.needs, self.loss_range, classes, self.function

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Metric) and self._key() == other._key())

    def __hash__(self) -> int:
        return hash((self.name, self.options))

    def __repr__(self) -> str:
        return f"Metric({', '.join(filter(None, [self.name, self.options]))})"

    @property
    def in_percent(self) -> bool:
        """Whether people may write it as a percentage."""
        return not self.degree and self.tail != "surprise"

    @property
    def sign(self) -> int:
        """The factor that makes higher values the better ones."""
        return 1 if self.higher_is_better else -1

    @property
    def options(self) -> str:
        """The options that make it another metric than the plain one of its name, as text."""
        given: dict[str, Any] = {}
        if self.family != "function":
            if self.ratio and self.average and not self.ratio.every_class and self.labels:
                given["labels"] = sorted(self.labels)
            if self.pos_label not in (None, 1) and not (self.average or self.needs == "numbers"):
                given["pos_label"] = self.pos_label
            if self.zero_division:
                given["zero_division"] = self.zero_division
            if (own := self.setting) and not (own.quiet and self.level == own.usual[0]):
                given[own.name] = self.level
            if self.costs is not None:
                given["costs"] = self.costs
        column = "" if self.output is None else f"output {self.output}"
        return ", ".join(filter(None, [self.keywords or spell_options(given), column]))

    def from_loss(self, loss: float) -> float:
        """Return the metric's value for a mean per-row loss."""
        return self.transform.from_loss(loss)


@dataclass(frozen=True, eq=False)
class Linearization:
    """A statistic to first order: its error is about the sum of the rows' ``influence``.

    ``reach`` says how far one more row could move it down and up, whatever the sample shows.
    ``unseen`` is the share of a class average that the rows say nothing about: classes left out
    of the average, and classes counted in it as the metric's ``zero_division``. ``bias`` is how
    far it may lean high (or low, if negative): an average over many small classes loses their
    noise but keeps their bias.
    """

    value: float
    influence: Array
    reach: tuple[float, float] = (0.0, 0.0)
    unseen: tuple[float, float] = (0.0, 0.0)
    bias: float = 0.0


@dataclass(frozen=True, eq=False)
class Coded:
    """Labels as positions in ``classes``, or as a column of True and False per class.

    ``guess`` holds predicted labels in the same form, or a column of scores per class. ``focus``
    holds the positive class, or the classes to average. ``declared`` is False when only the rows
    show which classes exist.
    """

    classes: Array
    truth: Array
    guess: Array
    focus: Array
    declared: bool

    @property
    def multilabel(self) -> bool:
        """Whether each row has several labels."""
        return self.truth.ndim > 1


@dataclass(frozen=True, eq=False)
class Scored:
    """A metric on rows. ``weights`` have mean 1; ``losses`` is None unless it is their mean.

    Weights that are all equal are dropped, and only ``weighted`` says that there were any.
    """

    metric: Metric
    value: float
    n: int
    y_true: Array
    y_pred: Array
    weights: Array | None
    losses: Array | None
    linear: Linearization | None = None
    coded: Coded | None = None
    weighted: bool = False

    @property
    def mass(self) -> Array:
        """Each row's weight, which is 1 when there are none."""
        return np.ones(self.n) if self.weights is None else self.weights

    @property
    def codes(self) -> Coded:
        """The coded labels, for a metric that is known to have them."""
        assert self.coded is not None
        return self.coded

    @property
    def declared_classes(self) -> Array | None:
        """The classes of one label a row, if more than these rows says which exist."""
        coded = self.coded
        return coded.classes if coded and coded.declared and not coded.multilabel else None


def heavy_weight(weights: Array) -> float:
    """Return the size of the weights (or groups, or losses) that drive the variance."""
    scaled = (weights / weights.max()).ravel()
    squares = scaled * scaled
    return float(weights.max() * (squares @ scaled) / squares.sum())
