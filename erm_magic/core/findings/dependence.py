"""``non-iid-time`` and ``non-iid-groups``: rows that are not independent."""

import numpy as np

from erm_magic.core.records.fingerprints import Hashes, locate
from erm_magic.core.records.rows import Sample
from erm_magic.core.results.evaluation import Finding

# A block cut from the middle, with shared dates at both ends, changes sides up to six times.
_MOST_SWITCHES = 6
_SMALLEST_STRADDLING_SHARE = 0.05


def check_order(train: Sample | None, test: Sample) -> Finding | None:
    """Return a finding if the rows carry times. A note asks for an interval on blocks of rows."""
    times = test.rows.times
    if times is None or times.min() == times.max():
        return None
    trained = None if train is None else train.rows.times
    if trained is None:
        steps = np.diff(times)
        shuffled = min(np.mean(steps > 0), np.mean(steps < 0)) > 0.3
    else:
        is_test = np.argsort(np.concatenate([trained, times]), kind="stable") >= len(trained)
        shuffled = np.count_nonzero(np.diff(is_test)) > _MOST_SWITCHES
    if shuffled:
        message = (
            f"The rows are dated, and the {len(times):,} scored ones were drawn from among the "
            "training dates, so the model has seen their future. Test on the latest rows: "
            "shuffle=False, or TimeSeriesSplit."
        )
        return Finding("non-iid-time", "invalid", message, len(times))
    message = (
        f"The {len(times):,} scored rows are ordered in time, so the interval is built on blocks "
        "of them. It cannot foresee drift: test again on later rows."
    )
    return Finding("non-iid-time", "note", message, len(times))


def check_groups(train: Hashes | None, test: Hashes | None) -> Finding | None:
    """Return a finding if groups have rows on both sides of the split."""
    if train is None or test is None:
        return None
    shared = locate(test, train) >= 0
    if shared.mean() < _SMALLEST_STRADDLING_SHARE:
        return None
    count = len(np.unique(test[shared]))
    message = (
        f"{count:,} of the {len(np.unique(test)):,} scored groups also have rows in the training "
        "set, so the score says little about a new group. Split by group: GroupKFold or "
        "GroupShuffleSplit."
    )
    return Finding("non-iid-groups", "invalid", message, count)
