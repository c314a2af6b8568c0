"""Refits as a curve with bands, and what must be said about how they ran."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.bounds.folds import fold_margin
from erm_magic.core.diagnosis.data import Data
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric
from erm_magic.core.naming import describe
from erm_magic.core.refit import Runner, SeededSplit
from erm_magic.core.results.diagnosis import Band, Curve, Skipped, Value
from erm_magic.core.results.evaluation import Finding

Array = NDArray[np.float64]

_STOPPED_BY = "Stopped by the "


def usable(
    outcomes: NDArray[Any], x: Sequence[Any]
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
    skipped = [
        Skipped(as_value(v), e) for v, e, ok in zip(x, errors, points, strict=True) if e and not ok
    ]
    return splits.tolist(), np.flatnonzero(points).tolist(), tuple(skipped)


def nothing_fitted(model: Any, skipped: Sequence[Skipped]) -> InputError:
    """Return the error for a run in which no refit could be read."""
    reason = skipped[-1].reason if skipped else "stopped before any had finished"
    return InputError(
        f"No refit of {describe(model)} succeeded ({reason}). Check that it fits these rows."
    )


def make_curve(
    scores: Array,
    x: Sequence[Any],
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
    merit = test * (1 if metric.higher_is_better else -1)
    best = int(merit.mean(axis=1).argmax())
    behind = merit[best] - merit
    return Curve(
        metric=metric.name,
        higher_is_better=metric.higher_is_better,
        x=tuple(map(as_value, x)),
        train_scores=tuple(map(tuple, (sign * train).tolist())),
        test_scores=tuple(map(tuple, (sign * test).tolist())),
        train=_band(train, overlap, metric),
        test=_band(test, overlap, metric, tested),
        best=best,
        tied=tuple(np.flatnonzero(~(behind.mean(axis=1) > _margin(behind, overlap))).tolist()),
        **fields,
    )


def as_value(value: Any) -> Value:
    """Return a parameter's value in a form that can be saved."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    return describe(value) if hasattr(value, "get_params") else f"{value!r:.60}"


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
        text = f"{len(errors):,} of {len(done):,} refits failed, so skipped {left_out}. {errors[0]}"
        notes.append(Finding("skipped-fits", "note", text, len(errors)))
    if short:
        text = (
            f"The optimizer stopped at its budget in {short:,} of {len(done):,} refits, so they "
            "may score worse than the model could. Raise max_iter, or scale the features."
        )
        notes.append(Finding("not-converged", "note", text, short))
    return tuple(notes)


def was_interrupted(findings: Sequence[Finding]) -> bool:
    """Say whether the refits behind these findings were ended by an interrupt."""
    return any(finding.message.startswith(f"{_STOPPED_BY}interrupt") for finding in findings)


def _margin(scores: Array, overlap: float) -> Array:
    if scores.shape[1] < 2:
        return np.full(len(scores), np.nan)
    return fold_margin(scores, overlap, math.log(0.025))


def _band(scores: Array, overlap: float, metric: Metric, tested: float = math.inf) -> Band:
    mean, margin = scores.mean(axis=1), _margin(scores, overlap)
    # Splits that agree exactly, as when none shows an error, prove little: the rule of three.
    if math.isfinite(width := metric.limits[1] - metric.limits[0]):
        margin = np.maximum(margin, 3 * width / tested)
    ends = np.clip([mean - margin, mean + margin], *metric.limits).tolist()
    return Band(tuple(mean.tolist()), *map(tuple, ends))
