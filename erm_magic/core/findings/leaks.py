"""Scored rows that shaped the model by way of preprocessing, tuning or early stopping."""

from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.records.fingerprints import is_among, looks_shuffled, pair, share_among
from erm_magic.core.records.rows import Rows, Sample, Step
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Finding, Severity
from erm_magic.core.results.spelling import figure

# A leak takes in all of the scored rows. Duplicates in real data account for far fewer.
_NEARLY_ALL = 0.9


def preprocessing(case: Inspection) -> Iterator[Finding]:
    """Yield ``preprocessing-leak`` for each step that was fitted on the scored rows."""
    for step, count, trained in _fitted_on_scored_rows(case):
        if trained is None:
            # Scaling the training part once, ahead of its folds, moves no score that matters.
            if step.learns != "inputs" or not step.after_split:
                yield _leak(step, count, "Put it in a Pipeline, so that each fold fits its own.")
        elif step in trained.steps:
            # Duplicates alone can make every test row equal a row that the step was fitted on.
            if step.n - _count_before_resampling(trained, step) >= _NEARLY_ALL * count:
                yield _leak(step, count, "Split first, and fit it on the training rows only.")
        elif step.learns != "inputs":
            yield _leak(step, count, "Fit it on the training rows only.")


def refitted_on_test(case: Inspection) -> Iterator[Finding]:
    """Yield ``transform-refit-on-test`` for a step that was fitted on the scored rows alone."""
    for step, count, trained in _fitted_on_scored_rows(case):
        alone = trained is not None and step not in trained.steps and step.n <= count / _NEARLY_ALL
        if alone and step.learns == "inputs":
            message = (
                f"{step.name} was fitted afresh on the {count:,} scored rows, so the model gets "
                "them on another scale than it was trained on. Call transform, not fit_transform, "
                "on test rows."
            )
            yield Finding("transform-refit-on-test", "warning", message, count, step.cell)


def _fitted_on_scored_rows(case: Inspection) -> Iterator[tuple[Step, int, Rows | None]]:
    """Yield each such step, its count of scored rows, and the training rows unless all are both."""
    scored = case.whole or (case.test if case.fit else None)
    for step, seen in scored.rows.steps.items() if scored else ():
        if (count := int(seen.sum())) >= _NEARLY_ALL * len(seen):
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


def selection(case: Inspection) -> Iterator[Finding]:
    """Yield ``selection-leak`` if the scored rows chose settings, a last round or a threshold."""
    holdout, fit, record = case.holdout, case.fit, case.record
    yield from _tuned(case)
    scored = case.whole or case.test
    stopped_on = (
        fit.stopped_on if fit else () if isinstance(record, Holdout) else record.folds.stopped_on
    )
    told = holdout is not None and holdout.stopped
    if scored and (told or any(_holds(rows, scored) for rows in stopped_on)):
        n = len(scored)
        message = (
            f"The {n:,} scored rows decided when training stopped, so the score is likely too "
            "good. Stop early on separate validation rows."
        )
        meant = isinstance(record, Holdout) and record.for_validation
        if meant:
            message = (
                f"These {n:,} validation rows decided when training stopped, so their score is a "
                "little too good. Only fresh rows give the final score."
            )
        yield Finding(
            "selection-leak",
            "note" if meant else "warning",
            case.of_fold(f"t{message[1:]}") if fit and case.folded else message,
            n,
            case.fitted_in,
        )
    if case.folded and holdout and holdout.run and not (holdout.run.logged or stopped_on):
        message = (
            f"Each fold's score is the best of {len(holdout.run):,} looks at its rows, so their "
            "mean is likely too good. Pick one number of epochs for all folds."
        )
        yield Finding("selection-leak", "warning", message, len(holdout.run))
    if holdout and holdout.best_of is not None:
        count, usual = len(holdout.best_of), float(holdout.best_of.mean())
        message = (
            f"This is the best of {count:,} random splits, so it is partly luck. They average "
            f"{figure(usual)}. Report that, or fix the split before you see its score."
        )
        yield Finding("selection-leak", "warning", message, count, honest_value=usual)
    if holdout and holdout.tuned_threshold:
        message = (
            f"The threshold is one of these {len(holdout.sample):,} rows' own scores, so it was "
            "picked on them and the score is likely too good. Pick it on validation rows."
        )
        if holdout.for_validation:
            message = (
                f"These {len(holdout.sample):,} validation rows chose the threshold, so their "
                "score is a little too good. Only fresh rows give the final score."
            )
        severity: Severity = "note" if holdout.for_validation else "warning"
        yield Finding("selection-leak", severity, message, len(holdout.sample))


def _holds(watched: Sample, test: Sample) -> bool:
    """Whether the rows that stopped training hold most of the scored ones, in whatever form."""
    if watched.labels.in_order == test.labels.in_order and looks_shuffled(test.labels.values):
        return True
    if watched.rows.as_set == test.rows.as_set or watched.rows.key == test.rows.key != 0:
        return True
    scored, stopping = (pair(s.rows.origin, s.labels.values) for s in (test, watched))
    telling = test.rows.collision * len(watched) < 1 - _NEARLY_ALL
    shared = share_among(scored, stopping), share_among(stopping, scored)
    return telling and max(shared) >= _NEARLY_ALL


def _tuned(case: Inspection) -> Iterator[Finding]:
    scored = case.whole or (case.test if case.fit else None)
    for tuning in case.usage.tunings if scored else ():
        assert scored is not None
        count = int(np.count_nonzero(is_among(scored.rows.origin, tuning.rows)))
        if case.fit is None:
            # Trials by hand on these same rows are allowed for as candidates.
            leaked = not tuning.by_hand and count >= len(scored) / 2
            fix = "Cross-validate the search itself, or keep fresh rows for the final score."
        else:
            trained = int(np.count_nonzero(is_among(case.fit.sample.rows.origin, tuning.rows)))
            leaked = min(count, len(tuning.rows) - trained) >= _NEARLY_ALL * len(scored)
            leaked = leaked and not (case.folded and tuning.by_hand)
            fix = "Tune on the training rows only."
        if leaked:
            message = (
                f"{count:,} of the scored rows helped to choose these settings from among "
                f"{tuning.tried:,}, so the score is likely too good. {fix}"
            )
            yield Finding("selection-leak", "warning", message, count, tuning.cell)
            return
