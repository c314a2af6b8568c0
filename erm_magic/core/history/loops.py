"""A fold loop of the user's own, as one more cross-validation of all its rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from erm_magic.core.findings import run_checks
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.records.fold_rows import division_of
from erm_magic.core.records.rows import Rows, Sample
from erm_magic.core.records.scores import CrossValidation, ModelIdentity, Record, Usage
from erm_magic.core.results.evaluation import FOLD_SCORES, Finding

Some = TypeVar("Some", bound=Record)


def all_rows(record: CrossValidation) -> Sample | None:
    """Return the rows that a loop's turns test between them, if that is each row once."""
    samples = [turn.sample for turn in record.turns]
    if not samples or sum(map(len, samples)) != record.folds.n or samples[0].rows.part:
        return None
    if not all(sample.inputs and sample.rows.hashed for sample in samples):
        return None
    values, origin, labels = (
        np.concatenate(parts)
        for parts in zip(
            *((s.rows.values, s.rows.origin, s.labels.values) for s in samples), strict=True
        )
    )
    return Sample(Rows(values, origin), Rows(labels, labels))


def as_wholes(records: Sequence[Record]) -> list[Record]:
    """Return the records with each loop known as its learner on all rows.

    If the user also scored the loop's out-of-fold predictions at once, that number is the loop's,
    and the mean of the folds is only our summary.
    """
    found = list(records)
    pooled = {
        _key(record): place
        for place, record in enumerate(records)
        if isinstance(record, CrossValidation) and record.predictions
    }
    for place, loop in enumerate(records):
        if not isinstance(loop, CrossValidation) or (rows := all_rows(loop)) is None:
            continue
        fit, own = hash((loop.learner.key, rows.rows.as_set)), loop.identity
        loop = replace(loop, identity=ModelIdentity(fit, f"{own.method} by folds", own.outputs))
        found[place] = loop
        at = pooled.get(_key(loop))
        if (
            at is not None
            and isinstance(twin := records[at], CrossValidation)
            and _agree(twin, loop)
        ):
            found[at] = replace(loop, pooled=twin.pooled, identity=twin.identity)
            found[place] = replace(loop, summary_of=FOLD_SCORES)
    return found


def with_inherited_leaks(record: Some) -> Some | CrossValidation:
    """Return a score of out-of-fold predictions with the leaks of the folds that made them."""
    if not isinstance(record, CrossValidation) or not record.sources:
        return record
    known: dict[str, Finding] = {}
    for first, *others in ([*map(_leaks, line)] for line in record.sources):
        known |= {code: f for code, f in first.items() if all(code in one for one in others)}
    return replace(record, known=tuple(known.values()))


def _leaks(source: CrossValidation) -> dict[str, Finding]:
    found = run_checks(Inspection(source, Usage()))
    return {f.code: f for f in reversed(found) if f.spoils and f.is_leak}


def _key(record: CrossValidation) -> Hashable:
    return record.learner.key, record.metric, record.threshold, division_of(record)


def _agree(first: CrossValidation, second: CrossValidation) -> bool:
    same_size = first.scores.shape == second.scores.shape
    return same_size and np.allclose(first.scores, second.scores, rtol=1e-5, atol=0)
