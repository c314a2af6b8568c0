"""See the loops behind a cell's scores: folds written by hand, and scores of mere batches."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from erm_magic.capture.backlog import LONG_LOOP
from erm_magic.capture.predictions import Prediction
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import stacked
from erm_magic.core.records.fingerprints import (
    digest,
    hash_rows,
    locate,
    looks_shuffled,
    set_digest,
    share_among,
)
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import Positions, Rows
from erm_magic.core.records.scores import CrossValidation, Folds, Holdout, Record, Search
from erm_magic.core.records.searches import FoldLog

# One line that scores more sets of rows than this is going through batches or resamples.
_MOST_SETS, _MOST_SETS_OF_UNKNOWN_MODELS = 12, 3
FEWEST_ROWS = 5
# The columns of pooled folds are copied up to this many numbers: 16 MB.
_MOST_STACKED = 2_000_000
# Two versions of a test set are a comparison, and more are a study of the inputs.
_FEWEST_COPIES = 3
# Another split of the same rows trains on half or more of these; other data has hardly any of them.
_SHARED = 0.3
# Folds differ in size by a row or so, and by up to this much when they are stratified or grouped.
_UNEVEN = 1.2


def gather(records: Sequence[Record]) -> list[Record]:
    """Return the records in order, with each fold loop as one and without scores of batches."""
    loops: dict[Record, CrossValidation] = {}
    tables = [r for r in records if isinstance(r, Holdout) and r.only_in_parts]
    records = [record for record in records if record not in tables]
    dropped: set[Holdout] = set()
    series = list(_series(records))
    for run in (run for scores in series for run in _runs(scores)):
        if _are_folds(run):
            loops[run[0]] = _cross_validation(run)
        if run[0] in loops or _are_batches(run):
            dropped.update(run)
    in_loop = {turn.identity.fit for turn in dropped}
    dropped.update(score for scores in series if _are_perturbed(scores) for score in scores)
    passes = {turn.site.splitting for loop in loops.values() for turn in loop.turns} - {None}
    searches = Counter(record.site.frames for record in records if isinstance(record, Search))

    def is_kept(record: Record) -> bool:
        if isinstance(record, Search):  # One search per fold is a part of the learner.
            return record.site.splitting not in passes or searches[record.site.frames] < 2
        if not isinstance(record, Holdout):
            return True
        if record.on_training_rows and record.identity.fit in in_loop:
            return False
        return record not in dropped and len(record.sample) >= FEWEST_ROWS

    # Scores that were only counted as folds cannot stand as anything else.
    dropped.update(s for scores in series if any(s.unread for s in scores) for s in scores)
    return [*(loops.get(r, r) for r in records if r in loops or is_kept(r)), *tables]


def out_of_fold(
    predictions: Iterable[Prediction], values: Array, logs: Mapping[int, FoldLog]
) -> Iterator[Prediction]:
    """Yield the arrays that fold loops may have filled with as many predictions as ``values``."""
    n, runs = len(values), defaultdict[Hashable, list[Prediction]](list)
    for made in predictions:
        if made.fit is not None and len(made.rows) < n:
            run = runs[made.site.frames, made.site.splitting, made.learner.family]
            if sum(len(p.rows) for p in run) < n and all(made.fit is not p.fit for p in run):
                run.insert(0, made)
    whole = (run for run in runs.values() if sum(len(p.rows) for p in run) == n)
    for loop in (run for run in whole if _trains_on(run[1].fit, run[0].rows)):
        log = logs.get(loop[0].site.splitting[0]) if loop[0].site.splitting else None
        outputs = np.concatenate([made.outputs for made in loop])
        places = None
        if log and [len(test) for test in log.tests] == [len(made.rows) for made in loop]:
            yield _pooled(loop, outputs, places := np.concatenate(log.tests))
        given, own = (
            hash_rows(values),
            hash_rows(outputs[:, -1] if outputs.ndim > values.ndim else outputs),
        )
        moved = not np.array_equal(given, own) and set_digest(given) == set_digest(own)
        if moved and len(np.unique(own)) == n:
            yield _pooled(loop, outputs, locate(own, given))
        yield replace(_pooled(loop, outputs, np.arange(n)), places=places)


def _pooled(loop: Sequence[Prediction], outputs: Array, positions: Positions) -> Prediction:
    """Return the loop's predictions as one, with each at its position."""
    order, first = np.argsort(positions), loop[0]
    leaked = [
        s
        for s in first.rows.steps
        if all(s in p.rows.steps and p.rows.steps[s].all() for p in loop)
    ]
    values, origin = (
        np.concatenate([getattr(p.rows, name) for p in loop])[order]
        for name in ("values", "origin")
    )
    rows = Rows(
        values,
        origin,
        collision=first.rows.collision,
        steps={s: np.ones(len(order), bool) for s in leaked},
    )
    tests = np.split(positions, np.cumsum([len(made.rows) for made in loop])[:-1])
    folds = Folds(
        len(order),
        tuple(map(len, tests)),
        1 / (len(tests) - 1),
        None,
        tests,
        (np.concatenate(tests[1:]), tests[0]),
    )
    folds = replace(folds, stopped_on=first.fit.stopped_on if first.fit else ())
    if (np.diff(positions) > 0).all():  # As in a backtest, whose lags give a naive forecast.
        columns = [made.rows.columns for made in loop]
        folds = replace(folds, inputs=stacked(columns, most_cells=_MOST_STACKED))
    whole = replace(first, rows=rows, outputs=outputs[order], folds=folds, last=loop[-1])
    return replace(whole, original=None, fit=None, trained=None)


def _cross_validation(turns: Sequence[Holdout]) -> CrossValidation:
    first, last, sizes = turns[0], turns[-1], [len(turn.sample) for turn in turns]
    read = ((t.outcome.value, len(t.sample), len(t.fit.sample) if t.fit else 0) for t in turns)
    folds = [fold for one, t in zip(read, turns, strict=True) for fold in (one, *t.unread)]
    scores, test_sizes, train_sizes = zip(*folds, strict=True)
    trained = [size for size in train_sizes if size]
    n = max((a + b for _, a, b in folds if b), default=sum(test_sizes))
    if last.fit and last.fit.earlier:
        learned = [sample.rows.values for sample in (*last.fit.earlier, last.fit.sample)]
        n = max(n, len(np.unique(np.concatenate([*learned, last.sample.rows.values]))))
    if first.site.splitting and first.site.splitting == last.site.splitting:
        n = first.site.splitting[1] or n
    test = float(np.mean(test_sizes))
    # Resampling can make the training rows more than there are.
    train = min(float(np.mean(trained or [n])), n - test) or test * (len(turns) - 1)
    truths = [t.scored.y_true for t in turns if t.scored and t.sample.rows.weights is None]
    y = np.concatenate(truths) if len(truths) == len(scores) else None
    tests = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    train_scores = [turn.train.value for turn in turns if turn.train]
    varies = len({turn.learner.key for turn in turns}) > 1  # As when each has its own search.
    return CrossValidation(
        Learner(first.learner.family, first.learner.family) if varies else first.learner,
        Folds(n, test_sizes, test / train, None, tests, None, y),
        first.metric,
        np.array(scores),
        np.array(train_scores) if len(train_scores) == len(scores) else None,
        turns=turns,
        evidence=last.evidence,
        label=first.label,
        identity=first.identity,
        site=first.site,
        summary_of=first.summary_of,
        threshold=first.threshold if len({t.threshold for t in turns}) == 1 else None,
    )


def _series(records: Sequence[Record]) -> Iterable[list[Holdout]]:
    """Group held-out scores by line, metric and learner. A fold may have settings of its own."""
    scores = [
        r for r in records if isinstance(r, Holdout) and r.site.frames and not r.on_training_rows
    ]
    passes: dict[Hashable, list[Holdout]] = defaultdict(list)
    for score in scores:
        if score.site.splitting and score.sample.rows.part is None:
            passes[
                score.site.frames, score.metric, score.learner.family, score.site.splitting
            ].append(score)
    learners = {
        score: run[0].learner.key
        for run in passes.values()
        if len({digest(score.sample.pairs) for score in run}) == len(run)
        for score in run
    }
    series: dict[Hashable, list[Holdout]] = defaultdict(list)
    for score in scores:
        series[score.site.frames, score.metric, learners.get(score, score.learner.key)].append(
            score
        )
    return [some for line in series.values() for some in _unwoven(line)]


def _unwoven(scores: list[Holdout]) -> list[list[Holdout]]:
    """Return each series of a line that scores every fold several times, as at two thresholds."""
    starts = [i for i, pair in enumerate(pairwise(scores), 1) if not _same_rows(*pair)]
    each = starts[0] if starts else 1
    regular = [*starts, len(scores)] == list(range(each, len(scores) + 1, each))
    woven = regular and each > 1 and _are_folds(next(_runs(scores[::each])))
    return [scores[i::each] for i in range(each)] if woven else [scores]


def _runs(scores: Sequence[Holdout]) -> Iterator[list[Holdout]]:
    """Cut a line's scores wherever an outer loop starts its folds again."""
    run: list[Holdout] = []
    seen: set[int] = set()
    for score in scores:
        rows = digest(score.sample.pairs)
        same_pass = bool(run) and score.site.splitting == run[-1].site.splitting
        # Within one pass of a splitter, only the labels or a few rows can be equal by chance.
        telling = score.sample.inputs is not None and len(score.sample) >= FEWEST_ROWS
        repeats = rows in seen and (telling or not (same_pass and score.site.splitting))
        repeats = repeats or bool(run and _same_rows(run[-1], score))
        resized = run and score.sample.rows.part and len(score.sample) != len(run[-1].sample)
        if repeats or resized or (run and not same_pass and not share_rows(run[-1], score)):
            yield run
            run, seen = [], set()
        run.append(score)
        seen.add(rows)
    yield run


def _same_rows(first: Holdout, second: Holdout) -> bool:
    """Whether two scores are on one set of rows, whatever their features or targets."""
    one, other = first.sample, second.sample
    if len(one) < FEWEST_ROWS:
        return False
    if one.labels.in_order != other.labels.in_order:
        return one.inputs is not None and one.rows.in_order == other.rows.in_order
    # Stratified folds of sorted rows have the same labels.
    return one.rows.part is not None or looks_shuffled(one.labels.values)


def _are_folds(run: Sequence[Holdout]) -> bool:
    fits = [score.fit for score in run if score.fit is not None]
    if len(run) < 2 or len({id(fit.sample.inputs) for fit in fits}) < len(fits):
        return False
    if len(run) >= LONG_LOOP and fits and fits[-1].earlier:
        return False  # Only the start of this stream of batches was read.
    sizes, splitting = [len(score.sample) for score in run], run[0].site.splitting
    shared = all(share_rows(*pair) for pair in pairwise(run[:_MOST_SETS]))
    if splitting is None:
        return shared and max(sizes) <= _UNEVEN * min(sizes) + 1
    divided = sizes[-1] + len(fits[-1].sample) if fits else 0
    return shared or splitting[1] in (divided, sum(sizes)) or not fits


def share_rows(first: Holdout, second: Holdout) -> bool:
    """Whether two fits divide the same rows differently."""
    one, other = first.sample.rows, second.sample.rows
    if one.part and other.part:
        return one.part.source == other.part.source
    return _trains_on(second.fit, one)


def _trains_on(fit: Fit | None, rows: Rows) -> bool:
    """Whether a fit is another fold's, which trains on the rows that this fold tests."""
    return fit is not None and share_among(rows.origin, fit.sample.rows.origin) > _SHARED


def _are_perturbed(scores: Sequence[Holdout]) -> bool:
    """Whether a line scores one fit on altered copies of one test set, as for importances."""
    first = scores[0]
    same = all(
        score.fit is first.fit and score.sample.labels.in_order == first.sample.labels.in_order
        for score in scores
    )
    copies = len({score.sample.rows.in_order for score in scores})
    return same and first.fit is not None and copies >= _FEWEST_COPIES and _same_rows(*scores[:2])


def _are_batches(run: Sequence[Holdout]) -> bool:
    if run[0].sample.inputs is None:
        return len(run) > _MOST_SETS_OF_UNKNOWN_MODELS
    fresh = {score.identity.fit for score in run if score.fit and not score.fit.earlier}
    return len(run) > _MOST_SETS and len(fresh) <= 1
