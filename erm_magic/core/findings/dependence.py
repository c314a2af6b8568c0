"""``non-iid-time`` and ``non-iid-groups``: rows that are not independent."""

from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.records.fingerprints import is_among
from erm_magic.core.records.rows import Rows
from erm_magic.core.results.evaluation import Finding

# A block cut from the middle, with shared dates at both ends, changes sides up to six times.
_MOST_SWITCHES = 6
# Shuffled dates step back half of the time; series that are stacked one after another seldom do.
_SHUFFLED_STEPS = 0.3
# A cut through sorted groups splits one of them, which moves no score that matters.
_SMALLEST_STRADDLING_SHARE = 0.05
_FORWARD = "sort by date, and use shuffle=False or TimeSeriesSplit"


def order(case: Inspection) -> Iterator[Finding]:
    """Yield a finding if the rows carry dates."""
    test = case.test or case.whole
    if test is None or (times := test.rows.times) is None:
        return
    column = case.context.dated_by
    if not ((test.rows.dated or column) and (case.whole or test).rows.in_time):
        return
    shuffled = _is_shuffled(case.train.rows if case.train else None, times)
    if shuffled and column:
        cause = f"The rows came from a frame that is sorted by `{column:.40}`, and the split mixed"
        if case.whole and _is_stacked(case.whole.rows):
            cause = f"`{column:.40}` starts over from one series to the next, so the folds mixed"
        message = (
            f"{cause} earlier and later rows. Will the model predict later rows? Then test on the "
            f"latest: {_FORWARD}. If not, run %erm_watch on --time none."
        )
        yield Finding("non-iid-time", "warning", message, len(times))
        return
    if shuffled:
        message = (
            f"The rows are dated, and the {len(times):,} scored ones were drawn from among the "
            "training dates, so the model has seen their future. Test on the latest rows: "
            f"{_FORWARD}."
        )
        yield Finding("non-iid-time", "invalid", message, len(times))
        return
    message = (
        "The rows are ordered in time, and no interval foresees drift. Test on later rows."
        if case.folded
        else f"The {len(times):,} scored rows are ordered in time, so the interval is built on "
        "blocks of them. It cannot foresee drift: test again on later rows."
    )
    yield Finding("non-iid-time", "note", message, len(times))


def _is_stacked(rows: Rows) -> bool:
    steps = np.zeros(1) if rows.times is None else np.diff(rows.times)
    return bool(steps.min() < 0 < steps.max())


def _looks_ahead(case: Inspection) -> bool:
    """Whether no scored row is dated before any training row."""
    train, test = (None if side is None else side.rows.times for side in (case.train, case.test))
    return train is not None and test is not None and bool(train.max() <= test.min() < test.max())


def _is_shuffled(train: Rows | None, times: np.ndarray) -> bool:
    if train is None or train.times is None:
        steps = np.diff(times)
        rarer = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        return bool(rarer > _SHUFFLED_STEPS * len(steps))
    is_test = np.argsort(np.concatenate([train.times, times]), kind="stable") >= len(train)
    return bool(np.count_nonzero(np.diff(is_test)) > _MOST_SWITCHES)


def groups(case: Inspection) -> Iterator[Finding]:
    """Yield a finding if groups have rows on both sides of the split."""
    train, test = (None if side is None else side.rows.groups for side in (case.train, case.test))
    # A forecast means to meet the same groups later, whatever another split was given.
    if train is None or test is None or (case.context.overheard and _looks_ahead(case)):
        return
    shared = is_among(test, train)
    if shared.mean() >= _SMALLEST_STRADDLING_SHARE:
        count = len(np.unique(test[shared]))
        message = (
            f"{count:,} of the {len(np.unique(test)):,} scored groups also have rows in the "
            "training set, so the score says little about a new group. Split by group: GroupKFold "
            "or GroupShuffleSplit."
        )
        yield Finding("non-iid-groups", "invalid", case.of_fold(message), count)


def unmatched(case: Inspection) -> Iterator[Finding]:
    """Yield a note for each declared column that was not found for the rows."""
    for kind, name in case.context.unmatched.items():
        holds = " of dates or numbers" * (kind == "time")
        message = (
            f"--{kind} {name} was declared, but no frame at hand has such a column{holds} for "
            "these rows, so they are taken to be independent. Keep that frame in a variable."
        )
        yield Finding(f"non-iid-{kind}", "note", message)
