"""Rows that come in clumps which nobody declared: under one id, or as near copies."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.findings.signatures.learners import beats, nearest, ridge, squared_distances
from erm_magic.core.findings.signatures.table import (
    Reference,
    Sign,
    Table,
    codes_of,
    group_means,
    quoted,
)
from erm_magic.core.records.columns import Floats, some
from erm_magic.core.records.rows import Positions

Mask = NDArray[np.bool_]

# An id has this many values, none with more than this share of the rows. Fewer are categories.
_FEWEST_GROUPS, _LARGEST_GROUP = 10, 0.12
# The share of the scored rows whose group was trained on, and of the variance that groups explain.
_SEEN, _AGREEMENT = 0.3, 0.3
# A row's own group must leave this share of the loss that other groups do, by 3 standard errors.
_OWN_GROUP, _CLEAR, _FEWEST_SCORED = 0.6, 3.0, 25
_SAMPLED_ROWS, _SAMPLED_GROUPS, _SAMPLED_TESTS, _FOLDS, _MOST_TRIED = 2500, 40, 400, 5, 3
# Of many rows, only this many columns are sorted while watching.
_MANY_ROWS, _MOST_SORTED = 20_000, 5
# A clump holds up to 20 rows, and the next 20 tell how the density falls off around it.
_CLUMP, _AROUND = 20, 40
# The distance must jump by this factor, as a smooth density does once in a thousand rows.
_JUMP, _BY_CHANCE = 1.5, 1e-3
# The share and the number of scored rows with a clump, and the share of the loss that it leaves.
_SHARE_COPIED, _FEWEST_COPIED, _OWN_CLUMP, _FEWEST_FAR = 0.1, 15, 0.4, 30
# Many a twin shows no jump, so a row is taken to have none only this many times farther out.
_FAR = 3
# Twins are lost in a sample, so every training row is compared with each of 100 to 400 scored ones.
_FEWEST_TRAINED, _DISTANCES, _PROBES = 100, 1_000_000, (100, 400)
# The search ends unless two of the first so many scored rows have a clump.
_FIRST = 40
MOST_SEARCHED_ROWS = 30_000


def groups(table: Table) -> Sign | None:
    """Find an id whose own rows predict a scored row far better than other ids' rows do."""
    if table.grouped or "groups" in table.context.settled:
        return None
    y = table.y if table.classes is None else (table.y == table.y[0]) * 1.0
    found = []
    for name, column in _keys(table):
        codes, first = codes_of(column)
        sizes, means = group_means(codes, y, len(first))
        seen = np.bincount(codes[table.train], minlength=len(first))[codes[table.test]] > 0
        if len(first) < _FEWEST_GROUPS or sizes.max() > _LARGEST_GROUP * len(y):
            continue
        within = ((y - means[codes]) ** 2).sum() / max(len(y) - len(first), 1)
        if seen.mean() >= _SEEN and within < (1 - _AGREEMENT) * y.var():
            found.append((within, name, codes, seen))
    for _, name, codes, seen in sorted(found, key=lambda key: key[0])[:_MOST_TRIED]:
        if rival := _out_of_group(table, codes, seen):
            cause = (
                f"{seen.mean():.0%} of the scored rows share their {name} with training rows, and "
                "those give the label away, so the score may say little about a new one."
            )
            typed = name.strip("`") if name.strip("`").isidentifier() else "COLUMN"
            fix = (
                f"Will future rows have a new {name}? Then split by it, with GroupKFold, and say "
                f"%erm_watch on --groups {typed}. If not, say --groups none."
            )
            return Sign("non-iid-groups", "warning", cause, fix, rival=rival)
    return None


def _keys(table: Table) -> Iterator[tuple[str, Floats]]:
    """Yield the model's and its frame's columns of text or whole numbers that repeat."""
    names, values = table.beside
    others = [
        i for i, name in enumerate(names) if isinstance(name, str) and name not in table.given_names
    ]
    room = _MOST_SORTED if len(table.y) > _MANY_ROWS and not table.context.thorough else math.inf
    for own, j in [(False, i) for i in others[:_SAMPLED_GROUPS]] + [
        (True, j) for j in table.suspects
    ]:
        sample = table.sample[:, j] if own else values[table.ab, j]
        counts = table.suspects[j][1] if own else np.unique(sample, return_counts=True)[1]
        many = len(counts) >= _FEWEST_GROUPS and 1 < counts.max() <= _LARGEST_GROUP * len(sample)
        whole = room and many and not (sample > np.floor(sample)).any()
        if whole and not _is_target(sample, table.y[table.ab], len(counts)):
            room -= 1
            yield (table.name(j), table.X[:, j]) if own else (quoted(names[j]), values[:, j])


def _is_target(column: Floats, y: Floats, count: int) -> bool:
    """Whether a column is the target, or what the target was cut or computed from."""
    order = np.argsort(column)
    steps = np.diff(y[order])
    if steps[np.diff(column[order]) == 0].any():
        return False
    return bool(steps.min() >= 0 or steps.max() <= 0) and len(np.unique(y)) > count / 2


def _out_of_group(table: Table, codes: Positions, seen: np.ndarray) -> Reference | None:
    """Return our best learner on other groups' rows, if a row's own group is clearly better."""
    count = codes.max() + 1
    share = max(_SAMPLED_ROWS / len(table.train), _SAMPLED_GROUPS / count)
    kept = np.random.default_rng(0).random(count) < share
    train, places = (
        table.train[kept[codes[table.train]]],
        np.flatnonzero(kept[codes[table.test]] & seen),
    )
    train, places = (
        train[some(len(train), _SAMPLED_ROWS)],
        places[some(len(places), _SAMPLED_TESTS)],
    )
    theirs, own = codes[train], codes[table.test[places]]
    if len(places) < _FEWEST_SCORED or len(np.unique(theirs % _FOLDS)) < 2:
        return None
    A, B, targets = table.z(train), table.z(table.test[places]), table.targets(train)
    same, linear = own[:, None] == theirs, np.zeros((len(places), targets.shape[1]))
    for fold in np.unique(own % _FOLDS):
        rows, asked = theirs % _FOLDS != fold, own % _FOLDS == fold
        linear[asked] = ridge(A[rows], targets[rows], B[asked])
    near = targets[nearest(np.where(same, np.inf, squared_distances(B, A)), 15)]
    rival = table.reference(places, linear, near[:, :3].mean(axis=1), near.mean(axis=1))
    inside = (same @ targets + 1e-6 * linear) / (same.sum(axis=1)[:, None] + 1e-6)
    losses = table.reference(places, inside).losses
    return rival if beats(losses, rival.losses, ratio=_OWN_GROUP, errors=_CLEAR) else None


def near_copies(table: Table) -> Sign | None:
    """Find scored rows in tight clumps of training rows that give their labels away."""
    n = len(table.train)
    answered = table.grouped or "groups" in table.context.settled
    if n < _FEWEST_TRAINED or answered or not table.numeric.any():
        return None
    places = some(len(table.test), int(np.clip(_DISTANCES // n, *_PROBES)))
    if (
        np.count_nonzero(_clumps(_neighbours(table, places[:: len(places) // _FIRST or 1])[0])[0])
        < 2
    ):
        return None
    distances, rows = _neighbours(table, places)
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
    if not beats(own.losses, rival.losses, ratio=_OWN_CLUMP, errors=_CLEAR + 0.5):
        return None
    cause = (
        f"{near.mean():.0%} of the scored rows have near copies among the training rows, which "
        "give their labels away, so the score may say little about new rows."
    )
    fix = (
        "Are they augmented or repeated measurements? Then split first, or by their source. "
        "If future rows will have such twins too, say %erm_watch on --groups none."
    )
    sign = Sign("overlap", "warning", cause, fix, rival=rival, mended="On the rows with no twin")
    far = ~clumped & (distances[:, 0] > _FAR * np.quantile(distances[near, 0], 0.9))
    return replace(sign, fair=places[far]) if far.sum() >= _FEWEST_FAR else sign


def _clumps(distances: Floats) -> tuple[Mask, Mask, Positions]:
    """Return the rows with inexact copies, those with any, and the rank of each one's last."""
    # Exact copies are the overlap check's, which knows how often chance makes them.
    inexact, distances = distances[:, 0] > 1e-5, distances + 1e-4
    falloff = np.median(np.log(distances[:, -1] / distances[:, 24])) / math.log(_AROUND / 25)
    jumps = np.log(distances[:, 1 : _CLUMP + 1] / distances[:, :_CLUMP])
    last, jump = jumps.argmax(axis=1), jumps.max(axis=1)
    # In d dimensions, the distance after the k-th jumps by a factor r with chance r ** -(k d).
    unlikely = jump * (last + 1) / max(falloff, 0.02) > -math.log(_BY_CHANCE)
    clumped = (jump > math.log(_JUMP)) & unlikely
    return clumped & inexact, clumped, last


def _neighbours(table: Table, places: Positions) -> tuple[Floats, Positions]:
    """Return the distances to each of some scored rows' nearest training rows, and those rows."""
    test, distances, rows = table.z(table.test[places]), [], []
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
