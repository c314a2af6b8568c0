"""Refits as a curve with bands, and what must be said about how they ran."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.bounds.folds import fold_margin
from erm_magic.core.diagnosis.data import Data
from erm_magic.core.diagnosis.straddling import check_splits
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric
from erm_magic.core.naming import describe
from erm_magic.core.records.columns import Floats
from erm_magic.core.refit import Runner, SeededSplit
from erm_magic.core.results.diagnosis import Band, Curve, Skipped, Value
from erm_magic.core.results.evaluation import Finding

_STOPPED_BY = "Stopped by the "
# An error's own text can quote the user's rows, so a report holds only its class and place.
_TO_SEE = "Fit and score the model on such rows to see the message."


def usable(
    outcomes: NDArray[Any], x: Sequence[Value]
) -> tuple[list[int], list[int], tuple[Skipped, ...]]:
    """Return the splits and points to keep of a table of outcomes, and the points that failed.

    Every kept point is measured on every kept split, so that points can be compared.
    """
    ran = outcomes.astype(bool)
    good = np.array([[o is not None and o.error is None for o in row] for row in outcomes], bool)
    splits = np.flatnonzero(ran.all(axis=1) & good.any(axis=1))
    if not len(splits) or not good[splits].all(axis=0).any():
        splits = np.flatnonzero(good[:, good.sum(axis=0).argmax()])
    errors = [next((o.error for o in column if o and o.error), None) for column in outcomes.T]
    points = np.asarray(good[splits].all(axis=0) & bool(len(splits)))
    skipped = [Skipped(v, e) for v, e, ok in zip(x, errors, points, strict=True) if e and not ok]
    return splits.tolist(), np.flatnonzero(points).tolist(), tuple(skipped)


def nothing_fitted(model: Any, skipped: Sequence[Skipped]) -> InputError:
    """Return the error for a run in which no refit could be read."""
    reason = skipped[-1].reason if skipped else "stopped before any had finished"
    return InputError(f"No refit of {describe(model)} succeeded ({reason}). {_TO_SEE}")


def make_curve(
    scores: Floats,
    x: Sequence[Value],
    splits: Sequence[SeededSplit],
    metric: Metric,
    *,
    sign: int = 1,
    **fields: Any,
) -> Curve:
    """Return the curve of scores given by point, split and then test or training rows."""
    test, train = scores[..., 0], scores[..., 1]
    tested = sum(len(split.test) for split in splits)
    # Nadeau and Bengio's correction: splits share training rows, so their scores agree too well.
    overlap = tested / sum(len(s.train) for s in splits)
    merit = test * metric.sign
    best = int(merit.mean(axis=1).argmax())
    behind = merit[best] - merit
    return Curve(
        metric=metric.name,
        higher_is_better=metric.higher_is_better,
        x=tuple(x),
        train_scores=tuple(map(tuple, (sign * train).tolist())),
        test_scores=tuple(map(tuple, (sign * test).tolist())),
        train=_band(train, overlap, metric),
        test=_band(test, overlap, metric, tested),
        best=best,
        tied=tuple(np.flatnonzero(~(behind.mean(axis=1) > _margin(behind, overlap))).tolist()),
        **fields,
    )


def run_findings(
    data: Data,
    runner: Runner,
    outcomes: NDArray[Any],
    skipped: Sequence[Skipped] = (),
    label: str = "",
) -> tuple[Finding, ...]:
    """Return notes on a subsample, an early stop, failed refits and unfinished optimizers."""
    done = [outcome for outcome in outcomes.flat if outcome]
    errors, short = [o.error for o in done if o.error], sum(o.warned for o in done)
    notes = []
    if data.kept is not None:
        text = (
            f"Subsampled {data.size:,} of the {data.n:,} rows. Pass max_rows=None to use them all."
        )
        notes.append(Finding("subsampled", "note", text, data.size))
    if runner.stopped:
        text = (
            f"{_STOPPED_BY}{runner.stopped} after {runner.done:,} of {runner.total:,} refits. "
            "The result rests on those that finished, and is rougher."
        )
        notes.append(Finding("stopped-early", "warning", text, runner.done))
    if errors:
        left_out = (
            label.format(", ".join(str(skip.x) for skip in skipped[:8])) if skipped else "them"
        )
        text = (
            f"{len(errors):,} of {len(done):,} refits failed ({errors[0]}), so skipped {left_out}. "
            f"{_TO_SEE}"
        )
        notes.append(Finding("skipped-fits", "note", text, len(errors)))
    if short:
        text = (
            f"The optimizer stopped at its budget in {short:,} of {len(done):,} refits, so they "
            "may score worse than the model could. Raise max_iter, or scale the features."
        )
        notes.append(Finding("not-converged", "note", text, short))
    return tuple(notes)


def copies_note(data: Data, treated: str) -> tuple[Finding, ...]:
    """Return a note if there are copies among the rows, which says how they were ``treated``."""
    if data.copies is None or not (count := data.size - len(np.unique(data.copies))):
        return ()
    text = f"{count:,} of the {data.size:,} rows are copies of others, as after oversampling."
    return (Finding("copies", "note", f"{text} {treated}", count),)


def fold_findings(data: Data, splits: Sequence[SeededSplit], *, ours: bool) -> tuple[Finding, ...]:
    """Return what must be said of groups and copies, in folds that are ``ours`` or the user's."""
    if not ours:
        return check_splits(data, splits)
    return copies_note(data, "The folds keep them together, and test each row once.")


def was_interrupted(findings: Sequence[Finding]) -> bool:
    """Say whether the refits behind these findings were ended by an interrupt."""
    return any(finding.message.startswith(f"{_STOPPED_BY}interrupt") for finding in findings)


def _margin(scores: Floats, overlap: float) -> Floats:
    if scores.shape[1] < 2:
        return np.full(len(scores), np.nan)
    return fold_margin(scores, overlap, math.log(0.025))


def _band(scores: Floats, overlap: float, metric: Metric, tested: float = math.inf) -> Band:
    mean, margin = scores.mean(axis=1), _margin(scores, overlap)
    # Splits that agree exactly, as when none shows an error, prove little: the rule of three.
    if math.isfinite(width := metric.limits[1] - metric.limits[0]):
        margin = np.maximum(margin, 3 * width / tested)
    ends = np.clip([mean - margin, mean + margin], *metric.limits).tolist()
    return Band(tuple(mean.tolist()), *map(tuple, ends))
