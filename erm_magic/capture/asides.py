"""What a library logged gives way to what the user scored and showed in the same cell."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from erm_magic.capture.shown import Shown
from erm_magic.core.records.runs import Run
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, Tally


def beside_own_scores(records: Sequence[Record], numbers: Sequence[Shown]) -> list[Record]:
    """Return the records, with each logged run as a score, only as a curve, or not at all.

    The user's own score of a model leads, and the model's run gives the picture. Of many such
    models, as in a loop, the runs are left out.
    """
    logs = {r: r.run for r in records if isinstance(r, Holdout) and r.run and r.run.logged}
    own = [
        r for r in records if isinstance(r, Holdout) and r not in logs and not r.on_training_rows
    ]
    lines = Counter(frames for frames, _ in {(r.site.frames, run.key) for r, run in logs.items()})
    fits, pooled = {r.fit.run for r in own if r.fit}, CrossValidation in map(type, records)
    scored = {
        r.site.frames
        for r, run in logs.items()
        if run.key in fits
        or any(_same_model(r, other) for other in own)
        or (pooled and lines[r.site.frames] > 1)
    }
    alone = len({run.key for r, run in logs.items() if r.site.frames in scored} | fits) == 1
    kept: list[Record] = []
    for record in records:
        if isinstance(record, CrossValidation) and record.run:
            kept.append(_as_shown(record, record.run, numbers))
        elif not isinstance(record, Holdout) or record not in logs:
            kept.append(_with_fresh_rows(record, own))
        elif (line := record.site.frames) not in scored or alone:
            marked = _with_fresh_rows(record, own)
            kept += _placed(marked, logs[record], line in scored, many=lines[line] > 1)
    return kept


def _same_model(logged: Holdout, own: Holdout) -> bool:
    """Whether a score is of a run's model, where the fit's rows were not read."""
    return logged.fit is None and own.fit is None and own.identity.fit == logged.identity.fit


def _placed(record: Record, run: Run, scored: bool, *, many: bool) -> list[Record]:
    assert isinstance(record, Holdout)
    # A bare number adds nothing to the library's own log, except as one fold of a loop.
    bare = isinstance(record.outcome, Tally) and run.lender(run.best) is None
    bare = bare and not record.site.splitting
    aside = run.aside or scored or bare
    if aside and (len(run) == 1 or many):
        return []
    return [replace(record, run=replace(run, aside=aside) if len(run) > 1 else None)]


def _with_fresh_rows(record: Record, own: Sequence[Holdout]) -> Record:
    """Return rows that stopped a fit as validation rows, if the fit is scored on others too."""
    if not isinstance(record, Holdout) or record.fit is None or not record.fit.stopped_on:
        return record
    used = {sample.labels.as_set for sample in (record.sample, *record.fit.stopped_on)}
    same_fit = (r for r in own if r.fit and r.fit.run == record.fit.run)
    fresh = any(r.sample.labels.as_set not in used for r in same_fit)
    return replace(record, for_validation=True) if fresh else record


def _as_shown(record: CrossValidation, run: Run, numbers: Sequence[Shown]) -> CrossValidation:
    """Return a booster's cross-validation at its last round, if the user showed only that."""
    best, last = (
        any(number.displayed and number.unit_for(float(value)) for number in numbers)
        for value in run.values[[run.best, -1]]
    )
    if best or not last:
        return record
    moved = record.scores + run.values[-1] - record.value
    return replace(record, scores=moved if run.folds is None else run.folds[-1])
