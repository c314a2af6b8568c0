"""Results of comparison, selection, planning and bounds from theory."""

from dataclasses import asdict, dataclass
from typing import Any

from erm_magic.core.results.evaluation import Bound, Interval, Standing


@dataclass(frozen=True)
class Comparison:
    """The first model's score minus the second's, on the same rows.

    ``winner`` is None when the interval holds zero. ``lone_errors`` counts the rows that only
    the first gets wrong, and that only the second does. ``called`` are the user's own names.
    """

    names: tuple[str, str]
    metric: str
    difference: float
    interval: Interval | None
    winner: str | None
    note: str
    lone_errors: tuple[int, int] | None = None
    called: tuple[str, str] | None = None


@dataclass(frozen=True)
class Candidate:
    """A setting that a search tried. ``behind`` is how far its mean score trails the winner's."""

    label: str
    value: float
    behind: float
    margin: float
    standing: Standing


@dataclass(frozen=True)
class Selection:
    """What picking the best of several candidates does to its score.

    Attributes
    ----------
    tied
        How many others cannot be told from the winner.
    max_t
        The winner's bound, allowing for how alike the candidates are.
    inflation
        An estimate of how much of a search's best score is luck.
    fold_bound
        A bound on the mean true score of the winning setting's fold models.
    settings
        A search's candidates, the best first. One is ``worse`` when ``behind`` exceeds ``margin``.
    """

    winner: str
    metric: str
    candidates: int
    tied: int
    max_t: Bound | None = None
    inflation: float | None = None
    fold_bound: Bound | None = None
    settings: tuple[Candidate, ...] = ()

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one row per setting of a search."""
        return [asdict(setting) for setting in self.settings]


@dataclass(frozen=True)
class Plan:
    """The rows needed to prove an error rate of at most ``target``, if it is really ``risk``.

    With ``n`` rows or more, the proof succeeds with probability ``power`` or more. At ``n`` it
    allows ``most_errors``. ``powers`` holds that probability at each of ``sizes``.
    """

    n: int
    risk: float
    target: float
    delta: float
    power: float
    most_errors: int
    n_models: int
    vc_dim: int | None
    textbook: str
    textbook_n: int
    sizes: tuple[int, ...]
    powers: tuple[float, ...]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the power at each size."""
        return [{"n": n, "power": p} for n, p in zip(self.sizes, self.powers, strict=True)]


@dataclass(frozen=True)
class Formula:
    """An upper bound on the risk, and its values at other sizes for the same empirical risk."""

    name: str
    value: float
    curve: tuple[float, ...]
    chosen: bool = False


@dataclass(frozen=True)
class Theory:
    """The bound that was asked for, beside other forms of it.

    Attributes
    ----------
    deviation, excess_risk
        Δ, which bounds every model's two-sided gap at once, and 2Δ plus ``optimization``: how
        far the empirical risk minimizer can be from the best of its class.
    holdout_rows, holdout_errors
        Holding out that many rows is tighter if the model makes at most that many errors there.
    """

    sizes: tuple[int, ...]
    formulas: tuple[Formula, ...]
    deviation: float | None = None
    excess_risk: float | None = None
    optimization: float = 0.0
    holdout_rows: int | None = None
    holdout_errors: int | None = None

    def to_rows(self) -> list[dict[str, Any]]:
        """Return each formula's value at each size."""
        return [
            {"n": n} | {formula.name: formula.curve[i] for formula in self.formulas}
            for i, n in enumerate(self.sizes)
        ]
