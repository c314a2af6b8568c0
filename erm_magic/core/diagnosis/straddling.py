"""Splits of the user's that put a group, or copies of a row, on both sides."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from erm_magic.core.diagnosis.copies import find_copies
from erm_magic.core.diagnosis.data import Data
from erm_magic.core.metrics.arrays import as_targets, encode, factorize
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit import SeededSplit
from erm_magic.core.results.evaluation import Finding

# Fewer test rows than this, as of a group that a block's edge cuts, move a score within its band.
_SMALLEST_SHARE = 0.05


def check_splits(data: Data, splits: Sequence[SeededSplit]) -> tuple[Finding, ...]:
    """Return a finding if the splits test on groups, or else on rows, that they train on."""
    if (share := _shared(data.groups, splits)) >= _SMALLEST_SHARE:
        text = (
            f"cv ignores the groups: {share:.0%} of its test rows have their group among the "
            "training rows, so the scores say little about a new group, and no advice rests on "
            "them. Pass cv=5 with the groups, or GroupKFold."
        )
        return (Finding("non-iid-groups", "invalid", text),)
    if (share := _shared(data.copies, splits)) >= _SMALLEST_SHARE:
        text = (
            f"cv splits copies: {share:.0%} of its test rows are copies of training rows, as after "
            "oversampling, so the scores are likely too good, and no advice rests on them. Use the "
            "default shuffled folds, which keep copies together, or resample inside a pipeline."
        )
        return (Finding("overlap", "invalid", text),)
    return ()


def shared_groups(train: Any, test: Any) -> tuple[Finding, ...]:
    """Return a finding if the user's test rows have their groups among the training rows."""
    if train is None or test is None:
        return ()
    named = {"groups_train": train, "groups_test": test}
    seen, tested = encode({name: as_targets(g, name) for name, g in named.items()})[1].values()
    if (share := np.isin(tested, seen).mean()) < _SMALLEST_SHARE:
        return ()
    text = (
        f"{share:.0%} of the test rows have their group among the training rows, so the scores say "
        "little about a new group. Split with GroupShuffleSplit."
    )
    return (Finding("non-iid-groups", "invalid", text),)


def shared_rows(X: Any, y: Any, n_train: int, *, classes: bool) -> tuple[Finding, ...]:
    """Return a finding if the rows after the first ``n_train`` are copies of those."""
    copies = find_copies(X, y, factorize(y)[1] if classes else None)
    if copies is None or (share := np.mean(copies[n_train:] < n_train)) < _SMALLEST_SHARE:
        return ()
    text = (
        f"{share:.0%} of the test rows are copies of training rows, so the risk is likely too low. "
        "Split first, and test on rows that no refit can have seen."
    )
    return (Finding("overlap", "invalid", text),)


def _shared(units: Positions | None, splits: Sequence[SeededSplit]) -> float:
    if units is None:
        return 0.0
    shared = sum(np.isin(units[split.test], units[split.train]).sum() for split in splits)
    return float(shared / max(1, sum(len(split.test) for split in splits)))
