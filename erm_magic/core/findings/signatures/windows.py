"""``target-leak``: a moving window over the target that takes in the row being predicted."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from erm_magic.core.findings.signatures.table import (
    LEFT_IF_ROUNDED,
    ROUNDING,
    ROUNDING_SLACK,
    Sign,
    Table,
    rounding_errors,
)
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions

# Windows are looked for this far back and ahead, in runs of rows that leave two for each weight.
# The runs are the last rows, by which a smoother has forgotten how it started. The shorter ones fit
# inside one of several series that are stacked.
_BACK, _AHEAD, _RUNS = 31, 15, (240, 100, 40)
# Shares of a column's variance: what rounding leaves of an identity, and what is clearly none.
_NOTHING, _SOMETHING = 1e-10, 1e-6
# For a rounded column, clearly none is this many times what its rounding may leave.
_BEYOND_ROUNDING = 5
# A smoother forgets. A column that keeps all of its last value may be a level, of which the target
# is the change, in rows that run backwards in time.
_FORGETS = 0.999
# A window must take so many values, and a fitted one change so often, or chance may give it.
_FEWEST_VALUES, _FEWEST_CHANGES = 6, 14
# A count of rows comes out this well, but for the few rows that hardly move the mean.
_COUNTED, _NEARLY_ALL = 1e-3, 0.9
# Series that take turns are looked for among this many rows and columns.
_MOST_PANELS, _MOST_PANEL_ROWS, _MOST_KEYS = 2, 20_000, 30
# A statistic is computed for all rows only if it holds on this many.
_PROBED = 8
# A window over the amounts behind a logged target has their mean, to within this share.
_LIKE_IN_SIZE = 0.2
_FIX = "Shift the target by one row before taking the window: .shift(1).rolling(…)."


def window(table: Table) -> Sign | None:
    """Find a column that follows from the targets around it, but not without its own row's."""
    if table.classes is not None and len(table.classes) > 2:
        return None
    for rows in (_run(table), *islice(_interleaved(table), _MOST_PANELS)):
        for length in dict.fromkeys(min(length, len(rows)) for length in _RUNS):
            for y in _scales(table, table.y[rows[-length:]]) if length >= _RUNS[-1] else ():
                if sign := _in_run(table, rows[-length:], y):
                    return sign
    return None


def _scales(table: Table, y: Floats) -> Iterator[Floats]:
    """Yield the targets, and their exponentials if some column is as large as those."""
    yield y
    if table.classes is None and y.min() > 0:
        ratios = table.moments[0] / np.exp(table.y[table.a]).mean()
        if (np.abs(np.log(ratios)) < _LIKE_IN_SIZE).any():
            yield np.exp(y)


def _interleaved(table: Table) -> Iterator[Positions]:
    """Yield the first of several series that take turns, as a column's value that recurs shows."""
    if table.in_order is None:
        return
    rows, strides = table.in_order[:_MOST_PANEL_ROWS], {1}
    for values in (table.beside[1], table.X):
        head = values[rows[: len(rows) // _RUNS[-1] + 1], :_MOST_KEYS]
        for j in np.flatnonzero(
            (head[2:] == head[:1]).any(axis=0) & (head[1:2] != head[:1]).all(0)
        ):
            own = np.flatnonzero(values[rows, j] == head[0, j])[-_RUNS[0] :]
            steps = np.diff(own)
            if len(own) >= _RUNS[-1] and steps.min() == steps.max() and steps[0] not in strides:
                strides.add(int(steps[0]))
                yield rows[own]


def _in_run(table: Table, rows: Positions, y: Floats) -> Sign | None:
    back, ahead = min(_BACK, len(rows) // 5), min(_AHEAD, len(rows) // 15)
    columns = np.array([j for j in table.suspects if table.numeric[j]], int)
    X = table.X[rows[back - 1 : len(rows) - ahead]][:, columns]
    usable = np.isfinite(X).all(axis=0) & (X[1:].std(axis=0) > ROUNDING * table.moments[1][columns])
    # A column that seldom changes is fitted by any few numbers.
    usable &= np.count_nonzero(np.diff(X, axis=0), axis=0) >= _FEWEST_CHANGES
    now, before, columns = X[1:, usable], X[:-1, usable], columns[usable]
    around = sliding_window_view(y, back + ahead + 1)
    if not len(columns) or np.count_nonzero(np.diff(around[:, back])) < _FEWEST_CHANGES:
        return None
    return _filter(table, around, back, now, before, columns) or _other_statistic(
        table, around[:, back::-1], now, columns
    )


def _filter(
    table: Table, around: Floats, back: int, now: Floats, before: Floats, columns: Positions
) -> Sign | None:
    """Find a column that is linear in the targets ``around`` its row, whose own is at ``back``."""
    left, plain, kept = _unexplained(around, now, before)
    nothing = np.full(len(columns), _NOTHING)
    if (plain < LEFT_IF_ROUNDED).any():
        nothing += np.minimum(
            ROUNDING_SLACK * rounding_errors(now) / now.var(axis=0), LEFT_IF_ROUNDED
        )
    whole, something = plain < nothing, np.maximum(_SOMETHING, _BEYOND_ROUNDING * nothing)
    if (hits := whole | (left < _NOTHING)).any():
        without = _unexplained(np.delete(around, back, axis=1), now, before)
        hits &= np.where(whole, without[1], without[0]) > something
        hits &= _unexplained(around[:, back, None], now, before)[1] > something
    for i in np.flatnonzero(hits):
        name = table.name(columns[i])
        cause = f"{name} is a moving window over the target that includes the row's own target."
        if whole[i] or 1 - _FORGETS < kept[i] < _FORGETS:
            return Sign("target-leak", "invalid", cause, _FIX)
        if abs(kept[i] - 1) < 1 - _FORGETS:
            cause = f"{name} changes from row to row by an amount that holds the row's own target."
            return Sign("target-leak", "warning", cause, "Is it known in time? If not, shift it.")
    # A mean of n rows moves by an nth of the way to the next target.
    counts = np.diff((around[:, back, None] - before) / (now - before), axis=0)
    for i in np.flatnonzero(np.mean(np.abs(counts - 1) < _COUNTED, axis=0) > _NEARLY_ALL):
        cause = f"{table.name(columns[i])} is the mean of all targets so far, the row's own too."
        return Sign("target-leak", "invalid", cause, _FIX)
    return None


def _run(table: Table) -> Positions:
    """Return rows that may have followed each other. Shuffled ones show no window."""
    rows, order = table.in_order, table.context.order
    if rows is None:
        return table.train[-_RUNS[0] :] if table.whole else table.train[:0]
    if order is not None:
        runs = np.concatenate([[0], np.flatnonzero(np.diff(order[rows]) != 1) + 1, [len(rows)]])
        longest = int(np.diff(runs).argmax())
        rows = rows[runs[longest] : runs[longest + 1]]
    return rows[-_RUNS[0] :]


def _unexplained(targets: Floats, now: Floats, before: Floats) -> tuple[Floats, Floats, Floats]:
    """Regress each column on the targets and on its own last value.

    Return the share of its variance that is left, the same without its last value, and that
    value's weight.
    """
    basis = np.linalg.qr(targets - targets.mean(axis=0))[0]
    now, before = now - now.mean(axis=0), before - before.mean(axis=0)
    rest, own = now - basis @ (basis.T @ now), before - basis @ (basis.T @ before)
    total = (now**2).sum(axis=0)
    weight = (rest * own).sum(axis=0) / ((own**2).sum(axis=0) + 1e-14 * total)
    return ((rest - weight * own) ** 2).sum(axis=0) / total, (rest**2).sum(axis=0) / total, weight


def _other_statistic(table: Table, past: Floats, now: Floats, columns: Positions) -> Sign | None:
    """Find a statistic that is not linear. ``past`` holds each target, then earlier ones."""
    varied = [len(table.suspects[j][0]) >= _FEWEST_VALUES for j in columns.tolist()]
    now, columns = now[:, varied], columns[varied]
    probe = now[:: len(now) // _PROBED, None]
    for kind, few in _statistics(past[:: len(now) // _PROBED]).items():
        likely = np.abs(few[:, 1:, None] - probe) <= ROUNDING * np.abs(probe) + 1e-9
        for size, i in np.argwhere(likely.all(axis=0) & (probe != probe[0]).any(axis=0)):
            made = _statistics(past)[kind][:, size + 1]
            telling = len(np.unique(made)) >= _FEWEST_VALUES and (made != past[:, 0]).any()
            # The minimum of rising targets is an old one.
            lagged = (made[:, None] == past).all(axis=0).any()
            if telling and not lagged and np.allclose(made, now[:, i], rtol=ROUNDING, atol=1e-9):
                cause = (
                    f"{table.name(columns[i])} is the {kind} of the last {size + 2} targets, "
                    "the row's own included."
                )
                return Sign("target-leak", "invalid", cause, _FIX)
    return None


def _statistics(past: Floats) -> dict[str, Floats]:
    """Return each statistic of each row's latest one, two, three and more targets."""
    sizes, centred = np.arange(1, past.shape[1] + 1), past - past[:, :1]
    squares = (centred**2).cumsum(axis=1) - centred.cumsum(axis=1) ** 2 / sizes
    ordered = np.sort(np.where(np.tri(len(sizes), dtype=bool), past[:, None], np.inf), axis=2)
    middle = (ordered[:, sizes - 1, (sizes - 1) // 2] + ordered[:, sizes - 1, sizes // 2]) / 2
    return {
        "median": middle,
        "maximum": np.maximum.accumulate(past, axis=1),
        "minimum": np.minimum.accumulate(past, axis=1),
        "deviation": np.sqrt(squares.clip(0) / np.maximum(sizes - 1, 1)),
        "growth": past[:, :1] / past - 1,
        "logarithmic growth": np.log(past[:, :1] / past),
    }
