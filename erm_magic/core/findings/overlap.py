"""``overlap``: scored rows that the model was trained on.

Equal rows prove nothing, since real data has duplicates. The evidence, strongest first: the
same source rows; more copies than the training rows have among themselves; copies in one class
only; and a score that is clearly better on the copies.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from erm_magic.core.errors import InputError
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import METRICS, Scored, score_rows
from erm_magic.core.records.columns import Mask
from erm_magic.core.records.fingerprints import Hashes, is_among, looks_shuffled, pair
from erm_magic.core.records.fold_rows import scored_folds
from erm_magic.core.records.rows import Rows, Sample
from erm_magic.core.records.scores import CrossValidation
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import figure

# The chance of a false alarm that each piece of evidence is allowed.
_UNLIKELY = 1e-4
_CLEAR = 3.5  # Standard errors, which is about that chance.
# Fewer copies than this cannot move an accuracy by more than its last printed digit.
_SMALLEST_NOTED_SHARE = 0.01
# Labels with more values than this are measurements, and form no classes.
_MOST_CLASSES = 100
# A mean or a share of fewer rows is mostly noise.
_FEWEST_COPIES = 8
# A cross-validation notes copies only when they are this share of a fold.
_MANY = 0.1
_LIKE = {"labels": "error_rate", "scores": "brier", "probabilities": "brier", "numbers": "mse"}

Losses = NDArray[np.float64]
# The losses of the rows that have a copy in training, and of the others.
Sides = tuple[Losses, Losses]


def overlap(case: Inspection) -> Iterator[Finding]:
    """Yield the overlap with the model's own fit, or else with one that it builds on."""
    if case.train is None or case.test is None:
        return
    fit, found = case.fit, check_overlap(case.train, case.test, partial(_sides, case))
    if fit and fit.before and (found is None or found.severity == "note"):
        found = _in_earlier_fit(fit.before, case.test) or found
    # Under cross-validation a resampler's copies are reported once, under its own name.
    resampled = any(step.learns == "rows" for step in case.test.rows.steps)
    grave = found and (found.severity == "invalid" or (found.count or 0) >= _MANY * len(case.test))
    if found and (case.holdout or (grave and not resampled)):
        yield replace(found, message=case.of_fold(found.message), cell=case.fitted_in)


def _sides(case: Inspection, equal: Mask) -> Sides | None:
    """Return the losses on copies and on other rows: over all folds, where those are known."""
    record, scored = case.record, case.holdout.scored if case.holdout else None
    if isinstance(record, CrossValidation) and (pooled := scored_folds(record)):
        copies = list(_copies_by_fold(record))
        if sum(map(len, copies)) == pooled.n:
            scored, equal = pooled, np.concatenate(copies)
    losses = _losses(scored) if scored else None
    return None if losses is None else (losses[equal], losses[~equal])


def _copies_by_fold(record: CrossValidation) -> Iterator[Mask]:
    """Yield, for each fold, which of its rows have a copy among those that it trained on."""
    for turn in record.turns:
        if turn.fit:
            yield is_among(turn.sample.rows.values, turn.fit.sample.rows.values)
    folds = record.folds
    if record.turns or folds.sample is None or folds.first is None:
        return
    values = folds.sample.rows.values
    # Only a fold that trains on all other rows can be told from its test rows.
    for test in folds.tests if sum(map(len, folds.first)) == len(values) else ():
        yield is_among(values[test], np.delete(values, test))


def _losses(scored: Scored) -> Losses | None:
    """Return each row's loss. A metric that has none, such as F1, borrows a like one's."""
    if scored.losses is not None:
        return scored.losses
    with suppress(InputError):
        like = METRICS[_LIKE[scored.metric.needs]]
        classes = scored.coded.classes if scored.coded and scored.y_true.ndim == 1 else None
        return score_rows(like, scored.y_true, scored.y_pred, classes=classes).losses
    return None


def _in_earlier_fit(before: Sample, test: Sample) -> Finding | None:
    found = check_overlap(before, test)
    if found is None or found.severity != "invalid":
        return None
    message = (
        f"{found.count:,} of the {len(test):,} scored rows were used in an earlier fit that this "
        "model builds on, so the score is likely too good. Fit a new model on the training rows."
    )
    return replace(found, message=message)


def check_overlap(
    train: Sample, test: Sample, read_losses: Callable[[Mask], Sides | None] = lambda _: None
) -> Finding | None:
    """Return a finding if test rows are also training rows. The losses are read only if need be."""
    if train.inputs is None or test.inputs is None:
        return None
    equal = is_among(test.rows.values, train.rows.values)
    if count := _trained_on(train, test, equal):
        effect = "this is a training score" if count == len(test) else "the score is too good"
        message = (
            f"{count:,} of the {len(test):,} scored rows were also used for training, so {effect}. "
            "Split first, and fit on the training rows only."
        )
        return Finding("overlap", "invalid", message, count)
    count = int(equal.sum())
    # Among few distinct rows, independent draws repeat themselves, and that is no fault.
    if not count or len(train) * test.rows.collision >= 0.1 * equal.mean():
        return None
    copies = f"{count:,} of the {len(test):,} scored rows are copies of training rows"
    if _in_some_classes_only(equal, test.labels.values):
        message = (
            f"{copies}, and they cluster by class, as after oversampling. The score is likely too "
            "good. Split first, then resample the training rows only."
        )
        return Finding("overlap", "invalid", message, count)
    if (sides := read_losses(equal)) is not None and _clearly_better(*sides):
        message = (
            f"{copies}, and the model does clearly better on them (mean loss "
            f"{figure(sides[0].mean())}, against {figure(sides[1].mean())} on the "
            "others), so the score overstates it on new rows. Drop duplicates, then split again."
        )
        return Finding("overlap", "invalid", message, count)
    if equal.mean() < _SMALLEST_NOTED_SHARE:
        return None
    message = (
        f"{count:,} of the {len(test):,} scored rows have the same inputs as a training row. If "
        "they are the same observations, drop duplicates before the split."
    )
    return Finding("overlap", "note", message, count)


def _trained_on(train: Sample, test: Sample, equal: Mask) -> int:
    """Return how many test rows are surely training rows, and no mere look-alikes."""
    trained, tested = train.rows, test.rows
    all_found = equal.all() or not (trained.hashed and tested.hashed)
    if tested.part is not None and trained.key in tested.part.source and all_found:
        return len(test)
    # However few distinct rows there are, a fresh sample does not repeat them in their order.
    same = len(train) == len(test) and np.array_equal(train.pairs, test.pairs)
    if same and looks_shuffled(test.labels.values):
        return len(test)
    if equal.any() and (count := _same_source(train, test) or _excess(train.pairs, test.pairs)):
        return count
    if trained.origin is trained.values and tested.origin is tested.values:
        return 0
    return _excess(*(pair(s.rows.origin, s.labels.values) for s in (train, test)))


def _same_source(train: Sample, test: Sample) -> int:
    """Count rows with one index label and one content, unless the labels match by accident."""
    trained, tested = train.rows, test.rows
    if trained.index is None or tested.index is None:
        return 0
    same_label = np.count_nonzero(is_among(tested.index, trained.index))
    if not same_label:
        return 0
    found = is_among(pair(tested.index, test.pairs), pair(trained.index, train.pairs))
    count = int(found.sum())
    sure = count >= 0.9 * same_label and _accident(trained, train.pairs) ** count < _UNLIKELY
    return count if sure else 0


def _accident(rows: Rows, pairs: Hashes) -> float:
    """Return the chance that a row equals one of those with its index label, by accident."""
    assert rows.index is not None
    counts = np.unique(pairs, return_counts=True)[1]
    equal_chance = float(counts @ (counts - 1)) / max(1, len(pairs) * (len(pairs) - 1))
    return min(1.0, equal_chance * len(rows) / len(np.unique(rows.index)))


def _excess(train: Hashes, test: Hashes) -> int:
    """Count test rows among the training rows, if fresh rows would seldom be found so often.

    A fresh row has a copy among the training rows about as often as a training row has.
    """
    count = int(np.count_nonzero(is_among(test, train)))
    if not count:
        return 0
    counts = np.unique(train, return_counts=True)[1]
    usual = float(counts[counts > 1].sum()) / len(train)
    at_most = usual + 3 * math.sqrt(2 * usual * (1 - usual) / len(train)) + 6 / len(train)
    surprising = at_most < 1 and special.bdtrc(count - 1, len(test), at_most) < _UNLIKELY
    return count if surprising else 0


def _in_some_classes_only(equal: Mask, labels: Hashes) -> bool:
    classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) > _MOST_CLASSES:
        return False
    copies = np.bincount(codes, equal)
    copied = (copies >= _FEWEST_COPIES) & (copies >= 0.5 * sizes)
    largest_other = np.argmax(np.where(copied, 0, sizes))
    if not copied.any() or copied[largest_other] or sizes[largest_other] < 2 * _FEWEST_COPIES:
        return False
    rate = copies[copied].sum() / sizes[copied].sum()
    return bool(copies[largest_other] / sizes[largest_other] <= rate / 4)


def _clearly_better(seen: Losses, unseen: Losses) -> bool:
    """Whether copies halve the loss, surely, and move the score by a standard error or more."""
    if min(len(seen), len(unseen)) < _FEWEST_COPIES or seen.mean() > unseen.mean() / 2:
        return False
    n, gain = len(seen) + len(unseen), unseen.mean() - seen.mean()
    spread = np.concatenate([seen, unseen]).std()
    sure = gain > _CLEAR * spread * math.sqrt(1 / len(seen) + 1 / len(unseen))
    return bool(sure and gain * len(seen) / n > spread / math.sqrt(n))
