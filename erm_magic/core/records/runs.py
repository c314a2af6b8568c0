"""A training run: one metric on the same held-out rows, after each epoch or round."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from erm_magic.core.metrics import Metric, Scored
from erm_magic.core.metrics.arrays import Array

# A run keeps the rows of this many looks, or of fewer if they would hold more numbers than this.
_MOST_WHOLE, _MOST_NUMBERS = 24, 1_000_000
# Whether training still helps is judged from this share of the run to its end.
_LATE = 0.7


@dataclass(frozen=True, eq=False)
class Run:
    """The looks of one run. The record that carries it is the best, or the one the user showed.

    Attributes
    ----------
    key, model
        The same number for all metrics of a run, and the identity of the fit that it ended in.
    steps, values, train
        For each look, the epochs or rounds so far and its two scores. NaN stands for not known.
    best, held
        The places of the best look and, if that is known, of the model that the user is left with.
    whole
        The looks that are known row by row, by their places. Their rows are in one order.
    logged
        Whether a library ran it, so that all that its scores decided is known.
    folds
        In a cross-validation whose folds were all seen, each look's score on each fold.
    aside
        Whether it only stands beside another score of the same model, which leads the card.
    """

    key: int
    model: int | None
    unit: str
    steps: Array
    values: Array
    train: Array
    best: int
    held: int | None = None
    whole: Mapping[int, Scored] = field(default_factory=dict)
    logged: bool = False
    folds: Array | None = None
    aside: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def lender(self, at: int) -> int | None:
        """Return the nearest whole look whose spread may stand for this one's.

        Losses spread out as training goes on, so a much earlier look's would be too narrow.
        """
        late_enough = (known for known in self.whole if known + 1 >= _LATE * (at + 1))
        return min(late_enough, key=lambda known: abs(known - at), default=None)


def merits(values: Array, metric: Metric) -> Array:
    """Return scores with their sign set so that higher is better. A failed one is the worst."""
    return np.where(np.isfinite(values), metric.sign * values, -np.inf)


def late_look(count: int) -> int:
    """Return the place of the look that the last one must beat, for a run to be still improving."""
    return int(_LATE * (count - 1))


def worth_keeping(count: int, best: int, size: int) -> list[int]:
    """Return the places of the looks whose ``size`` numbers to keep, the most telling first."""
    most = min(_MOST_WHOLE, max(3, _MOST_NUMBERS // size))
    # Each further look halves the widest stretch between those before it.
    halves = (odd / 2**depth for depth in range(1, 7) for odd in range(1, 2**depth, 2))
    spread = (round(share * (count - 1)) for share in halves)
    return list(dict.fromkeys([best, count - 1, late_look(count), 0, *spread]))[:most]
