"""Scored rows that shaped the model by way of preprocessing, tuning or early stopping."""

from collections.abc import Iterable, Iterator

import numpy as np

from erm_magic.core.ledger import Tuning
from erm_magic.core.records.events import Fit
from erm_magic.core.records.fingerprints import locate
from erm_magic.core.records.rows import Rows, Step
from erm_magic.core.results.evaluation import Finding

_NEARLY_ALL = 0.9


def check_preprocessing(train: Rows | None, test: Rows) -> Iterator[Finding]:
    """Yield ``preprocessing-leak`` and ``transform-refit-on-test`` findings.

    ``train`` is None under cross-validation, where every row takes both parts.
    """
    for step, seen in test.steps.items():
        count = int(seen.sum())
        if count < _NEARLY_ALL * len(test):
            continue
        if train is None:
            # Scaling the training part once, ahead of its folds, moves no score that matters.
            if step.learns != "inputs" or not step.after_split:
                yield _leak(step, count, "Put it in a Pipeline, so that each fold fits its own.")
        elif step in train.steps:
            # Duplicates alone can make every test row equal a row that the step was fitted on.
            if step.n - train.steps[step].sum() >= _NEARLY_ALL * count:
                yield _leak(step, count, "Split first, and fit it on the training rows only.")
        elif step.learns != "inputs":
            yield _leak(step, count, "Fit it on the training rows only.")
        elif step.n <= count / _NEARLY_ALL:
            message = (
                f"{step.name} was fitted afresh on the {count:,} scored rows, so the model gets "
                "them on another scale than it was trained on. Call transform, not fit_transform, "
                "on test rows."
            )
            yield Finding("transform-refit-on-test", "warning", message, count, step.cell)


def _leak(step: Step, count: int, fix: str) -> Finding:
    if step.learns == "inputs":
        message = (
            f"{step.name} was fitted on rows that include the {count:,} scored ones. It used no "
            f"labels, so the effect is usually small. {fix}"
        )
        return Finding("preprocessing-leak", "note", message, count, step.cell)
    if step.learns == "rows":
        message = (
            f"The {count:,} scored rows came out of {step.name}, so they are no sample of real "
            "rows and the score is likely too good. Resample the training rows only, in an "
            "imbalanced-learn Pipeline if you cross-validate."
        )
    else:
        message = (
            f"{step.name} was fitted on the labels of the {count:,} scored rows, so the score "
            f"may be far too good. {fix}"
        )
    return Finding("preprocessing-leak", "invalid", message, count, step.cell)


def check_tuning(tunings: Iterable[Tuning], train: Rows | None, test: Rows) -> Finding | None:
    """Return ``selection-leak`` if the scored rows helped to choose the model's settings."""
    for tuning in tunings:
        count = int(np.count_nonzero(locate(test.origin, tuning.rows) >= 0))
        if train is None:
            # Trials by hand on these same rows are allowed for as candidates.
            leaked = not tuning.by_hand and count >= len(test) / 2
            fix = "Cross-validate the search itself, or keep fresh rows for the final score."
        else:
            trained = int(np.count_nonzero(locate(train.origin, tuning.rows) >= 0))
            leaked = min(count, len(tuning.rows) - trained) >= _NEARLY_ALL * len(test)
            fix = "Tune on the training rows only."
        if leaked:
            message = (
                f"{count:,} of the scored rows helped to choose these settings from among "
                f"{tuning.tried:,}, so the score is likely too good. {fix}"
            )
            return Finding("selection-leak", "warning", message, count, tuning.cell)
    return None


def check_early_stopping(fit: Fit, test: Rows) -> Finding | None:
    """Return ``selection-leak`` if the scored rows decided when training stopped."""
    if fit.stopped_on is None or fit.stopped_on.rows.as_set != test.as_set:
        return None
    message = (
        f"The {len(test):,} scored rows decided when training stopped, so the score is likely "
        "too good. Stop early on separate validation rows."
    )
    return Finding("selection-leak", "warning", message, len(test), fit.cell)


def tuned_threshold(n: int) -> Finding:
    """Return ``selection-leak`` for a decision threshold that was read off the scored rows."""
    message = (
        f"The threshold is one of these {n:,} rows' own scores, so it was picked on them and the "
        "score is likely too good. Pick it on validation rows."
    )
    return Finding("selection-leak", "warning", message, n)
