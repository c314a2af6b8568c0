"""The values on both sides of a split as one table, and what a check may find in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.findings.signatures.stacked import Stacked
from erm_magic.core.records.columns import SAME, Floats, centred, correlations, is_coded, some
from erm_magic.core.records.context import Context
from erm_magic.core.records.rows import Positions
from erm_magic.core.results.evaluation import Severity

# Statistical signs are read from this many rows, which give a share to within 0.02.
_TRAINING_SAMPLE, _TEST_SAMPLE = 2000, 600
# Of more columns, those that follow the labels most are looked at one by one.
_MOST_SUSPECTS = 40
# One outlier must not decide who is whose neighbour.
_FARTHEST = 8
# So many rows tell whether two columns are one.
_MATCHED_ROWS = 200
# Single precision leaves an identity this far off, relative to the values' size.
ROUNDING = 1e-6
# An identity among rounded columns leaves this share of the variance at most, and at most so many
# times what the rounding explains.
LEFT_IF_ROUNDED, ROUNDING_SLACK = 1e-3, 2


@dataclass(frozen=True, eq=False)
class SimpleFit:
    """What a simple learner of ours made of some scored rows, given by their places among those.

    ``outputs`` has a column for each class, or one for a number.
    """

    rows: Positions
    truth: Floats
    outputs: Floats
    losses: Floats


@dataclass(frozen=True, eq=False)
class Sign:
    """A pattern in the rows, whichever model was fitted to them.

    Attributes
    ----------
    rival
        The pattern matters only to a model that clearly beats this.
    mended, repair, fair, stand_in
        Words for the rows without the fault, and ways to their score: a function that mends the
        scored columns, the scored rows that are free of it, or a learner that does without.
    exact
        Whether ``repair`` gives the very columns that there should have been.
    """

    code: str
    severity: Severity
    cause: str
    fix: str
    cell: int | None = None
    rival: SimpleFit | None = None
    mended: str = ""
    repair: Callable[[Floats], Floats] | None = None
    fair: Positions | None = None
    stand_in: SimpleFit | None = None
    exact: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """Rows ``X`` with labels ``y``, of which ``train`` were fitted and ``test`` scored.

    Attributes
    ----------
    classes
        The classes, or None for numbers. Those that are text are numbered as they first appear.
    whole
        Whether these are all of the rows, and no sample.
    folded, seen, random
        Whether the split is a fold of a cross-validation, whether it is the one that was really
        made, and whether ``train_test_split`` made it.
    last_block
        Whether it is the last fold of a loop whose folds, end to end, never go back to a label.
    grouped, dated
        Whether the rows' groups, or their dates, are known already.
    unapplied
        The steps that the training rows went through, and the scored ones did not.
    learned
        What the steps that were seen to be fitted on the scored rows took from them.
    """

    X: Stacked
    y: Floats
    train: Positions
    test: Positions
    given_names: tuple[Any, ...]
    classes: Floats | None
    context: Context
    whole: bool = True
    folded: bool = False
    seen: bool = True
    random: bool = False
    last_block: bool = False
    grouped: bool = False
    dated: bool = False
    unapplied: tuple[str, ...] = ()
    learned: frozenset[str] = frozenset()

    @cached_property
    def a(self) -> Positions:
        """A sample of the training rows."""
        return self.train[some(len(self.train), _TRAINING_SAMPLE)]

    @cached_property
    def tested(self) -> Positions:
        """The places, among the scored rows, of a sample of them."""
        return some(len(self.test), _TEST_SAMPLE)

    @cached_property
    def b(self) -> Positions:
        """That sample of the scored rows."""
        return self.test[self.tested]

    @cached_property
    def ab(self) -> Positions:
        """Both samples."""
        return np.concatenate([self.a, self.b])

    @cached_property
    def sample(self) -> Floats:
        """The values of both samples, laid out by columns."""
        return np.asfortranarray(self.X[self.ab])

    @cached_property
    def numeric(self) -> NDArray[np.bool_]:
        """Whether each column holds measurements that vary."""
        return np.asarray(~is_coded(self.sample) & (self.moments[1] > 0))

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the deviation of each column in the training rows."""
        count = np.maximum(np.isfinite(self.sample[: len(self.a)]).sum(axis=0), 1)
        mean, values = centred(self.sample[: len(self.a)])
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / count)
        return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 0)

    def z(self, rows: Positions) -> Floats:
        """Return some rows in standard units, with zero for gaps, text and constants."""
        mean, spread = self.moments
        scaled = self.X[rows]
        scaled -= mean
        scaled /= np.where(self.numeric, spread, np.inf)
        scaled[np.isnan(scaled)] = 0
        return np.asarray(scaled.clip(-_FARTHEST, _FARTHEST, out=scaled))

    def targets(self, rows: Positions) -> Floats:
        """Return the labels as a learner takes them: a column for each class, or one of numbers."""
        y = self.y[rows, None]
        return y if self.classes is None else (y == self.classes).astype(float)

    def reference(self, places: Positions, *candidates: Floats) -> SimpleFit:
        """Return the best of some outputs for the scored rows at these places."""
        truth = self.y[self.test[places]]
        losses = [
            (truth - outputs[:, 0]) ** 2
            if self.classes is None
            else (truth != self.classes[outputs.argmax(axis=1)]).astype(float)
            for outputs in candidates
        ]
        best = int(np.argmin([loss.mean() for loss in losses]))
        return SimpleFit(places, truth, candidates[best], losses[best])

    @cached_property
    def strength(self) -> Floats:
        """Each column's largest correlation with the labels."""
        return np.asarray(np.abs(correlations(self.sample, self.targets(self.ab))).max(axis=1))

    @cached_property
    def suspects(self) -> dict[int, tuple[Floats, Positions]]:
        """The columns worth a look, strongest first, with their sampled values and counts."""
        strongest = np.argsort(-self.strength, kind="stable")[:_MOST_SUSPECTS].tolist()
        return {j: np.unique(self.sample[:, j], return_counts=True) for j in strongest}

    @cached_property
    def beside(self) -> tuple[tuple[Any, ...], Floats]:
        """The names and the values of the columns that the rows came with."""
        columns = self.context.beside
        if columns is None or columns.values is None or not self.whole:
            return (), np.empty((len(self.y), 0))
        return columns.names, columns.values

    @cached_property
    def sources(self) -> Positions:
        """Each column's place among those, or -1."""
        names, values = self.beside
        if not names:
            return np.full(self.X.shape[1], -1)
        rows = self.ab[some(len(self.ab), _MATCHED_ROWS)]
        alike = correlations(self.X[rows], values[rows])
        return np.asarray(np.where(alike.max(axis=1) > SAME, alike.argmax(axis=1), -1))

    def name(self, j: int) -> str:
        """Return a column's name. One of an array has that of the frame's column that it equals."""
        name = self.given_names[j]
        if not isinstance(name, str) and self.sources[j] >= 0:
            source = self.beside[0][self.sources[j]]
            name = source if isinstance(source, str) else name
        return quoted(name)

    @cached_property
    def in_order(self) -> Positions | None:
        """The rows in the order that they had before the split, if that is known."""
        order = self.context.order
        if not self.whole or (order is None and not self.folded):
            return None
        return np.arange(len(self.y)) if order is None else np.argsort(order, kind="stable")

    @cached_property
    def interleaved(self) -> bool:
        """Whether the split changes sides at least half as often as a shuffled one does."""
        if self.in_order is None:
            return False
        side = np.zeros(len(self.y), np.int8)
        side[self.train], side[self.test] = 1, 2
        side = side[self.in_order][side[self.in_order] > 0]
        switches = np.count_nonzero(np.diff(side))
        return bool(switches > 2 and switches >= len(self.train) * len(self.test) / len(side))


def quoted(name: Any) -> str:
    """Return a column's name as a message gives it."""
    return f"`{' '.join(name.split())[:40]}`" if isinstance(name, str) else f"column {name!s:.40}"


def correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the correlation of two columns."""
    return float(correlations(first[:, None].astype(float), second[:, None].astype(float))[0, 0])


def rounding_errors(X: Floats) -> Floats:
    """Return the variance that rounding added to each column that has one to four decimals."""
    kept = np.array([(np.abs(X - X.round(d)) < 1e-9).all(axis=0) for d in range(5)])
    decimals = kept.argmax(axis=0)
    return np.asarray(np.where(decimals > 0, 100.0**-decimals / 12, 0))


def codes_of(values: NDArray[Any]) -> tuple[Positions, Positions]:
    """Number the distinct values as they first appear. Return each row's, and each one's first row.

    The hashes of text differ from run to run, and so their order must decide nothing.
    """
    first, codes = np.unique(values, return_index=True, return_inverse=True)[1:]
    order = np.argsort(first)
    return np.argsort(order)[codes], first[order]


def group_means(codes: Positions, y: Floats, count: int) -> tuple[Positions, Floats]:
    """Return the size and the mean of each of so many groups. An empty one has no mean."""
    sizes = np.bincount(codes, minlength=count)
    return sizes, np.bincount(codes, y, minlength=count) / np.where(sizes, sizes, np.nan)
