"""Scored rows that helped to choose: the settings, the last round, the split or the threshold."""

from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.leaks import NEARLY_ALL
from erm_magic.core.records.fingerprints import is_among, looks_shuffled, pair, share_among
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Finding, Severity
from erm_magic.core.results.spelling import figure

# The better of two gains at most 0.56 standard errors by luck, which changes no decision.
_FEWEST_FLATTERING = 3


def selection(case: Inspection) -> Iterator[Finding]:
    """Yield ``selection-leak`` for each choice that the scored rows took part in."""
    yield from _tuned(case)
    yield from _stopped(case)
    if case.holdout:
        yield from _best_split(case.holdout)
        yield from _threshold(case.holdout)


def _stopped(case: Inspection) -> Iterator[Finding]:
    holdout, fit, record = case.holdout, case.fit, case.record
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


def _best_split(holdout: Holdout) -> Iterator[Finding]:
    if holdout.best_of is not None:
        count, usual = len(holdout.best_of), float(holdout.best_of.mean())
        message = (
            f"This is the best of {count:,} random splits, so it is partly luck. They average "
            f"{figure(usual)}. Report that, or fix the split before you see its score."
        )
        yield Finding("selection-leak", "warning", message, count, honest_value=usual)


def _threshold(holdout: Holdout) -> Iterator[Finding]:
    if holdout.tuned_threshold:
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
    telling = test.rows.collision * len(watched) < 1 - NEARLY_ALL
    shared = share_among(scored, stopping), share_among(stopping, scored)
    return telling and max(shared) >= NEARLY_ALL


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
            leaked = min(count, len(tuning.rows) - trained) >= NEARLY_ALL * len(scored)
            leaked = leaked and not (case.folded and tuning.by_hand)
            fix = "Tune on the training rows only."
        if leaked:
            message = (
                f"{count:,} of the scored rows helped to choose these settings from among "
                f"{tuning.tried:,}, so the score is likely too good. {fix}"
            )
            severity: Severity = "warning" if tuning.tried >= _FEWEST_FLATTERING else "note"
            yield Finding("selection-leak", severity, message, count, tuning.cell)
            return
