"""One learner's losses over splits and sizes, and how far their means can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions


@dataclass(frozen=True, eq=False)
class Losses:
    """Losses with a column per size (or per learner, for the reference panel).

    Per split, ``rows`` holds the test rows' losses, ``units`` says which independent unit (a row
    or a group) each belongs to, and ``train`` holds the mean training loss.
    """

    rows: Sequence[Floats]
    units: Sequence[Positions]
    train: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def test(self) -> Floats:
        """The mean test loss, by split and column."""
        return np.array([rows.mean(axis=0) for rows in self.rows])

    @cached_property
    def tested(self) -> Positions:
        """The distinct units that were tested."""
        return np.unique(np.concatenate(self.units))

    def covariance(self, contrast: Floats) -> Floats:
        """Return the covariance of ``test.mean(axis=0) @ contrast``.

        It has two sources: which units were tested, and which rows each split trained on.
        """
        splits, tested = len(self.rows), self.tested
        means = self.test @ contrast
        shares, within = np.zeros((len(tested), means.shape[1])), np.zeros(means.shape[1])
        for rows, units in zip(self.rows, self.units, strict=True):
            share = (rows @ contrast - means.mean(axis=0)) / len(rows)
            np.add.at(shares, np.searchsorted(tested, units), share / splits)
            within += (share**2).sum(axis=0) / splits
        between = means.var(axis=0, ddof=1) if splits > 1 else within
        sampling = shares.T @ shares * len(tested) / max(len(tested) - 1, 1)
        return np.asarray(sampling + np.diag(np.maximum(between - within, 0) / splits))

    def minus(self, other: "Losses") -> "Losses":
        """Return this learner's last column less each of the other's, on the splits both have."""
        rows = [a[:, -1:] - b for a, b in zip(self.rows, other.rows, strict=False)]
        return Losses(rows, self.units[: len(rows)])

    def summary(self) -> tuple[Floats, Floats]:
        """Return each column's mean and its standard error."""
        contrast = np.eye(self.test.shape[1])
        return self.test.mean(axis=0), np.sqrt(np.diag(self.covariance(contrast)))
