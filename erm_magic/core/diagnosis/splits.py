"""Folds, the order in which a fold's rows are added, and subsamples."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import islice
from numbers import Integral
from traceback import walk_tb
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from erm_magic.core.errors import InputError, got
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit import SeededSplit
from erm_magic.core.refit.quiet import caught_warnings

MOST_SPLITS = 2000
_FOLDS = 5


def generators(random_state: Any) -> tuple[np.random.RandomState, np.random.Generator]:
    """Return the generator that scikit-learn would shuffle with, and one for all else.

    Neither is the global one, nor the user's own object.
    """
    try:
        legacy = (
            deepcopy(random_state)
            if isinstance(random_state, RandomState)
            else RandomState(random_state)
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a whole number from 0; got {got(random_state)}. Try 0."
        ) from error
    return legacy, np.random.default_rng(legacy.get_state(legacy=False)["state"]["key"][:8])


def mixed(n: int, strata: Any, groups: Any, rng: np.random.Generator) -> Positions:
    """Return an order of n rows whose every beginning is a fair sample.

    Groups stay whole, and each stratum keeps its share and appears early.
    """
    if groups is not None:
        first, codes = np.unique(groups, return_index=True, return_inverse=True)[1:]
        order = mixed(len(first), None if strata is None else strata[first], None, rng)
        return np.argsort(np.argsort(order)[codes], kind="stable")
    order = rng.permutation(n)
    if strata is None:
        return order
    counts = np.bincount(strata)
    by_stratum = _by_stratum(order, strata)
    rank = np.arange(n) - np.repeat(np.cumsum(counts) - counts, counts)
    jitter = np.where(rank == 0, 0, rng.random(n))
    return np.asarray(by_stratum[np.argsort((rank + jitter) / np.repeat(counts, counts))])


def folds(
    n: int, k: int, strata: Any, groups: Any, rng: np.random.Generator, *, mix: bool = True
) -> list[SeededSplit]:
    """Return k shuffled folds, stratified and by group; ``mix`` shuffles training rows too."""
    units = n if groups is None else len(np.unique(groups))
    if not 2 <= k <= min(units, MOST_SPLITS):
        raise InputError(
            f"cv must be from 2 to {MOST_SPLITS:,} folds, and no more than the {units:,} "
            f"{'rows' if groups is None else 'groups'}; got {k}. Use fewer folds or more data."
        )
    order, fold = mixed(n, strata, groups, rng), np.empty(n, np.intp)
    if mix and strata is None and groups is None:
        # Each fold trains on the rows that follow it, so small subsets hardly overlap.
        parts = np.array_split(order, k)
        return as_splits(
            [(np.concatenate(parts[i + 1 :] + parts[:i]), parts[i]) for i in range(k)], rng
        )
    if groups is None:
        fold[_by_stratum(order, strata)] = np.arange(n) % k
    else:
        # Groups are dealt as rows are, each counting in the stratum of its first row.
        _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
        dealt = _by_stratum(order, None if strata is None else strata[first][codes])
        fold[dealt] = np.cumsum(np.diff(codes[dealt], prepend=-1) != 0) % k
    pairs = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(k)]
    return as_splits(remixed(pairs, strata, groups, rng) if mix else pairs, rng)


def remixed(
    pairs: Iterable[tuple[Positions, Positions]], strata: Any, groups: Any, rng: np.random.Generator
) -> list[tuple[Positions, Positions]]:
    """Return the pairs of training and test rows, with the training rows mixed."""

    def order(train: Positions) -> Positions:
        classes, sets = (None if codes is None else codes[train] for codes in (strata, groups))
        return train[mixed(len(train), classes, sets, rng)]

    return [(order(train), test) for train, test in pairs]


def fold_count(cv: Any) -> int | None:
    """Return the number of folds that ``cv`` asks for, or None if it makes its own splits."""
    return _FOLDS if cv is None else int(cv) if isinstance(cv, Integral) else None


def given_pairs(
    cv: Any, X: Any, y: Any, groups: Any, *, classifier: bool
) -> list[tuple[Positions, Positions]]:
    """Return the training and test rows that scikit-learn makes of ``cv``."""
    try:
        # check_cv would make a list of any iterable, however long.
        listed = isinstance(cv, Iterable) and not hasattr(cv, "split")
        # A splitter warns of groups that it ignores, which a finding says better.
        with caught_warnings():
            splits = cv if listed else check_cv(cv, y, classifier=classifier).split(X, y, groups)
            pairs = [(_positions(a), _positions(b)) for a, b in islice(splits, MOST_SPLITS + 1)]
    except (TypeError, ValueError) as error:
        # scikit-learn's splitters speak of counts. Any other error may quote the rows.
        raiser = [frame for frame, _ in walk_tb(error.__traceback__)][-1].f_globals["__name__"]
        splitter = hasattr(cv, "split") or isinstance(cv, Integral | None)
        safe = splitter and not isinstance(cv, str) and raiser.startswith("sklearn.model_selection")
        cause = " ".join(str(error).split()) if safe else f"{type(error).__name__}. Try cv=5."
        raise InputError(f"cv cannot split these rows: {cause}") from error
    if not 0 < len(pairs) <= MOST_SPLITS:
        raise InputError(f"cv must make from 1 to {MOST_SPLITS:,} splits. Try cv=5.")
    return pairs


def as_splits(
    pairs: Iterable[tuple[Positions, Positions]], rng: np.random.Generator
) -> list[SeededSplit]:
    """Give each pair of training and test rows its seed."""
    pairs = list(pairs)
    seeds = rng.integers(2**31 - 2, size=len(pairs)).tolist()
    return [SeededSplit(*pair, seed) for pair, seed in zip(pairs, seeds, strict=True)]


def splits_testing(splits: Sequence[SeededSplit], rows: int) -> int:
    """Return how many of the splits it takes to test so many rows, or else their number."""
    totals = np.cumsum([len(split.test) for split in splits])
    return min(int(np.searchsorted(totals, rows)) + 1, len(splits))


def thinned(split: SeededSplit, train: int, test: int) -> SeededSplit:
    """Return a split with at most so many rows, for training rows that are mixed."""
    # Evenly spaced, since test rows may be in the order of their labels.
    step = 1 + (len(split.test) - 1) // test
    return SeededSplit(split.train[:train], split.test[::step], split.seed)


def _by_stratum(order: Positions, strata: Any) -> Positions:
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]


def _positions(rows: Any) -> NDArray[np.intp]:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
