"""Results of re-running a cell."""

from dataclasses import dataclass
from typing import Any, Literal

from erm_magic.core.results.evaluation import Standing

# A swept value as it is saved: a number, or else its text.
Setting = str | int | float


@dataclass(frozen=True)
class Spread:
    """The centre of a score over runs, and the range of their middle 80%.

    The ends are None when there is one run, or all runs gave the same scores.
    """

    center: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Point:
    """One model's scores at one combination of settings, run by run and in summary.

    ``gap`` is how much better the training score is; for a metric of unknown direction, it is
    test minus train. ``standing`` is a paired test's verdict against the best, where one applies.
    """

    settings: tuple[Setting, ...]
    model: str
    test: Spread
    train: Spread | None
    gap: Spread | None
    seeds: tuple[int | None, ...]
    test_scores: tuple[float, ...]
    train_scores: tuple[float | None, ...]
    best: bool = False
    standing: Standing | None = None


@dataclass(frozen=True)
class Sweep:
    """A cell's scores over values of ``names`` and over seeds.

    Attributes
    ----------
    runs, planned
        Runs finished and asked for. They differ after an interrupt or an error.
    identical
        True when the seed made no difference to any score.
    inert
        The names whose value made no difference to any score.
    missing
        Scores that were NaN, and are left out of the summaries.
    other_metrics, warnings
        What else the runs computed, and the first few distinct warnings that they raised.
    """

    names: tuple[str, ...]
    metric: str
    statistic: Literal["mean", "median"]
    points: tuple[Point, ...]
    runs: int
    planned: int
    seed_name: str = "seed"
    identical: bool = False
    inert: tuple[str, ...] = ()
    missing: int = 0
    other_metrics: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def models(self) -> list[str]:
        """The models that each run scored, in order."""
        return list(dict.fromkeys(point.model for point in self.points))

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one row per run and model. The swept names come first, and keep their names."""
        rows = []
        for point in self.points:
            settings = dict(zip(self.names, point.settings, strict=True))
            runs = zip(point.seeds, point.train_scores, point.test_scores, strict=True)
            for seed, train, test in runs:
                own = {"model": point.model, "seed": seed, "train": train, "test": test}
                rows.append(settings | {k + "_" * (k in settings): v for k, v in own.items()})
        return rows
