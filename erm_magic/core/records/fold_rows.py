"""What is known of a cross-validation's test rows, however its folds were run."""

import math
import weakref
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Linearization, Scored, score_rows
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest, looks_shuffled
from erm_magic.core.records.scores import CrossValidation, Folds

# scikit-learn scores single-precision predictions in single precision.
_SAME_SCORE = 1e-5
# Training sets that differ by more than this factor grow with time, or hold whole groups.
_EVEN_SIZES = 1.25
# More folds than this show their own spread well enough.
_MOST_FOLDS = 20
# On fewer rows than this, a fold's R² or F1 varies far more than its share of all rows' would.
_FEWEST_ROWS = 30
# Folds that share no rows test nearly all distinct ones. Five random fifths test two thirds.
_DISTINCT = 0.85
# This many of a fold's labels tell it from other folds.
_TELLING = 512

_pooled = weakref.WeakKeyDictionary[CrossValidation, Linearization | None]()


def has_independent_rows(record: CrossValidation) -> bool:
    """Whether nothing says that the rows have weights, come in groups or follow each other."""
    samples = [record.folds.sample, *(turn.sample for turn in record.turns[:1])]
    for rows in (sample.rows for sample in samples if sample):
        if rows.weights is not None or rows.groups is not None or rows.in_time:
            return False
    trained = [len(turn.fit.sample) for turn in record.turns if turn.fit] or [1]
    return not record.folds.dependent and max(trained) <= _EVEN_SIZES * min(trained)


def overlaps(record: CrossValidation) -> bool:
    """Whether the folds may test a row more than once."""
    if not record.turns:
        return record.folds.overlapping
    if record.turns[0].sample.rows.part is not None:  # Each turn split the rows at random.
        return True
    tested = np.concatenate([turn.sample.rows.origin for turn in record.turns])
    return len(np.unique(tested)) < _DISTINCT * len(tested)


def division_of(record: CrossValidation) -> Hashable | None:
    """Return what is equal for cross-validations of the same rows on the same folds, if known."""
    folds = record.folds
    labels = [turn.sample.labels.values[:_TELLING] for turn in record.turns]
    if folds.sample and not labels:
        labels = [folds.sample.labels.values[test[:_TELLING]] for test in folds.tests]
    if len(labels) != len(record.scores):
        return None
    # The labels are all that the user's own loop has in common with a library's folds.
    if looks_shuffled(labels[0]):
        return tuple(folds.test_sizes), *map(digest, labels)
    if folds.sample and not record.turns:
        return folds.sample.labels.in_order, *map(digest, folds.tests)
    return tuple(digest(turn.sample.rows.origin) for turn in record.turns)


def pooled_rows(record: CrossValidation) -> Linearization | None:
    """Return the metric on all folds' rows, fold after fold, if their predictions were seen."""
    if record not in _pooled:
        _pooled[record] = None
        if _rows_tell_the_spread(record):
            with suppress(InputError, ValueError):  # The folds' columns may be of other classes.
                _pooled[record] = rows.linear if (rows := _pool(record)) else None
    return _pooled[record]


def scored_folds(record: CrossValidation) -> Scored | None:
    """Return the metric on all folds' rows, fold after fold, unless those repeat."""
    with suppress(InputError, ValueError):
        if len(record.scores) <= _MOST_FOLDS and sum(record.folds.test_sizes) <= record.folds.n:
            return _pool(record)
    return None


def _rows_tell_the_spread(record: CrossValidation) -> bool:
    metric, count = record.metric, len(record.scores)
    if metric.family == "function" or metric.quantile or count > _MOST_FOLDS:
        return False
    large = sum(record.folds.test_sizes) >= _FEWEST_ROWS * count
    return (large or metric.family == "mean") and not overlaps(record)


def _pool(record: CrossValidation) -> Scored | None:
    metric, folds = record.metric, record.folds
    if (whole := record.predictions) is not None:
        order = np.concatenate(folds.tests) if folds.tests else slice(None)
        classes = whole.declared_classes
        return score_rows(metric, whole.y_true[order], whole.y_pred[order], classes=classes)
    if record.turns:
        parts = [turn.scored for turn in record.turns if turn.scored]
        if len(parts) < len(record.scores):
            return None
        truth, guess = zip(*((part.y_true, part.y_pred) for part in parts), strict=True)
        sides = np.concatenate(truth), np.concatenate(guess)
        return score_rows(metric, *sides, classes=parts[0].declared_classes)
    if folds.y is None or not len(record.outputs) == len(folds.tests) == len(record.scores):
        return None
    for guesses in zip(*record.outputs, strict=False):
        with suppress(InputError):
            if found := _confirmed(record, folds.y, folds, guesses):
                return found
    return None


def _confirmed(
    record: CrossValidation, y: Array, folds: Folds, guesses: tuple[Array, ...]
) -> Scored | None:
    """Return the rows if they reproduce the folds' scores: all of them, where that is free."""
    metric, sizes = record.metric, np.array(list(map(len, guesses)))
    if sizes.tolist() != list(map(len, folds.tests)):
        return None
    rows = score_rows(metric, y[np.concatenate(folds.tests)], np.concatenate(guesses))
    if rows.losses is not None and rows.y_true.ndim == 1:
        means = np.add.reduceat(rows.losses, np.cumsum(sizes) - sizes) / sizes
        again = list(map(metric.from_loss, means.tolist()))
    else:
        again = [score_rows(metric, y[folds.tests[0]], guesses[0]).value]
    pairs = zip(again, record.scores.tolist(), strict=False)
    same = all(math.isclose(a, b, rel_tol=_SAME_SCORE, abs_tol=_SAME_SCORE**2) for a, b in pairs)
    return rows if same else None
