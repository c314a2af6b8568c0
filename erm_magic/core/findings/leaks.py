"""Scored rows that shaped the model by way of preprocessing."""

from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.records.rows import Rows, Step
from erm_magic.core.results.evaluation import Finding

# A leak takes in all of the scored rows. Duplicates in real data account for far fewer.
NEARLY_ALL = 0.9


def preprocessing(case: Inspection) -> Iterator[Finding]:
    """Yield ``preprocessing-leak`` for each step that was fitted on the scored rows."""
    for step, count, trained in _fitted_on_scored_rows(case):
        if trained is None:
            # Scaling the training part once, ahead of its folds, moves no score that matters.
            if step.learns != "inputs" or not step.after_split:
                yield _leak(step, count, "Put it in a Pipeline, so that each fold fits its own.")
        elif step in trained.steps:
            # Duplicates alone can make every test row equal a row that the step was fitted on.
            if step.n - _count_before_resampling(trained, step) >= NEARLY_ALL * count:
                yield _leak(step, count, "Split first, and fit it on the training rows only.")
        elif step.learns != "inputs":
            yield _leak(step, count, "Fit it on the training rows only.")


def refitted_on_test(case: Inspection) -> Iterator[Finding]:
    """Yield ``transform-refit-on-test`` for a step that was fitted on the scored rows alone."""
    for step, count, trained in _fitted_on_scored_rows(case):
        alone = trained is not None and step not in trained.steps and step.n <= count / NEARLY_ALL
        if alone and step.learns == "inputs":
            message = (
                f"{step.name} was fitted afresh on the {count:,} scored rows, so the model gets "
                "them prepared differently from its training rows. Call transform, not "
                "fit_transform, on test rows."
            )
            yield Finding("transform-refit-on-test", "warning", message, count, step.cell)


def _fitted_on_scored_rows(case: Inspection) -> Iterator[tuple[Step, int, Rows | None]]:
    """Yield each such step, its count of scored rows, and the training rows unless all are both."""
    scored = case.whole or (case.test if case.fit else None)
    for step, seen in scored.rows.steps.items() if scored else ():
        if (count := int(seen.sum())) >= NEARLY_ALL * len(seen):
            yield step, count, case.fit.sample.rows if case.fit else None


def _count_before_resampling(trained: Rows, step: Step) -> int:
    """Return how many training rows the step saw. A later resampler's copies count once."""
    seen = trained.steps[step]
    copied = any(other.learns == "rows" and other is not step for other in trained.steps)
    return len(np.unique(trained.origin[seen])) if copied else int(seen.sum())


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
