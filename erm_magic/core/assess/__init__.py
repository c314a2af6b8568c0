"""The one road from a record to its evaluation. Every surface comes through here."""

from dataclasses import replace

from erm_magic.core.assess.folds import assess_folds
from erm_magic.core.assess.holdout import assess_holdout
from erm_magic.core.assess.own_baseline import with_own_baseline
from erm_magic.core.assess.run import assess_run
from erm_magic.core.assess.search import assess_search
from erm_magic.core.bounds.limits import check_delta
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, Search, Usage
from erm_magic.core.results.report import Report


def assess(
    record: Record, usage: Usage | None = None, *, delta: float = 0.05, method: str | None = None
) -> Report:
    """Return a report with the record's one evaluation, and all findings on it."""
    usage, delta = usage or Usage(), check_delta(delta)
    if isinstance(record, Holdout) and record.rival:
        plain = assess(replace(record, rival=None), usage, delta=delta, method=method)
        return with_own_baseline(plain, record, delta)
    if isinstance(record, Holdout) and record.out_of_fold:
        record = record.out_of_fold
    if not isinstance(record, Search) and record.run:
        return assess_run(record, record.run, usage, delta)
    if isinstance(record, Holdout):
        return assess_holdout(record, usage, delta, method)
    if isinstance(record, CrossValidation):
        return assess_folds(record, usage, delta)
    return assess_search(record, usage, delta, method)
