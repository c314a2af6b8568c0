"""Add tables of subgroups to a cell's card: of the user's loops, and of a declared column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from erm_magic.core.assess import assess
from erm_magic.core.assess.subgroups import subgroups
from erm_magic.core.findings import is_about_model
from erm_magic.core.history.card_findings import distinct
from erm_magic.core.history.entries import Entry, tables
from erm_magic.core.records.fingerprints import hash_rows, pair, set_digest
from erm_magic.core.records.scores import Holdout, Record
from erm_magic.core.results.report import Report

# Each column shows one table and folds the rest, as those of a classification report's metrics.
_MOST_TABLES = 8
# The predictions that a loop divides are looked for among this many of the latest scores.
_MOST_TRIED = 12


def is_loop(record: Record) -> bool:
    """Whether the user has the record's score only subgroup by subgroup."""
    return isinstance(record, Holdout) and record.only_in_parts


def with_subgroups(
    report: Report | None,
    records: Sequence[Record],
    entries: Sequence[Entry],
    kept: Sequence[Entry],
    delta: float,
) -> Report | None:
    """Return the card with the tables. ``entries`` are the cell's, and ``kept`` the notebook's.

    Scoring a model subgroup by subgroup is no further look at the rows.
    """
    loops = [r for r in records if isinstance(r, Holdout) and r.only_in_parts][-_MOST_TABLES:]
    found = [_with_whole(loop, kept, delta) for loop in loops] or list(_leaders(entries, delta))
    for record, whole in found:
        report = report or Report()
        table = 1 + max((e.test_set for e in report.evaluations), default=0)
        slices = subgroups(record, whole, delta=delta, table=table)
        findings = report.findings + whole.findings * record.only_in_parts
        report = replace(
            report, evaluations=report.evaluations + slices, findings=distinct(findings)
        )
    return report


def _leaders(entries: Sequence[Entry], delta: float) -> Iterator[tuple[Holdout, Report]]:
    """Yield the best model of each table whose rows have declared subgroups."""
    divided = [e for e in entries if isinstance(e.record, Holdout) and e.record.by and not e.aside]
    for table in tables(divided)[:_MOST_TABLES]:
        best = max(table, key=lambda entry: entry.score.merit)
        if isinstance(best.record, Holdout) and best.record.scored:
            yield best.record, best.assess(delta)


def _with_whole(loop: Holdout, kept: Sequence[Entry], delta: float) -> tuple[Holdout, Report]:
    """Return the loop with all that is known of its rows together, from an earlier score if any."""
    own, earlier = assess(loop, delta=delta), _scored_whole(loop, kept)
    (result,), findings = own.evaluations, own.findings
    # A subgroup is meant to be unlike the training rows.
    findings = tuple(f for f in findings if f.code != "shift" or not loop.parts)
    if loop.parts:  # Only the largest part's rows were checked.
        result = replace(result, fit_known=False)
        place = " = ".join(loop.site.subgroup or ())
        findings = tuple(replace(f, message=f"Where {place}: {f.message}") for f in findings)
    if earlier and isinstance(record := earlier.record, Holdout):
        report = earlier.assess(delta)
        other, findings = report.evaluations[0], report.findings
        known = ("model", "label", "candidates", "counted", "fit_known", "assumptions", "unchecked")
        result = replace(result, **{name: getattr(other, name) for name in known})
        if earlier.usage and earlier.usage.adaptive and result.interval:
            result = replace(result, interval=replace(result.interval, guarantee="approximate"))
        loop = replace(loop, parts=[_like(part, record) for part in loop.parts])
    about_rows = (f for f in findings if not is_about_model(f) and f.severity != "note")
    return loop, Report(evaluations=(result,), findings=tuple(about_rows))


def _like(part: Holdout, whole: Holdout) -> Holdout:
    """Return a part whose rows depend on each other as those of the whole are known to."""
    if whole.sample.units.ordered and part.sample.units.codes is None:
        return replace(part, sample=part.sample.declare(times=np.arange(len(part.sample))))
    lost = whole.groups_lost or whole.sample.units.codes is not None
    return replace(part, groups_lost=True, context=whole.context) if lost else part


def _scored_whole(loop: Holdout, kept: Sequence[Entry]) -> Entry | None:
    """Return the latest score of the same labels and predictions, in whatever order."""
    parts = loop.parts or [loop]
    n = sum(len(part.sample) for part in parts)
    alike = [e for e in kept if isinstance(e.record, Holdout) and e.score.n == n][-_MOST_TRIED:]
    key = _key(parts) if alike else None
    same = (e for e in reversed(alike) if isinstance(e.record, Holdout) and _key([e.record]) == key)
    return next(same, None) if key is not None else None


def _key(parts: Sequence[Holdout]) -> int | None:
    scores = [part.scored for part in parts if part.scored]
    hashes = [pair(hash_rows(one.y_true), hash_rows(one.y_pred)) for one in scores]
    return set_digest(np.concatenate(hashes)) if len(scores) == len(parts) else None
