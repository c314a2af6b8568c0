"""Naive forecasts that know only what the model knew: a lag among its inputs, or the last label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import Columns
from erm_magic.core.records.fingerprints import locate
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CrossValidation, Holdout

# Every naive forecast's name starts with this.
REPEATING = "repeating"
_LAST = f"{REPEATING} the last training value"
# A year of days is the longest usual season. So many rows show a lag, and so few still do.
_LONGEST_LAG, _PROBED_ROWS, _FEWEST_ROWS = 366, 64, 12
_MOST_COLUMNS, _MOST_LAGS = 300, 4
# A lag taken per series fails on each series' first rows, and so need only hold on most.
_MOST_MISSED = 0.3
# A rescaled lag correlates with the earlier labels to within single precision.
_ROUNDING = 1e-9

Forecast = tuple[str, Array]


@dataclass(frozen=True)
class _Lag:
    """A column that, times ``slope`` plus ``offset``, is the label ``steps`` rows back."""

    column: int
    steps: int
    slope: float = 1.0
    offset: float = 0.0

    @property
    def name(self) -> str:
        what = "previous row" if self.steps == 1 else f"value {self.steps} rows back"
        return f"{REPEATING} the {what}"


# The columns hold their own lags: an interrupt can be lost in a weak dictionary's callback.
_LAGS = "_lags"


def of_holdout(record: Holdout) -> Iterator[Forecast]:
    """Yield each naive forecast of the scored rows, if they are in order."""
    if record.scored is not None and record.context.affordable:
        yield from _of_turns([record], record.scored.y_true)


def of_folds(record: CrossValidation) -> Iterator[Forecast]:
    """Yield each naive forecast of the folds' labels. Each fold has its own last label."""
    sample, y, folds = record.folds.sample, record.folds.y, record.folds
    if y is None or y.ndim > 1:
        return
    if record.turns:
        yield from _of_turns(record.turns, y)
    if sample is None or len(sample) != len(y):
        return
    if folds.inputs and sample.inputs:
        sample = replace(sample, inputs=replace(sample.inputs, columns=folds.inputs))
    yield from _in_terms_of(
        y, [sample], [(lag.name, [_read(lag, sample)]) for lag in _lags(sample)]
    )
    if folds.first is None or not folds.tests or not _runs_forward(sample):
        return
    gap = folds.first[1].min() - folds.first[0].max()
    blocks = all(np.ptp(test) < len(test) and test.min() >= gap for test in folds.tests)
    if gap > 0 and blocks and all(a.max() < b.min() for a, b in pairwise(folds.tests)):
        guess = y.copy()
        for test in folds.tests:
            guess[test] = y[test.min() - gap]
        yield _LAST, guess


def _of_turns(turns: Sequence[Holdout], y: Array) -> Iterator[Forecast]:
    last, samples = turns[-1], [turn.sample for turn in turns]
    # Few scored rows may not reach back to the lag, which the training rows then show.
    lags = _lags(last.sample) or (_lags(last.fit.sample) if last.fit else [])
    found = [(lag.name, [_read(lag, sample) for sample in samples]) for lag in lags]
    if all(map(_follows_training, turns)) or _walks_forward(turns):
        found.append((_LAST, [_last_label(turn) for turn in turns]))
    yield from _in_terms_of(y, samples, found)


def _in_terms_of(
    y: Array, samples: Sequence[Sample], found: Sequence[tuple[str, Sequence[Array | None]]]
) -> Iterator[Forecast]:
    """Yield the forecasts that are complete, with labels in place of the codes for text."""
    for name, parts in found if y.ndim == 1 else ():
        known = [part for part in parts if part is not None]
        if len(known) < len(parts) or not np.isfinite(guess := np.concatenate(known)).all():
            continue
        if y.dtype.kind in "iuf":
            yield name, guess if y.dtype.kind == "f" else guess.round().astype(y.dtype)
            continue
        codes = [labels for sample in samples if (labels := _labels(sample)) is not None]
        if len(codes) == len(samples) and (at := locate(guess, np.concatenate(codes))).min() >= 0:
            yield name, y[at]


def _labels(sample: Sample) -> Array | None:
    columns = sample.labels.columns
    values = columns.values if columns and columns.whole else None
    return values[:, 0] if values is not None and values.shape[1] == 1 else None


def _runs_forward(sample: Sample) -> bool:
    """Whether nothing shows that the rows were shuffled, or that the latest comes first."""
    times, place = sample.rows.times, sample.rows.place
    if place is not None and np.mean(np.diff(place, prepend=-1) < 0) > _MOST_MISSED:
        return False
    return times is None or bool(times[0] <= times[-1])


def _follows_training(turn: Holdout) -> bool:
    before, after = turn.fit.sample.rows.times if turn.fit else None, turn.sample.rows.times
    if after is None or not turn.sample.rows.in_time:
        return False
    return before is None or bool(before[-1] == before.max() <= after.min())


def _walks_forward(turns: Sequence[Holdout]) -> bool:
    """Whether each fit's labels end with those that the turn before it scored."""
    return len(turns) > 1 and all(
        b.fit
        and np.array_equal(b.fit.sample.labels.values[-len(a.sample) :], a.sample.labels.values)
        for a, b in pairwise(turns)
    )


def _last_label(turn: Holdout) -> Array | None:
    labels = _labels(turn.fit.sample) if turn.fit else None
    return None if labels is None else np.full(len(turn.sample), labels[-1])


def _read(lag: _Lag, sample: Sample) -> Array | None:
    """Return the lag's column in the labels' units, unless these rows show it to be no lag."""
    columns, y = sample.inputs.columns if sample.inputs else None, _labels(sample)
    if columns is None or columns.values is None or y is None or lag.column >= len(columns.names):
        return None
    # Rows that were not kept take the label that the column stands for.
    middle = float(np.median(y))
    start = np.full(min(lag.steps, len(y)), middle)
    earlier = np.concatenate([start, y[: -lag.steps]])
    guess, own = earlier.copy(), columns.values[:, lag.column] * lag.slope + lag.offset
    guess[columns.at] = np.where(np.isfinite(own), own, middle)
    # A recursive forecast puts its own predictions in that column.
    same = np.isclose(guess[columns.at], earlier[columns.at])[columns.at >= lag.steps]
    return guess if len(same) < 3 or same.mean() >= _MOST_MISSED else None


def _lags(sample: Sample) -> list[_Lag]:
    """Return the inputs that are earlier labels, those that forecast best first."""
    columns, y = sample.inputs.columns if sample.inputs else None, _labels(sample)
    if columns is None or columns.values is None or y is None or not _runs_forward(sample):
        return []
    known: dict[int, list[_Lag]] = vars(columns).setdefault(_LAGS, {})
    if sample.labels.in_order not in known:
        with np.errstate(all="ignore"):
            lags = {lag.steps: lag for lag in _find(columns.values[:, -_MOST_COLUMNS:], columns, y)}
        errors = {k: np.abs(y[k:] - y[:-k]).mean() for k in lags}
        steps = sorted(lags, key=errors.__getitem__)
        known[sample.labels.in_order] = [lags[k] for k in steps[:_MOST_LAGS]]
    return known[sample.labels.in_order]


def _find(table: Array, columns: Columns, y: Array) -> Iterator[_Lag]:
    count, first = min(_PROBED_ROWS, len(table) // 2), len(columns.names) - table.shape[1]
    # In rows that are sorted by class, any column that follows the class looks like a lag.
    if count < _FEWEST_ROWS or np.count_nonzero(np.diff(y)) < _FEWEST_ROWS:
        return
    at, probe = columns.at[-count:], table[-count:]
    # Row k holds the labels k rows before the probed ones.
    past = y[at - np.arange(min(_LONGEST_LAG, at[0]) + 1)[:, None]]
    closeness = np.nan_to_num(_standard(past) @ _standard(probe.T).T / count)
    among = np.isin(probe, past).mean(axis=0) >= 1 - _MOST_MISSED
    for j in np.flatnonzero(among).tolist():
        steps = int((past == probe[:, j]).sum(axis=1).argmax())
        if steps and _is_copy(table[:, j], columns.at, y, steps):
            yield _Lag(first + j, steps)
    # A column that matches today's label as well is a leak or a trend, and no lag.
    scaled = (closeness.max(axis=0) > 1 - _ROUNDING) & (closeness[0] < 1 - _ROUNDING) & ~among
    for j in np.flatnonzero(scaled).tolist():
        steps = int(closeness[:, j].argmax())
        slope = past[steps].std() / probe[:, j].std()
        offset = past[steps].mean() - slope * probe[:, j].mean()
        if _is_copy(table[:, j] * slope + offset, columns.at, y, steps):
            yield _Lag(first + j, steps, float(slope), float(offset))


def _standard(rows: Array) -> Array:
    return np.asarray((rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True))


def _is_copy(column: Array, at: Array, y: Array, steps: int) -> bool:
    """Whether the column is the earlier label, far more often than it is the row's own."""
    column, at = column[at >= steps], at[at >= steps]
    missed, own = (np.count_nonzero(~np.isclose(column, y[at - k])) for k in (steps, 0))
    return bool(own >= _FEWEST_ROWS and missed <= _MOST_MISSED * own)
