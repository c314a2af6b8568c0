"""Blocks of rows in time, as long as the rows' memory asks for."""

from dataclasses import replace

import numpy as np
from scipy import stats

from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.units import Units, time_blocks

# Memory is read from sums over this many stretches, which is far more than there are blocks.
_MOST_STRETCHES = 2048
# A block is this many times as long as the memory, so that its neighbours share little with it.
_MEMORIES_A_BLOCK = 5
# Fewer blocks than this say next to nothing about their spread.
_FEWEST_BLOCKS = 3
# A series must be this many times as long as its memory, which it otherwise understates badly.
_FEWEST_MEMORIES = 10
# Independent times often show a memory of up to two, and a few dozen of them, of nearly four.
_NO_MEMORY = 2
_SHORT_MEMORY = 4
# Noise hides a slow drift from neighbouring rows, and averages out over this many stretches. That
# reading is rougher, so it counts half: on 365 rows it lifts coverage from 83% to 89%, and widens
# the interval of a short memory by a twentieth. A long series shows its drift without it.
_COARSE_STRETCHES, _COARSE_WEIGHT, _COARSE_ROWS = 40, 0.5, 20_000


def memory_of(influence: Array, ranks: Array, count: int = _MOST_STRETCHES) -> float:
    """Return for how many rows errors stay alike: the sum of their autocorrelations.

    The sum stops at the first pair of lags that is not positive, as in Geyer's estimator.
    """
    series = np.bincount(time_blocks(ranks, count), influence)
    series, length = series - series.mean(), len(series)
    if not (scale := np.abs(series).max()):
        return 1.0
    power = np.abs(np.fft.rfft(series / scale, 2 * length)) ** 2
    covariances = np.fft.irfft(power)[: length - length % 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / covariances[0]
    stretches = 2 * float(pairs[np.logical_and.accumulate(pairs > 0)].sum()) - 1
    return stretches * len(ranks) / length if stretches > _NO_MEMORY else 1.0


def for_memory(units: Units, scored: Scored, other: Scored | None = None) -> Units:
    """Return the units, with longer blocks if a score, or its lead over another, needs them."""
    if units.ranks is None or units.codes is None or units.memory:
        return units
    errors = _errors(scored) if other is None else _errors(scored) - _errors(other)
    memory, usual = memory_of(errors, units.ranks), int(units.codes.max()) + 1
    longest = max(memory, _hidden_memory(errors, units.ranks))
    count = max(_FEWEST_BLOCKS, int(len(units.ranks) / (_MEMORIES_A_BLOCK * longest)))
    codes = time_blocks(units.ranks, count) if count < usual else units.codes
    return replace(units, codes=codes, memory=memory)


def _hidden_memory(errors: Array, ranks: Array) -> float:
    """Return the memory that shows in long stretches, once no single large error can mask it."""
    if len(errors) > _COARSE_ROWS:
        return 1.0
    places = stats.rankdata(errors)
    return _COARSE_WEIGHT * memory_of(places - places.mean(), ranks, _COARSE_STRETCHES)


def _errors(scored: Scored) -> Array:
    """Return each row's influence, or where that is not known, how far off its prediction is."""
    truth, guess = scored.y_true, scored.y_pred
    if scored.linear is not None:
        return scored.linear.influence
    if truth.shape != guess.shape:
        return np.zeros(scored.n)
    numeric = {truth.dtype.kind, guess.dtype.kind} <= set("iuf")
    misses = np.abs(truth - guess.astype(float)) if numeric else truth != guess
    return np.asarray(misses.reshape(scored.n, -1).mean(axis=1) - misses.mean())


def too_short(units: Units) -> Limits | None:
    """Return no limits and the reason, if the series spans too few of its own memories."""
    n, memory = 0 if units.ranks is None else len(units.ranks), units.memory
    if units.ranks is None or n >= _FEWEST_MEMORIES * memory:
        return None
    if memory < _SHORT_MEMORY * n / len(np.unique(units.ranks)):
        return None
    return no_limits(
        f"the series is too short. Errors stay alike for about {memory:,.0f} rows, so these "
        f"{n:,} count as only {n / memory:.0f}. Score a longer period."
    )
