"""``shift``: scored rows whose classes are not those of the data, or not in the same shares."""

import math
from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.slips import CLEAR, Pair, Slip, reported, rescored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import Hashes, hash_rows, locate
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import figure, metric_name

# A smaller change of a class's share moves no score that matters.
_SMALLEST_CHANGE = 0.1
# Rare classes fall on one side by chance. These are the share of the rows that must be of unseen
# classes, and how seldom a random split would do that.
_SMALLEST_UNSEEN, _BY_CHANCE = 0.05, 1e-5
# People ask for a round number of rows per class, and a subgroup seldom happens to have one.
_ROUND = 10
# On fewer rows of a class, a reweighted precision can be a third off.
_FEWEST_REWEIGHTED = 50
# These do not depend on the shares of the classes.
_BLIND = ("roc_auc", "recall", "specificity", "balanced_accuracy")


def class_shift(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for classes that one side lacks, or else for rebalanced rows."""
    if case.record.metric.needs != "numbers":
        yield from list(_other_classes(case)) or _rebalancing(case)


def _rebalancing(case: Inspection) -> list[Finding]:
    return list(reported("shift", _rebalanced)(case)) or list(_before_the_split(case))


def _before_the_split(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for rows that were picked from their table in other shares of the classes."""
    sample, source = case.whole or case.test, case.context.population
    columns = sample.labels.columns if sample else None
    if source is None or sample is None or columns is None or columns.values is None:
        return
    if case.record.metric.base in _BLIND or any(s.learns == "rows" for s in sample.rows.steps):
        return
    codes, true = np.searchsorted(source[0], columns.values[:, 0]), source[1] / source[1].sum()
    own = np.bincount(codes, minlength=len(true)) / len(codes)
    if (own - true).max() < max(_SMALLEST_CHANGE, CLEAR * math.sqrt(true.min() / len(codes))):
        return
    most, scored = (
        np.argmax(own - true),
        case.record.scored if isinstance(case.record, Holdout) else None,
    )
    right = None
    if scored and not scored.weighted and own.min() * len(codes) >= _FEWEST_REWEIGHTED:
        right = rescored(scored, scored.y_true, scored.y_pred, (true / own)[codes])
    name = metric_name(case.record.metric.name)
    effect = f"Reweighted to those shares, {name} is about {figure(right.value)}. " if right else ""
    message = (
        f"The rows were rebalanced before the split: one class is {own[most]:.0%} of the scored "
        f"rows, and {true[most]:.1%} of the table that they came from. {effect}Split first, and "
        "rebalance the training rows only."
    )
    yield Finding(
        "shift", "warning", message, len(codes), honest_value=right.value if right else None
    )


def _other_classes(case: Inspection) -> Iterator[Finding]:
    if case.record.metric.needs != "labels" or (trained := _training_labels(case)) is None:
        return
    assert case.test is not None
    assert case.train is not None
    labels, n = case.test.labels.values, len(case.test)
    (classes, counts), (known, sizes) = case.test.labels.tally, trained
    unseen = locate(classes, known) < 0
    scored = case.holdout.scored if case.holdout else None
    if unseen.any() and scored and (locate(hash_rows(scored.y_pred), known) < 0).any():
        return  # The classes were renamed after the fit.
    if unseen.all() and not scored and not case.whole:
        return
    side = len(labels) / (len(labels) + sizes.sum())
    count, absent = int(counts[unseen].sum()), sizes[locate(known, classes) < 0].sum() / sizes.sum()
    untouched = case.test.rows.part and case.train.labels.part and len(known) * _ROUND <= n
    # Classes may have been merged after the fit, if we cannot do the same to the training labels.
    if case.holdout and case.holdout.evidence != "observed" and not case.holdout.train:
        untouched = False
    if count >= _SMALLEST_UNSEEN * n and len(classes) * side ** counts[unseen].max() < _BY_CHANCE:
        cause = f"{count:,} of the {n:,} scored rows are of classes that training never saw"
    elif untouched and absent >= 2 * _SMALLEST_CHANGE and (1 - absent) ** n < _BY_CHANCE**2:
        cause, count = f"the {n:,} scored rows lack classes that are {absent:.0%} of training", n
    else:
        return
    message = case.of_fold(
        f"{cause}, so the score says little about rows of all classes. If the rows are sorted by "
        "class, shuffle or stratify the split."
    )
    yield Finding("shift", "warning", message[0].upper() + message[1:], count)


def _training_labels(case: Inspection) -> tuple[Hashes, Array] | None:
    """Return the training classes and their sizes, if they can be set against the scored ones."""
    train, test, holdout = case.train, case.test, case.holdout
    if train is None or test is None or not (train.labels.hashed and test.labels.hashed):
        return None
    scored = holdout.scored if holdout else None
    truth = scored.y_true if scored else getattr(getattr(case.record, "folds", None), "y", None)
    if (truth is not None and truth.ndim > 1) or (case.fit and case.fit.earlier):
        return None
    if (
        holdout
        and holdout.evidence != "observed"
        and holdout.train
        and holdout.train.y_true.ndim == 1
    ):
        return np.unique(hash_rows(holdout.train.y_true), return_counts=True)
    return train.labels.tally


def _rebalanced(given: Pair) -> Slip | None:
    scored, sample = given.scored, given.sample
    if sample is None or scored.weighted or scored.y_true.ndim > 1 or not sample.labels.hashed:
        return None
    if sample.rows.part or any(step.learns == "rows" for step in sample.rows.steps):
        return None
    classes, counts = sample.labels.tally
    if len(classes) < 2 or counts.min() < _ROUND or (counts % counts.min()).any():
        return None
    if (source := _source(given, sample, counts)) is None:
        return None
    name, (known, sizes), drawn = source
    if not np.array_equal(known, classes):
        return None
    own, true = counts / counts.sum(), sizes / sizes.sum()
    most = int(np.argmax(own - true))
    error = math.sqrt(own[most] * (1 - own[most]) * (1 / counts.sum() + 1 / sizes.sum()))
    if own[most] - true[most] < max(_SMALLEST_CHANGE, 0 if drawn else CLEAR * error):
        return None
    weights = (true / own)[np.searchsorted(classes, sample.labels.values)]
    right = rescored(scored, scored.y_true, scored.y_pred, weights)
    # Recall and AUC do not depend on the shares.
    if right and math.isclose(right.value, scored.value, rel_tol=1e-6):
        return None
    return Slip(
        f"The {scored.n:,} scored rows look rebalanced: one class is {own[most]:.0%} of them, "
        f"and {true[most]:.0%} of {name}.",
        "Rebalance the training rows only.",
        "Reweighted to those shares",
        right.value if right and counts.min() >= _FEWEST_REWEIGHTED else None,
        estimated=True,
    )


def _source(
    given: Pair, sample: Sample, counts: Array
) -> tuple[str, tuple[Hashes, Array], bool] | None:
    """Return the rows that show the true shares, and whether they gave the scored ones."""
    equal = counts.min() == counts.max()
    if given.known.drawn_from is not None:
        tally = np.unique(given.known.drawn_from, return_counts=True)
        whole = len(tally[1]) == len(counts) and (tally[1] == counts).any()
        made = whole or (equal and counts[0] % _ROUND == 0)
        return ("the split's held-out rows", tally, bool(whole)) if made else None
    fit = given.holdout.fit if given.holdout else None
    if not equal or fit is None or fit.earlier or sample.rows.in_time:
        return None
    if any(step.learns == "rows" for step in fit.sample.rows.steps):
        return None
    return "the training rows", fit.sample.labels.tally, False
