"""``non-iid-groups``: rows under one id, which nobody declared, on both sides of the split."""

import math
from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.signatures.learners import (
    FOLDS,
    apart,
    beats,
    ridge,
)
from erm_magic.core.findings.signatures.order import shuffled_in_time
from erm_magic.core.findings.signatures.table import (
    Sign,
    SimpleFit,
    Table,
    codes_of,
    correlation,
    group_means,
    quoted,
)
from erm_magic.core.records.columns import Floats, is_coded, some
from erm_magic.core.records.rows import Positions

# An id has this many values, none with more than this share of the rows. Fewer are categories.
_FEWEST_GROUPS, _LARGEST_GROUP = 10, 0.12
# The share of the scored rows whose group was trained on, and of the variance that groups explain.
_SEEN, _AGREEMENT = 0.3, 0.3
# A row's own group must leave this share of the loss that other groups do, by 3 standard errors.
_OWN_GROUP, _CLEAR, _FEWEST_SCORED = 0.6, 3.0, 25
_SAMPLED_ROWS, _SAMPLED_GROUPS, _SAMPLED_TESTS, _MOST_TRIED = 2500, 40, 400, 3
# The mean targets of neighbouring numbers correlate this well on a scale, and not among ids.
# Where the rows are a series, less will do to show that the numbers are its clock.
_SCALE, _CLOCK = 0.8, 0.5
# Of many rows, only this many columns are sorted while watching.
_MANY_ROWS, _MOST_SORTED = 20_000, 5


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
        agrees = seen.mean() >= _SEEN and within < (1 - _AGREEMENT) * y.var()
        if agrees and not _is_scale(table, column[first], means):
            found.append((within, name, codes, seen))
    for _, name, codes, seen in sorted(found, key=lambda key: key[0])[:_MOST_TRIED]:
        if rival := _out_of_group(table, codes, seen):
            cause = (
                f"{seen.mean():.0%} of the scored rows share their {name} with training rows that "
                f"have similar labels, so the score may be too good."
            )
            typed = name.strip("`") if name.strip("`").isidentifier() else "COLUMN"
            fix = (
                f"Must the model work for a new {name}? Then split with GroupKFold, and run "
                f"%erm_watch on --groups {typed}. If not, run it with --groups none."
            )
            return Sign("non-iid-groups", "warning", cause, fix, rival=rival)
    return None


def _is_scale(table: Table, values: Floats, means: Floats) -> bool:
    """Whether targets follow the values, or those of their neighbours, as with years and no ids."""
    if is_coded(values[:, None])[0]:
        return False
    if abs(correlation(values, means)) > _SCALE:
        return True
    means = means[np.argsort(values)]
    alike = correlation(means[1:], means[:-1])
    return alike > _SCALE or (alike > _CLOCK and shuffled_in_time(table) is not None)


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


def _out_of_group(table: Table, codes: Positions, seen: np.ndarray) -> SimpleFit | None:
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
    if len(places) < _FEWEST_SCORED or len(np.unique(theirs % FOLDS)) < 2:
        return None
    rival = apart(table, train, places, theirs, own)
    same, targets = own[:, None] == theirs, table.targets(train)
    shares = same / np.maximum(same.sum(axis=1), 1)[:, None]
    # A group may also just shift what the features predict, as a child's build does its growth.
    linear = ridge(table.z(train), targets, table.z(np.concatenate([train, table.test[places]])))
    shifted = linear[len(train) :] + shares @ (targets - linear[: len(train)])
    inside = np.where(same.any(axis=1)[:, None], shares @ targets, rival.outputs)
    losses = table.reference(places, inside, shifted).losses
    return rival if beats(losses, rival.losses, ratio=_OWN_GROUP, errors=_CLEAR) else None
