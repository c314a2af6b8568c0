"""See the training runs behind a cell's scores: one model, scored again as it learns."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from erm_magic.capture.asides import beside_own_scores
from erm_magic.capture.backlog import LONG_LOOP
from erm_magic.capture.facts import Training
from erm_magic.capture.shown import Shown
from erm_magic.core.records.fingerprints import set_digest
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.runs import Run, merits, worth_keeping
from erm_magic.core.records.scores import Holdout, Record, Tally

# A model whose other settings change is being tuned, though it keeps its weights.
_BUDGETS = ("n_estimators", "max_iter", "max_epochs")
_SAME_METRIC = dict.fromkeys(("recall_weighted", "f1_micro"), "accuracy")
_SAME_METRIC |= {"balanced_accuracy": "recall_macro"}
_numbers = itertools.count(-1, -1)


def in_run(fit: Fit, training: Training, prior: Fit | bool) -> Fit:
    """Return the fit with its place in a run: the model's own last one, if it carries that on."""
    if not (training.resumes and isinstance(prior, Fit) and prior.run is not None):
        return replace(fit, run=next(_numbers), epoch=training.passes, unit=training.unit)
    unit = "step" if fit.earlier else training.unit  # A pass over a batch is no epoch.
    return replace(fit, run=prior.run, epoch=prior.epoch + training.passes, unit=unit)


def gather_runs(records: Sequence[Record], numbers: Sequence[Shown] = ()) -> list[Record]:
    """Return the records in order, with the looks of each run as its best one."""
    gathered = _gathered(_without_copies(records))
    return _losses_last(beside_own_scores(_latest_training_scores(gathered), numbers))


def _latest_training_scores(records: Sequence[Record]) -> list[Record]:
    """Of the scores that one line took on a run's training rows, keep the last."""

    def key(r: Record) -> Hashable:
        if isinstance(r, Holdout) and r.on_training_rows and r.fit and r.fit.run is not None:
            return r.site.frames, r.fit.run, r.metric, r.sample.labels.as_set
        return r

    return list({key(record): record for record in records}.values())


def _without_copies(records: Sequence[Record]) -> Sequence[Record]:
    """Leave out a metric's call if a network's pass gives its number, as inside a trainer."""
    scores = [record for record in records if isinstance(record, Holdout) and not record.run]
    calls = [score for score in scores if score.identity.method != "forward"]

    def key(score: Holdout, learner: Hashable) -> Hashable:
        name = _SAME_METRIC.get(score.metric.name, score.metric.name)
        return learner, name, len(score.sample), f"{score.outcome.value:.6g}"

    of_networks = (s for s in scores if s.identity.method == "forward") if calls else ()
    passes = {key(s, learner) for s in of_networks for learner in (s.learner.key, None)}
    copies = {s for s in calls if passes and key(s, s.sample.inputs and s.learner.key) in passes}
    return [record for record in records if record not in copies] if copies else records


def _gathered(records: Sequence[Record]) -> list[Record]:
    scores = [r for r in records if isinstance(r, Holdout) and not r.out_of_fold]
    training = (r for r in scores if r.on_training_rows)
    trained: dict[Hashable, float] = {
        (r.fit.run, r.metric, r.fit.epoch): r.outcome.value for r in training if r.fit
    }
    parts: dict[Hashable, list[Holdout]] = defaultdict(list)
    places: dict[Record, Hashable] = {}
    for looks in _series([r for r in scores if not r.on_training_rows]):
        if part := looks[0] if looks[0].run else _best_look(looks, trained):
            assert part.run is not None
            key: Hashable = part.run.key, part.metric, _rows_key(part)
            while key in parts and _are_rivals(parts[key][0].run, part.run):
                key = (key,)
            parts[key].append(part)
            places |= dict.fromkeys(looks, key)
    if not parts:
        return list(records)
    runs = {key: _joined(some) for key, some in parts.items()}
    kept = dict.fromkeys(runs[places[r]] if r in places else r for r in records)
    again = {r for r in kept if any(_is_part(r, run) for run in runs.values())}
    # A fold loop's scores go together, or else the mean would be of only some folds.
    others = (r for r in scores if r in kept and r not in again and r.site.splitting)
    whole = {(r.site.frames, r.metric) for r in others if not r.on_training_rows}
    again -= {r for r in scores if not r.on_training_rows and (r.site.frames, r.metric) in whole}
    return [r for r in kept if r not in again]


def _series(scores: Sequence[Holdout]) -> Iterator[list[Holdout]]:
    """Yield the scores of each line on each set of rows, cut wherever a new run begins."""
    lines: dict[Hashable, list[Holdout]] = defaultdict(list)
    yield from ([score] for score in scores if score.run)
    for score in (score for score in scores if not score.run):
        lines[score.site.frames, score.metric, len(score.sample)].append(score)
    for line in lines.values():
        numbers = [score.fit.run for score in line if score.fit and score.fit.run is not None]
        if len(set(numbers)) == len(numbers):
            continue
        found: dict[Hashable, list[Holdout]] = defaultdict(list)
        latest: dict[int, Hashable] = {}
        for score in line:
            labels = score.sample.labels.in_order
            if score.fit and score.fit.run is not None:
                settings = [s for s in score.learner.settings if not s[0].endswith(_BUDGETS)]
                latest[labels] = score.fit.run, _rows_key(score), tuple(settings)
            elif score.sample.inputs is not None or labels not in latest:
                continue  # Else it is a turn of a long loop whose prediction was not read.
            found[latest[labels]].append(score)
        yield from found.values()


def _rows_key(score: Holdout) -> Hashable:
    """A loader's rows are the same ones on each epoch, even if it alters them at random."""
    rows = score.sample.rows
    if score.identity.method == "forward" and rows.index is not None and not rows.counts_up:
        return set_digest(rows.index), score.sample.labels.as_set
    return set_digest(score.sample.pairs)


def _steps(looks: Sequence[Holdout]) -> list[float] | None:
    """Return each look's epoch, if they rise. Looks that were only counted keep the pace."""
    steps: list[float] = []
    for look in looks:
        if look.fit and (not steps or look.fit.epoch > steps[-1]):
            steps.append(look.fit.epoch)
        elif len(steps) > 1 and (len(steps) >= LONG_LOOP or isinstance(look.outcome, Tally)):
            steps.append(2 * steps[-1] - steps[-2])
        else:
            return None
    return steps if len(steps) > 1 else None


def _best_look(looks: Sequence[Holdout], trained: dict[Hashable, float]) -> Holdout | None:
    values, metric = np.array([look.outcome.value for look in looks]), looks[0].metric
    if (steps := _steps(looks)) is None or not np.isfinite(values).any():
        return None
    at = int(merits(values, metric).argmax())
    best, last = looks[at], max(looks, key=lambda look: look.fit.epoch if look.fit else -1)
    assert last.fit is not None
    if best.fit is None or best.fit.epoch != steps[at]:
        best = replace(
            last, outcome=best.outcome, train=None, fit=replace(last.fit, complete=False)
        )
    elif last.fit.stopped_on:
        best = replace(best, fit=replace(best.fit, stopped_on=last.fit.stopped_on))
    train = [
        look.train.value
        if look.train and look.fit and look.fit.epoch == step
        else trained.get((last.fit.run, metric, step), math.nan)
        for look, step in zip(looks, steps, strict=True)
    ]
    whole = {
        i: scored
        for i in worth_keeping(len(looks), at, best.scored.y_pred.size if best.scored else 1)
        if (scored := looks[i].scored) and _order(looks[i]) == _order(best)
    }
    arrays = np.array(steps, float), values, np.array(train)
    run = Run(last.fit.run or 0, last.identity.fit, last.fit.unit, *arrays, at, whole=whole)
    return replace(best, run=run)


def _are_rivals(one: Run | None, other: Run) -> bool:
    """Whether two lines score the same epochs differently, as at two thresholds."""
    same_steps = one is not None and np.array_equal(one.steps, other.steps)
    return one is not None and same_steps and not np.allclose(one.values, other.values)


def _joined(parts: Sequence[Holdout]) -> Holdout:
    """Return the parts of one run as one: it may go on in a second loop, or a second ``fit``."""
    # Where parts overlap, the longest is believed: a long loop is not read in full.
    parts = sorted(parts, key=lambda part: -len(part.run or ()))
    runs = [part.run for part in parts if part.run]
    if len(runs) == 1:
        return parts[0]
    steps, once = np.unique(np.concatenate([run.steps for run in runs]), return_index=True)
    values = np.concatenate([run.values for run in runs])[once]
    train = np.concatenate([run.train for run in runs])[once]
    best = max(parts, key=lambda part: float(merits(np.array(part.outcome.value), part.metric)))
    last = max(runs, key=lambda run: run.steps[-1])
    assert best.run is not None

    def place(run: Run, at: int) -> int:
        return int(np.searchsorted(steps, run.steps[at]))

    alike = (p.run for p in parts if p.run and _order(p) == _order(best))
    known = {place(run, i): scored for run in alike for i, scored in run.whole.items()}
    at, held = place(best.run, best.run.best), None if last.held is None else place(last, last.held)
    wanted = worth_keeping(len(steps), at, len(best.sample))
    whole = {i: known[i] for i in (*wanted, *list(known)[-1:]) if i in known}
    run = replace(last, steps=steps, values=values, train=train, best=at, held=held, whole=whole)
    return replace(best, run=replace(run, logged=all(one.logged for one in runs)))


def _order(score: Holdout) -> Hashable:
    return score.sample.labels.in_order, score.sample.rows.in_order


def _is_part(record: Record, best: Holdout) -> bool:
    """Whether a score is one of a run's training scores, or its best look once more."""
    if not isinstance(record, Holdout) or record.run or not record.fit or not best.run:
        return False
    if record.fit.run != best.run.key or best.run.logged:
        return False
    return record.on_training_rows or (
        record.metric == best.metric
        and math.isclose(record.outcome.value, best.outcome.value, rel_tol=1e-6)
        and record.sample.labels.as_set == best.sample.labels.as_set
    )


def _losses_last(records: Sequence[Record]) -> list[Record]:
    """Let a run's other metrics lead. People train on the log loss, and report the rest."""
    return sorted(
        records,
        key=lambda r: isinstance(r, Holdout) and _is_of_epochs(r) and r.metric.name == "log_loss",
    )


def _is_of_epochs(record: Holdout) -> bool:
    """A booster's metrics stay in its own order, with the one that stops it first."""
    return record.run is not None and not (record.run.logged and record.run.unit == "round")
