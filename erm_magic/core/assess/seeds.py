"""Whether one setting of a sweep beats another, by runs that are paired on their seed and rows."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from erm_magic.core.assess.fold_spread import centred, paired_margins
from erm_magic.core.bounds.approximate import gathered
from erm_magic.core.bounds.folds import FoldSpread, fold_margin, mean_share
from erm_magic.core.bounds.heldout import beats
from erm_magic.core.bounds.tails import log_binomial_cdf
from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.context import Context
from erm_magic.core.records.fingerprints import set_digest
from erm_magic.core.records.fold_rows import division_of
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, main_of
from erm_magic.core.records.units import ROWS, Units

# Where the split was not seen, it is taken to be scikit-learn's usual one.
_USUAL_RATIO = 1 / 3


@dataclass(frozen=True, eq=False)
class RunRows:
    """What a paired test needs of one run's score.

    Attributes
    ----------
    scores, ratio
        The score, or those of its folds, and the ratio of test rows to training rows.
    tested, data
        What is equal for runs on the same test rows, and on the same rows in all; None if unknown.
    origin
        The hashes of the test rows.
    """

    scores: Array
    ratio: float = _USUAL_RATIO
    tested: Hashable = None
    data: Hashable = None
    origin: Array | None = None
    scored: Scored | None = None
    units: Units = ROWS
    folds: CrossValidation | None = None

    @property
    def size(self) -> int:
        """The number of rows that it keeps."""
        return self.folds.folds.n if self.folds else 0 if self.origin is None else len(self.origin)

    def light(self) -> "RunRows":
        """Return it without anything that grows with the rows."""
        return RunRows(self.scores, self.ratio, self.tested)


def rows_of(record: Record) -> RunRows:
    """Return what is kept of a run's record."""
    if not isinstance(record, Holdout):
        folds = main_of(record)
        kept = replace(folds, context=Context())
        return RunRows(centred(folds), folds.folds.ratio, division_of(folds), folds=kept)
    sample, train = record.sample, record.fit.sample if record.fit else None
    return RunRows(
        np.array([record.outcome.value]),
        len(sample) / len(train) if train else _USUAL_RATIO,
        sample.labels.in_order,
        set_digest(np.r_[train.labels.values, sample.labels.values]) if train else None,
        sample.rows.origin,
        record.scored,
        sample.units,
    )


def is_worse(
    best: Sequence[RunRows], rival: Sequence[RunRows], log_delta: float, *, sign: int, median: bool
) -> bool | None:
    """Return whether the rival is worse than chance explains, or None if the runs cannot say.

    The runs are in pairs, one for each seed. ``sign`` is 1 if higher scores are better.
    """
    pairs = list(zip(best, rival, strict=True))
    if not pairs or any(a.tested != b.tested or len(a.scores) != len(b.scores) for a, b in pairs):
        return None
    with np.errstate(invalid="ignore"):
        gaps = sign * np.concatenate([a.scores - b.scores for a, b in pairs])
    (a, b), fresh = pairs[0], _is_fresh(best)
    if fresh and median:  # A few extreme runs would leave a t test no power.
        return (
            log_binomial_cdf(int(np.sum(gaps < 0)), int(np.sum(np.abs(gaps) > 0)), 0.5) <= log_delta
        )
    if not np.isfinite(gaps).all():
        return None
    if all(
        np.array_equal(x.scores, a.scores) and np.array_equal(y.scores, b.scores) for x, y in pairs
    ):
        if a.scored and b.scored:
            return beats(a.scored, b.scored, log_delta, a.units)
        if a.folds and b.folds and len(a.scores) > 1:
            return bool(gaps.mean() > paired_margins(a.folds, [b.folds], log_delta)[0])
        return None
    return bool(gaps.mean() > _margin(pairs, gaps, log_delta, fresh=fresh))


def _is_fresh(runs: Sequence[RunRows]) -> bool:
    """Whether each seed drew its own data, so that the runs are independent."""
    first, last = runs[0], runs[-1]
    if first.origin is None or last.origin is None or first.data == last.data:
        return False
    return not np.isin(first.origin, last.origin).any()


def _margin(
    pairs: Sequence[tuple[RunRows, RunRows]], gaps: Array, log_delta: float, *, fresh: bool
) -> float:
    """Return by how much a mean over seeds may lead by chance. More seeds bring no more rows."""
    ratio, leads = pairs[0][0].ratio, [_lead(*pair) for pair in pairs]
    known = [lead for lead in leads if lead is not None]
    if fresh or len(known) < len(leads):
        return float(fold_margin(gaps, 0 if fresh else ratio, log_delta))
    if len({a.tested for a, _ in pairs}) == 1:
        rows = float(special.ndtri_exp(log_delta) * np.linalg.norm(np.mean(known, axis=0)))
        return math.hypot(rows, float(fold_margin(gaps, 0, log_delta)))
    sampling = float(np.mean([lead @ lead for lead in known]))
    share = mean_share(len(gaps), ratio, overlapping=True)
    return FoldSpread(gaps, sampling, ratio, share).margin(log_delta)


def _lead(a: RunRows, b: RunRows) -> Array | None:
    """Return each independent unit's influence on the difference of two scores."""
    if not (a.scored and b.scored and a.scored.linear and b.scored.linear):
        return None
    sides, metric, units = (a.scored.linear, b.scored.linear), a.scored.metric, a.units
    x, y = (gathered(side, units.codes, metric, ordered=units.ordered) for side in sides)
    return np.asarray(x.influence - y.influence)
