"""``overlap``: scored rows that have near copies among the training rows."""

import math
from dataclasses import replace

import numpy as np

from erm_magic.core.findings.signatures.learners import (
    FOLDS,
    beats,
    nearest,
    ridge,
    squared_distances,
)
from erm_magic.core.findings.signatures.table import Sign, SimpleFit, Table, correlation
from erm_magic.core.records.columns import Floats, Mask, some
from erm_magic.core.records.rows import Positions

# A clump holds up to 20 rows, and the next 20 tell how the density falls off around it.
_CLUMP, _AROUND = 20, 40
# The distance must jump by this factor, as a smooth density does once in a thousand rows.
_JUMP, _BY_CHANCE = 1.5, 1e-3
# Tied distances would suggest any number of dimensions, and no table spreads in more than this.
_MOST_DIMENSIONS = 50
# The share and the number of scored rows with a clump, and the share of the loss that it leaves.
_SHARE_COPIED, _FEWEST_COPIED, _OWN_CLUMP, _FEWEST_FAR = 0.1, 15, 0.4, 30
# Many a twin shows no jump, so a row is taken to have none only this many times farther out
# than this share of the twins are.
_FAR, _MOST_TWINS = 3, 0.9
# Twins are lost in a sample, so every training row is compared with each of 100 to 400 scored ones.
_FEWEST_TRAINED, _DISTANCES, _PROBES = 100, 1_000_000, (100, 400)
# Where most rows have a twin, so many times more are compared: a rare class has few among those.
_MOSTLY, _MORE_PROBES = 0.5, 5
# So many scored rows show whether to search for the others.
# Their nearest rows must agree with them this much more often, and in this share of the misses.
_FIRST, _LEAD, _LEAD_OF_ERRORS = 40, 0.12, 0.3
# Noise on a flag is on average within this share of the step between its two values.
_MOST_JITTER = 0.2
# Exact copies are the overlap check's, which knows how often chance makes them.
_EXACT = 1e-5
# Noisier copies show no jump, but the nearest row leaves this share of the loss that the fifth to
# twentieth do. In under 3.5 dimensions, or where those know most classes, a fine pattern does too.
_NEAREST, _NEXT, _FEWEST_DIMENSIONS, _LEFT_BY_NEXT = 0.6, slice(4, 20), 3.5, 0.5
# Or the nearest row has the very same number as its target this much more often than those have.
_SAME_TARGET = 0.4
# In a smooth series, neighbouring targets correlate this well.
_SMOOTH = 0.9
# Gains must be of so many standard errors.
_CLEAR = 3.5
MOST_SEARCHED_ROWS = 30_000
_FIX = (
    "Are they augmented or repeated measurements? Then split first, or by their source. "
    "If future rows will have such twins too, run %erm_watch on --groups none."
)


def near_copies(table: Table) -> Sign | None:
    """Find scored rows whose closest training rows give their labels away."""
    n = len(table.train)
    answered = table.grouped or "groups" in table.context.settled
    if n < _FEWEST_TRAINED or answered or not table.numeric.any() or _is_forecast(table):
        return None
    places = some(len(table.test), int(np.clip(_DISTANCES // n, *_PROBES)))
    if not _promising(table, places[:: len(places) // _FIRST or 1]):
        return None
    distances, rows = _neighbours(table, places)
    unread = table.classes is not None and len(places) < len(table.test)
    if unread and _clumps(distances)[0].mean() > _MOSTLY:
        places = some(len(table.test), _MORE_PROBES * len(places))
        distances, rows = _neighbours(table, places)
    inexact = distances[:, 0] > _EXACT
    return _in_clumps(table, places, distances, rows) or _by_labels(
        table, places[inexact], distances[inexact], rows[inexact]
    )


def _is_forecast(table: Table) -> bool:
    """Whether later rows of a smooth series are scored. They lie close to its last stretch."""
    if table.classes is not None or table.train.max() > table.test.min() or table.interleaved:
        return False
    y = table.y[table.train]
    return correlation(y[1:], y[:-1]) > _SMOOTH


def _promising(table: Table, places: Positions) -> bool:
    """Whether two of a few rows have a clump, or their nearest rows tell more than the next."""
    distances, rows = _neighbours(table, places)
    same = table.y[rows] == table.y[table.test[places], None]
    agreement = same[:, 0].mean(), same[:, _NEXT].mean()
    closer = agreement[0] - agreement[1] > max(_LEAD, _LEAD_OF_ERRORS * (1 - agreement[1]))
    return bool(closer or np.count_nonzero(_clumps(distances)[0]) >= 2)


def _in_clumps(table: Table, places: Positions, distances: Floats, rows: Positions) -> Sign | None:
    near, clumped, last = _clumps(distances)
    if near.mean() < _SHARE_COPIED or near.sum() < _FEWEST_COPIED:
        return None
    targets = table.targets(rows[near].ravel()).reshape(int(near.sum()), _AROUND, -1)
    rank = np.arange(_AROUND) - last[near, None]
    inside, *outside = (
        (targets * chosen[..., None]).sum(axis=1) / chosen.sum(axis=1)[:, None]
        for chosen in (rank <= 0, (rank > 0) & (rank <= 3), (rank > 0) & (rank <= 15))
    )
    own, rival = table.reference(places[near], inside), table.reference(places[near], *outside)
    if not beats(own.losses, rival.losses, ratio=_OWN_CLUMP, errors=_CLEAR):
        return None
    cause = (
        f"{near.mean():.0%} of the scored rows have near copies among the training rows, which "
        "give their labels away, so the score may be too good for new rows."
    )
    sign = Sign("overlap", "warning", cause, _FIX, rival=rival, mended="On the rows with no twin")
    far = ~clumped & (distances[:, 0] > _FAR * np.quantile(distances[near, 0], _MOST_TWINS))
    return replace(sign, fair=places[far]) if far.sum() >= _FEWEST_FAR else sign


def _by_labels(table: Table, places: Positions, distances: Floats, rows: Positions) -> Sign | None:
    if len(places) < _FEWEST_FAR:
        return None
    targets = table.targets(rows.ravel()).reshape(len(places), _AROUND, -1)
    linear, later = _ridge_without(table, places, rows[:, : _NEXT.start]), targets[:, _NEXT]
    rival = table.reference(places, linear, later[:, :3].mean(axis=1), later.mean(axis=1))
    same = table.y[rows] == rival.truth[:, None]
    first, others = same[:, 0].mean(), same[:, _NEXT].mean()
    repeated = table.classes is None and first - others >= _SAME_TARGET
    if _dimensions(distances) < _FEWEST_DIMENSIONS or first <= others:
        return None
    if not (repeated or _nearest_knows(table, rival, targets[:, 0])):
        return None
    evidence = f"has the same label {first:.0%} of the time, and slightly farther ones {others:.0%}"
    if table.classes is None and not repeated:
        evidence = "predicts a row's target far better than slightly farther ones do"
    cause = (
        f"The scored rows seem to have near copies among the training rows: the closest {evidence}"
        ", so the score may be too good for new rows."
    )
    return Sign("overlap", "warning", cause, _FIX, rival=rival)


def _ridge_without(table: Table, places: Positions, twins: Positions) -> Floats:
    """Return a ridge's outputs if it is spared the rows' twins, which wide rows let it memorise."""
    A, B, targets = table.z(table.a), table.z(table.test[places]), table.targets(table.a)
    outputs = []
    for fold in np.array_split(np.arange(len(places)), FOLDS):
        kept = ~np.isin(table.a, twins[fold])
        kept |= kept.sum() < _FEWEST_FAR
        outputs.append(ridge(A[kept], targets[kept], B[fold]))
    return np.concatenate(outputs)


def _nearest_knows(table: Table, rival: SimpleFit, outputs: Floats) -> bool:
    constant = np.tile(table.targets(table.a).mean(axis=0), (len(outputs), 1))
    own, base = (table.reference(rival.rows, guess).losses for guess in (outputs, constant))
    hard = table.classes is None or rival.losses.mean() >= _LEFT_BY_NEXT * base.mean()
    return bool(hard and beats(own, rival.losses, ratio=_NEAREST, errors=_CLEAR))


def _dimensions(distances: Floats) -> float:
    """Return the dimension in which distances grow as these do, from the tenth to the last."""
    growth = np.log(distances[:, -1] / distances[:, 9]).mean()
    return float(math.log(_AROUND / 10) / growth)


def _clumps(distances: Floats) -> tuple[Mask, Mask, Positions]:
    """Return the rows with inexact copies, those with any, and the rank of each one's last."""
    inexact, distances = distances[:, 0] > _EXACT, distances + 10 * _EXACT
    falloff = np.median(np.log(distances[:, -1] / distances[:, 24])) / math.log(_AROUND / 25)
    jumps = np.log(distances[:, 1 : _CLUMP + 1] / distances[:, :_CLUMP])
    last, jump = jumps.argmax(axis=1), jumps.max(axis=1)
    # In d dimensions, the distance after the k-th jumps by a factor r with chance r ** -(k d).
    unlikely = jump * (last + 1) / max(falloff, 1 / _MOST_DIMENSIONS) > -math.log(_BY_CHANCE)
    clumped = (jump > math.log(_JUMP)) & unlikely
    return clumped & inexact, clumped, last


def _without_jitter(table: Table, test: Floats) -> Floats:
    """Return scored rows less the noise in columns that have only two values in training.

    In standard units, the noise on a rare flag is large enough to hide a twin.
    """
    train = table.z(table.a)
    low, high = train.min(axis=0), train.max(axis=0)
    flags = ((train == low) | (train == high)).all(axis=0)
    snapped = np.where(test > (low + high) / 2, high, low)
    varied = (np.diff(np.sort(test, axis=0), axis=0) != 0).mean(axis=0) > _MOSTLY
    slight = np.abs(test - snapped).mean(axis=0) < _MOST_JITTER * (high - low)
    return np.where(flags & varied & slight, snapped, test)


def _neighbours(table: Table, places: Positions) -> tuple[Floats, Positions]:
    """Return the distances to each of some scored rows' nearest training rows, and those rows."""
    test, distances, rows = _without_jitter(table, table.z(table.test[places])), [], []
    for block in np.array_split(table.train, 1 + len(table.train) * max(test.shape) // _DISTANCES):
        squares = squared_distances(test, table.z(block))
        closest = nearest(squares, _AROUND)
        distances.append(np.take_along_axis(squares, closest, axis=1))
        rows.append(block[closest])
    squares, among = np.hstack(distances), np.hstack(rows)
    closest = nearest(squares, _AROUND)
    return (
        np.sqrt(np.take_along_axis(squares, closest, axis=1).clip(0)),
        np.take_along_axis(among, closest, axis=1),
    )
