"""Results of refitting: curves and decompositions."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Advice = Literal["model", "data", "train", "none"]
Value = str | bool | int | float | None
TERMS = ("floor", "approximation", "estimation", "optimization")


@dataclass(frozen=True)
class Band:
    """Means over the splits, in the metric's own sign, with approximate 95% bands."""

    mean: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Skipped:
    """A size or a value that could not be fitted, and why."""

    x: Value
    reason: str


@dataclass(frozen=True)
class Curve:
    """Scores against the number of training rows, or against the values of ``param``.

    ``train_scores`` and ``test_scores`` have a row per entry of ``x`` and a column per split.
    They are scikit-learn's numbers, so a ``neg_`` scoring is negative there and not in the bands.
    ``best`` is the place of the best mean test score, and ``tied`` those not told apart from it.
    A curve that was not ``requested`` is the one behind a decomposition.
    """

    model: str
    metric: str
    higher_is_better: bool
    n: int
    param: str | None
    x: tuple[Value, ...]
    train_scores: tuple[tuple[float, ...], ...]
    test_scores: tuple[tuple[float, ...], ...]
    train: Band
    test: Band
    best: int
    tied: tuple[int, ...]
    skipped: tuple[Skipped, ...] = ()
    requested: bool = False

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row per point and split."""
        return [
            {self.param or "rows": x, "split": i, "train_score": train, "test_score": test}
            for x, *scores in zip(self.x, self.train_scores, self.test_scores, strict=True)
            for i, (train, test) in enumerate(zip(*scores, strict=True))
        ]


@dataclass(frozen=True)
class BiasVariance:
    """``risk = variance + rest`` for training sets of ``size`` rows.

    ``rest`` is noise plus bias, which no resampling can separate. ``errors`` holds each term's
    standard error over the test rows.
    """

    model: str
    metric: str
    risk: float
    variance: float
    rest: float
    errors: dict[str, float] = field(default_factory=dict)
    scheme: Literal["halves", "bootstrap"] | None = None
    rounds: int = 0
    size: int = 0
    n_test: int = 0

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row per term."""
        return [
            {"term": term, "value": getattr(self, term), "standard_error": error}
            for term, error in self.errors.items()
        ]


@dataclass(frozen=True)
class Stack:
    """The risk after training on ``n`` rows, its band, and the terms that add up to it.

    Beyond the sizes that were ``measured``, it is a forecast.
    """

    n: int
    risk: float
    floor: float
    approximation: float
    estimation: float
    optimization: float
    low: float
    high: float
    measured: bool


@dataclass(frozen=True)
class Reference:
    """A reference learner's cross-validated risk, and whether it clearly beats the model's."""

    name: str
    risk: float
    wins: bool


@dataclass(frozen=True)
class Fix:
    """A change that was tried. Run with ``model`` bound, its ``code`` binds ``candidate``.

    ``gain`` is how far it lowered the risk, in the decomposition's metric, from ``risk`` on the
    same folds. ``low`` and ``high`` are approximate 95% limits that allow for all that was tried.
    """

    change: str
    code: str
    keeps_model: bool
    gain: float
    low: float
    high: float
    risk: float = 0.0


@dataclass(frozen=True)
class Units:
    """The user's metric as ``perfect + slope * risk``, or with the ``root`` of that loss."""

    metric: str
    perfect: float = 0.0
    slope: float = 1.0
    root: bool = False

    @property
    def floor(self) -> str:
        """The name of the best score that is in reach."""
        return "ceiling" if self.slope < 0 else "floor"

    def of(self, risk: Any) -> Any:
        """Return the metric at a risk, or at each of an array's."""
        return self.perfect + self.slope * (abs(risk * (risk > 0)) ** 0.5 if self.root else risk)


@dataclass(frozen=True)
class Decomposition:
    """An estimate of ``risk = floor + approximation + estimation + optimization`` at ``n`` rows.

    Attributes
    ----------
    forecast
        The risk with twice and four times the rows, under "2n" and "4n".
    bands
        A rough range for the risk, each term and each forecast. None is a confidence interval.
    support
        The share of plausible decompositions that lead to the same advice.
    references, measured
        The reference learners, best first, and the model's own risk on the same folds.
    longer
        The setting that lifted the training budget; None if there was nothing to lift.
    path
        The same terms at other numbers of rows.
    fixes, tried, closest
        The best change and the best that keeps the model, if clearly better; the number of
        changes that were tried; and the best of them, if it may be luck.
    units, variable
        The user's metric, which the card converts to, and their variable for the model, if any.
    finished
        False if the refits were cut short. The advice then needs a measured gain to back it.
    """

    model: str
    metric: str
    n: int
    risk: float
    floor: float
    excess_risk: float
    approximation: float
    estimation: float
    optimization: float
    advice: Advice
    forecast: dict[str, float]
    bands: dict[str, tuple[float, float]] = field(default_factory=dict)
    support: float = 1.0
    references: tuple[Reference, ...] = ()
    measured: float = 0.0
    longer: str | None = None
    path: tuple[Stack, ...] = ()
    fixes: tuple[Fix, ...] = ()
    tried: int = 0
    closest: Fix | None = None
    units: Units | None = None
    variable: str = "model"
    finished: bool = True

    @property
    def shown(self) -> Units:
        """The units of the card."""
        return self.units or Units(self.metric)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row per term and forecast."""
        values = asdict(self) | self.forecast
        return [
            {"term": term, "value": values[term], "low": low, "high": high}
            for term, (low, high) in self.bands.items()
        ]
